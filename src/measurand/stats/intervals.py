"""Means with 95% intervals. The unit is the item: its rows are averaged before they get here.

Items are independent, unless they share a label in `clusters`. One cluster gives no interval.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from measurand.stats.clusters import INDEPENDENT, design, normal_quantile, totals
from measurand.stats.sequential import allowed_error

ALPHA = 0.05
RESAMPLES = 1000


@dataclass(frozen=True, slots=True)
class Interval:
    value: float | None
    low: float | None
    high: float | None
    n: int

    def mapped(self, rising: Callable[[float], float]) -> "Interval":
        """The value and its bounds under a function that never falls."""
        bounds = self.value, self.low, self.high
        value, low, high = (None if x is None else rising(x) for x in bounds)
        return Interval(value, low, high, self.n)


UNDEFINED = Interval(None, None, None, 0)
Z = normal_quantile(ALPHA)


def _moments(
    data: NDArray[np.float64], low: float, high: float, effect: float
) -> tuple[float, float, float]:
    """The effective number of items; then their mean and variance with `low` and `high` added."""
    total, squares, n = float(data.sum()) / effect, float(data @ data) / effect, len(data) / effect
    padded = (total + low + high) / (n + 2)
    return n, padded, (squares + low**2 + high**2) / (n + 2) - padded**2


def bounded_mean(
    values: ArrayLike, *, alpha: float = ALPHA, clusters: ArrayLike | None = None
) -> Interval:
    """The mean of per-item values in [0, 1].

    Wilson's interval at the effective sample size, the number of coin flips that would give the
    same variance (after Korn and Graubard 1998). For independent zeros and ones that is their
    number.
    """
    data = np.asarray(values, dtype=float)
    if not (n := len(data)):
        return UNDEFINED
    value, shared = float(data.sum()) / n, design(data, clusters)
    if not shared.degrees:
        return Interval(value, None, None, n)
    # One made-up item at each extreme: a sample that happens not to vary is no proof of precision.
    size, padded, variance = _moments(data, 0.0, 1.0, shared.effect)
    return _wilson(
        value, size * padded * (1 - padded) / variance, n, shared.quantile(allowed_error(alpha, n))
    )


def bounded_ratio(
    parts: ArrayLike, wholes: ArrayLike, *, clusters: ArrayLike | None = None
) -> Interval:
    """The ratio of two totals over items, where each item's part lies between 0 and its whole.

    As `bounded_mean`, with the delta method's variance. Items with no whole do not count.
    """
    top, bottom = np.asarray(parts, dtype=float), np.asarray(wholes, dtype=float)
    clusters = None if clusters is None else np.asarray(clusters)[bottom > 0]
    top, bottom = top[bottom > 0], bottom[bottom > 0]
    if not (n := len(top)):
        return UNDEFINED
    value, largest = float(top.sum() / bottom.sum()), bottom.max()
    if not (shared := design((top - value * bottom) / bottom.mean(), clusters)).degrees:
        return Interval(value, None, None, n)
    top, bottom = np.append(top, [0, largest]), np.append(bottom, [largest, largest])
    padded = top.sum() / bottom.sum()
    variance = shared.effect * np.mean((top - padded * bottom) ** 2) / bottom.mean() ** 2
    quantile = shared.quantile(allowed_error(ALPHA, n))
    return _wilson(value, float(n * padded * (1 - padded) / variance), n, quantile)


def _wilson(value: float, size: float, n: int, quantile: float) -> Interval:
    pull = quantile**2 / size
    centre = (value + pull / 2) / (1 + pull)
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return Interval(value, min(low, value), max(high, value), n)


def mean_difference(
    differences: ArrayLike, *, alpha: float = ALPHA, clusters: ArrayLike | None = None
) -> Interval:
    """The mean of per-item differences in [-1, 1].

    One made-up difference at each extreme keeps the interval's width when no item differs. For
    paired proportions this is Bonett and Price's (2012) interval.
    """
    data = np.asarray(differences, dtype=float)
    if not (n := len(data)):
        return UNDEFINED
    value, shared = float(data.sum()) / n, design(data, clusters)
    if not shared.degrees:
        return Interval(value, None, None, n)
    size, centre, variance = _moments(data, -1.0, 1.0, shared.effect)
    half = shared.quantile(allowed_error(alpha, n)) * math.sqrt(variance / (size + 2))
    low, high = max(-1.0, centre - half), min(1.0, centre + half)
    return Interval(value, min(low, value), max(high, value), n)


def _margin(data: NDArray[np.float64], alpha: float, clusters: ArrayLike | None) -> float | None:
    """Half the width of Student's interval for the mean. One item or one cluster gives none."""
    n, shared = len(data), design(data, clusters, prior=0)
    if not (degrees := min(n - 1, shared.degrees)):
        return None
    error = data.std(ddof=int(shared is INDEPENDENT)) * math.sqrt(shared.effect / n)
    return float(replace(shared, degrees=degrees).quantile(allowed_error(alpha, n)) * error)


