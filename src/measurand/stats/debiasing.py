"""Remove a preference for labels from label probabilities.

`logprobs` is [items, rotations, options], with the options in the item's own order. In rotation r,
option i stands at position (i - r) mod k.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Log probabilities are floored, so that a label with no probability divides nothing by zero.
FLOOR = -700.0


def normalised(logprobs: Floats) -> Floats:
    """Log probabilities that sum to one over the last axis."""
    floored = np.maximum(logprobs, FLOOR)
    return np.asarray(floored - np.logaddexp.reduce(floored, axis=-1, keepdims=True))


def rotation_average(logprobs: Floats) -> Floats:
    """Each option's mean probability over the rotations."""
    return np.asarray(np.exp(normalised(logprobs)).mean(axis=1))


def pride(logprobs: Floats, held: NDArray[np.bool_]) -> Floats:
    """PriDe (Zheng et al. 2024): the `held` items give a prior, which the rest are divided by.

    Of the rest, only the first rotation is read.
    """
    held_logprobs = normalised(logprobs[held])
    by_position = [np.roll(held_logprobs[:, r], -r, axis=-1) for r in range(logprobs.shape[1])]
    prior = np.exp(normalised(np.mean(by_position, axis=0))).mean(axis=0)
    debiased = divided(logprobs[:, 0], np.log(prior))
    debiased[held] = rotation_average(logprobs[held])
    return debiased


def divided(logprobs: Floats, log_prior: Floats) -> Floats:
    """Probabilities over the prior. With a content-free prior, Zhao et al.'s (2021) calibration."""
    return np.exp(normalised(normalised(logprobs) - normalised(log_prior)))


def credit(weights: Floats, targets: NDArray[np.int64]) -> Floats:
    """1 where the target weighs most, shared on a tie: the earliest would bring the bias back."""
    best = np.isclose(weights, weights.max(axis=1, keepdims=True), rtol=1e-9, atol=0)
    return np.asarray(best[np.arange(len(targets)), targets] / best.sum(axis=1))
