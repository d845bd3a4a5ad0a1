"""Reliability diagrams and the expected calibration error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from measurand.stats.clusters import numbered, totals
from measurand.stats.intervals import UNDEFINED, Interval, bounded_mean
from measurand.stats.sequential import allowed_error

BINS = 10
DRAWS, NULL_DRAWS = 10_000, 2000
# The count in a larger bin is as good as normal.
MOST_SIMULATED = 2000


@dataclass(frozen=True, slots=True)
class Bin:
    confidence: float
    outcome: Interval


def _bins(confidence: NDArray[np.float64]) -> NDArray[np.int64]:
    """Of equal width, closed on the left, and the last on both sides."""
    return np.minimum(confidence * BINS, BINS - 1).astype(np.int64)


def reliability(
    confidences: ArrayLike, outcomes: ArrayLike, clusters: ArrayLike | None = None
) -> list[Bin]:
    stated, happened = np.asarray(confidences, dtype=float), np.asarray(outcomes, dtype=float)
    bins, numbers, curve = _bins(stated), numbered(clusters), []
    for inside in (bins == b for b in np.unique(bins)):
        shared = None if numbers is None else numbers[inside]
        outcome = bounded_mean(happened[inside], clusters=shared)
        curve.append(Bin(float(stated[inside].mean()), outcome))
    return curve


def _deciles(confidence: NDArray[np.float64]) -> NDArray[np.int64]:
    """Edges that ties make equal are one."""
    edges = np.unique(np.quantile(confidence, np.linspace(0, 1, BINS + 1)[1:-1]))
    return np.searchsorted(edges[edges < 1], confidence, side="right")


def null_errors(stated: NDArray[np.float64], *, rng: np.random.Generator) -> NDArray[np.float64]:
    """Draws of the equal-width error, were each outcome to happen with its stated probability."""
    bins, total = _bins(stated), np.zeros(NULL_DRAWS)
    for chances in (stated[bins == b] for b in np.unique(bins)):
        if len(chances) > MOST_SIMULATED:
            total += np.abs(rng.normal(0, np.sqrt(chances @ (1 - chances)), NULL_DRAWS))
        else:
            happened = rng.random((NULL_DRAWS, len(chances))) < chances
            total += np.abs(happened.sum(axis=1) - chances.sum())
    return total / len(stated)


def calibration_error(
    confidences: ArrayLike,
    outcomes: ArrayLike,
    *,
    rng: np.random.Generator,
    quantile: bool = False,
    clusters: ArrayLike | None = None,
) -> Callable[[float], Interval]:
    """The expected calibration error, as a function from alpha to its interval.

    Noise inflates the estimate, so a bootstrap would exclude zero for a perfect model. The estimate
    is off by at most the sum of the bins' absolute noise, whose quantile gives a cautious interval.
    """
    stated, happened = np.asarray(confidences, dtype=float), np.asarray(outcomes, dtype=float)
    if not (n := len(stated)):
        return lambda alpha: UNDEFINED
    bins, misses = (_deciles if quantile else _bins)(stated), happened - stated
    value = float(np.abs(np.bincount(bins, misses)).sum() / n)
    # A small bin that happens to be all right is no proof of precision.
    variances = np.maximum(np.bincount(bins, misses**2), np.bincount(bins, stated * (1 - stated)))
    if numbered(clusters) is None:
        noise = np.abs(rng.standard_normal((DRAWS, len(variances)))) @ np.sqrt(variances) / n
    elif len(sums := totals(np.eye(len(variances))[bins] * misses[:, None], clusters)) < 2:
        return lambda alpha: Interval(value, None, None, n)
    else:
        # One cluster may stray in several bins at once.
        covariance = np.atleast_2d(np.cov(sums.T)) * len(sums)
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), variances))
        draws = rng.multivariate_normal(np.zeros(len(variances)), covariance, DRAWS)
        noise = np.abs(draws).sum(axis=1) / n

    def interval(alpha: float) -> Interval:
        half = float(np.quantile(noise, 1 - allowed_error(alpha, n), method="higher")) + 1 / n
        return Interval(value, max(0.0, value - half), min(1.0, value + half), n)

    return interval