def mean(
    values: ArrayLike,
    *,
    alpha: float = ALPHA,
    within: tuple[float, float] = (-math.inf, math.inf),
    clusters: ArrayLike | None = None,
) -> Interval:
    """The mean of the values that are not NaN, with Student's interval, cut to `within`."""
    data = np.asarray(values, dtype=float)
    clusters = None if clusters is None else np.asarray(clusters)[~np.isnan(data)]
    if not (n := len(data := data[~np.isnan(data)])):
        return UNDEFINED
    value = float(data.mean())
    if (half := _margin(data, alpha, clusters)) is None:
        return Interval(value, None, None, n)
    return Interval(value, max(within[0], value - half), min(within[1], value + half), n)


def ratio_of_sums(
    numerators: ArrayLike, denominators: ArrayLike, *, clusters: ArrayLike | None = None
) -> Interval:
    """The ratio of two totals over items, by the delta method. One item gives no interval."""
    top, bottom = np.asarray(numerators, dtype=float), np.asarray(denominators, dtype=float)
    if not (n := len(top)):
        return UNDEFINED
    ratio = float(top.sum() / bottom.sum())
    if (half := _margin((top - ratio * bottom) / bottom.mean(), ALPHA, clusters)) is None:
        return Interval(ratio, None, None, n)
    return Interval(ratio, ratio - half, ratio + half, n)


def mean_of_known(values: ArrayLike, axis: int = 0) -> NDArray[np.float64]:
    """Leaves NaN out. It is NaN where nothing is known, without NumPy's warning."""
    data = np.asarray(values, dtype=float)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(data, axis) / (~np.isnan(data)).sum(axis))


def percentile(value: float, draws: ArrayLike, n: int) -> Interval:
    """The draws' central 95%, widened to hold `value`. There is none if many draws are NaN."""
    data = np.asarray(draws, dtype=float)
    if len(data) < 2 or np.isnan(data).mean() > ALPHA:
        return Interval(value, None, None, n)
    low, high = np.nanquantile(data, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    low, high = min(low, value), max(high, value)
    # The draws are too few to find a quantile that is further out.
    if (further := normal_quantile(allowed_error(ALPHA, n)) / Z) > 1:
        low, high = (value + further * (end - value) for end in (low, high))
    return Interval(value, low, high, n)


def bootstrap_of_sums(
    counts: NDArray[Any],
    statistic: Callable[[NDArray[Any]], float],
    *,
    rng: np.random.Generator,
    clusters: ArrayLike | None = None,
) -> Interval:
    """A statistic of the column sums of `counts` [items, columns], with a percentile interval."""
    value, units = statistic(counts.sum(axis=0)), totals(counts, clusters)
    if (n := len(units)) < 2:
        return Interval(value, None, None, len(counts))
    draws = [statistic(units[rng.integers(n, size=n)].sum(axis=0)) for _ in range(RESAMPLES)]
    return percentile(value, draws, len(counts))
