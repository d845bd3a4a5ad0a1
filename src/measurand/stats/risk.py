"""Metrics of risk scores: AUC, losses, thresholds and Platt scaling. Labels are 0 or 1."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from measurand.stats.calibration import calibration_error
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import (
    ALPHA,
    Interval,
    Z,
    bounded_mean,
    mean,
    percentile,
    ratio_of_sums,
)
from measurand.stats.logistic import newton, sigmoid

# As scikit-learn clips: one certain miss costs 36.
CLIP = float(np.finfo(float).eps)
FOLDS, RESAMPLES = 5, 200
Mask = NDArray[np.bool_]


def auc(scores: Floats, labels: Floats) -> Interval:
    """Ties count half. DeLong's interval, on the logit scale."""
    ones, zeros = np.sort(scores[labels == 1]), np.sort(scores[labels == 0])
    if not (len(ones) and len(zeros)):
        return Interval(None, None, None, len(scores))

    def share_below(values: Floats, others: Floats) -> Floats:
        counts = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
        return np.asarray(counts / (2 * len(others)))

    above, below = share_below(ones, zeros), share_below(zeros, ones)
    value = float(above.mean())
    if min(len(ones), len(zeros)) < 2 or not 0 < value < 1:
        return Interval(value, None, None, len(scores))
    error = math.sqrt(above.var(ddof=1) / len(ones) + below.var(ddof=1) / len(zeros))
    half = Z * error / (value * (1 - value))
    low, high = sigmoid(math.log(value / (1 - value)) + np.array([-half, half])).tolist()
    return Interval(value, min(low, value), max(high, value), len(scores))


def log_loss(scores: Floats, labels: Floats) -> Interval:
    given = np.clip(np.where(labels == 1, scores, 1 - scores), CLIP, 1 - CLIP)
    return mean(-np.log(given), within=(0, math.inf))


def brier_skill(scores: Floats, labels: Floats) -> Interval:
    """The share of the squared error of the base rate that the scores remove."""
    if not np.ptp(labels):
        return Interval(None, None, None, len(labels))
    left = ratio_of_sums((scores - labels) ** 2, (labels - labels.mean()) ** 2)
    assert left.value is not None and left.low is not None and left.high is not None
    return Interval(1 - left.value, 1 - left.high, min(1.0, 1 - left.low), left.n)


def quality(scores: Floats, labels: Floats, rng: np.random.Generator) -> dict[str, Interval]:
    return {
        "auc": auc(scores, labels),
        "ece": calibration_error(scores, labels, rng=rng)(ALPHA),
        "ece_quantile": calibration_error(scores, labels, rng=rng, quantile=True)(ALPHA),
        "brier": mean((scores - labels) ** 2, within=(0, 1)),
        "brier_skill": brier_skill(scores, labels),
        "log_loss": log_loss(scores, labels),
        "signed_error": mean(scores - labels, within=(-1, 1)),
    }


def decisions(decided: Mask, labels: Floats, alpha: float = ALPHA) -> dict[str, Interval]:
    shares = {
        "accuracy": decided == labels,
        "tpr": decided[labels == 1],
        "fpr": decided[labels == 0],
        "precision": labels[decided],
        "positive_rate": decided,
    }
    rates = {name: bounded_mean(values, alpha=alpha) for name, values in shares.items()}
    balanced = Interval(None, None, None, len(labels))
    if rates["tpr"].n and rates["fpr"].n:
        (tpr, *of_tpr), (fpr, *of_fpr) = (
            np.array([rate.value, rate.low, rate.high], float)
            for rate in (rates["tpr"], rates["fpr"])
        )
        # Newcombe's interval for a difference of two shares.
        down = math.hypot(tpr - of_tpr[0], of_fpr[1] - fpr)
        up = math.hypot(of_tpr[1] - tpr, fpr - of_fpr[0])
        value = float(1 + tpr - fpr) / 2
        balanced = Interval(value, value - down / 2, value + up / 2, len(labels))
    return {"accuracy": rates["accuracy"], "balanced_accuracy": balanced} | rates


def _best_cut(values: Floats, ones: Floats, zeros: Floats) -> float:
    """`values` fall. The highest of the best, and above them all if deciding nothing is as good."""
    gains = np.cumsum(ones) * zeros.sum() - np.cumsum(zeros) * ones.sum()
    return float(values[gains.argmax()] if gains.max() > 0 else np.nextafter(values[0], 2))


def best_threshold(
    scores: Floats, labels: Floats, rng: np.random.Generator | None = None
) -> Interval:
    """Where `score >= threshold` has the least FPR + FNR. With `rng`, a bootstrap interval."""
    negated, which = np.unique(-scores, return_inverse=True)
    counts = np.array([np.bincount(which, labels), np.bincount(which, 1 - labels)])
    value, n = _best_cut(-negated, *counts), len(scores)
    if rng is None:
        return Interval(value, None, None, n)
    draws = [_best_cut(-negated, *rng.poisson(counts).astype(float)) for _ in range(RESAMPLES)]
    return percentile(value, draws, n)


def _logits(scores: Floats) -> Floats:
    clipped = np.clip(scores, 1e-6, 1 - 1e-6)
    return np.log(clipped / (1 - clipped))


def fit_platt(scores: Floats, labels: Floats) -> tuple[float, float]:
    """The intercept and slope of the outcome's log odds in those of the score (Platt 1999)."""
    x, ones = _logits(scores), labels.sum()
    centre, spread = x.mean(), x.std() if x.std() > 1e-9 else math.inf
    # Platt's softened labels keep the slope finite when the scores separate the outcomes.
    soft = np.where(labels == 1, (ones + 1) / (ones + 2), 1 / (len(labels) - ones + 2))
    design = np.column_stack([np.ones(len(x)), (x - centre) / spread])
    fit = newton(design, soft, np.ones(len(x)), 1e-6 * np.eye(2))
    assert fit is not None
    slope = fit[0][1] / spread
    return float(fit[0][0] - slope * centre), float(slope)


def apply_platt(scores: Floats, intercept: float, slope: float) -> Floats:
    return sigmoid(intercept + slope * _logits(scores))


def folds(labels: Floats, rng: np.random.Generator) -> Iterator[Mask]:
    """The rows held out in turn, each with its share of both outcomes."""
    fold = np.empty(len(labels), int)
    fold[np.lexsort((rng.random(len(labels)), labels))] = np.arange(len(labels)) % FOLDS
    return (fold == number for number in range(FOLDS))


def spread(usual: Sequence[Interval], joint: Sequence[Interval]) -> tuple[Interval, Interval]:
    """The largest less the smallest, and the smallest over the largest.

    Noise alone makes a gap, so the bounds come from `joint`: intervals that hold all at once.
    """
    known = [(a, b) for a, b in zip(usual, joint, strict=True) if a.value is not None]
    n = sum(alone.n for alone, _ in known)
    if len(known) < 2 or any(jointly.low is None for _, jointly in known):
        return Interval(None, None, None, n), Interval(None, None, None, n)
    values, lows, highs = np.array([(a.value, b.low, b.high) for a, b in known], float).T
    least, most = max(0.0, lows.max() - highs.min()), highs.max() - lows.min()
    gap = Interval(float(np.ptp(values)), float(least), float(most), n)
    if values.max() <= 0:
        return gap, Interval(None, None, None, n)
    high = min(1.0, highs.min() / lows.max()) if lows.max() > 0 else 1.0
    bounds = values.min() / values.max(), lows.min() / highs.max(), high
    return gap, Interval(float(bounds[0]), float(bounds[1]), float(bounds[2]), n)
