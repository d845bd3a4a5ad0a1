"""How well a model's log-odds margins track a known quantity, the ideal. Used by `gate`.

`margins` is [stimuli, *factors], and NaN where a pass gave none. The last factors are corrected
for, by averaging over their levels. docs/gates.md has the formulas.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from measurand.stats.debiasing import Floats
from measurand.stats.intervals import RESAMPLES, UNDEFINED, Interval, bounded_mean, percentile

# With fewer magnitudes than this, the stimuli themselves are resampled.
FEWEST_CLUSTERS = 5
# A statistic's name, and the factor or the sign that it is of.
Key = tuple[str, str]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Scale:
    """`least_signal` is the spread of the margins below which they count as flat."""

    margins: Floats
    ideals: Floats
    factors: Sequence[str]
    corrected_factors: Sequence[str]
    least_signal: float

    @property
    def corrected(self) -> Floats:
        """A missing pass leaves its measurement missing: half a correction is a bias."""
        return np.asarray(self.margins.mean(axis=self._corrected_axes))

    @property
    def _corrected_axes(self) -> tuple[int, ...]:
        return tuple(range(1 + len(self.factors), self.margins.ndim))

    @property
    def clusters(self) -> list[Indices]:
        """The stimuli of each magnitude. Those of opposite sign hold the same numbers."""
        magnitudes = np.abs(self.ideals).round(6)
        if len(np.unique(magnitudes)) < FEWEST_CLUSTERS:
            magnitudes = np.arange(len(magnitudes))
        return [np.flatnonzero(magnitudes == each) for each in np.unique(magnitudes)]

    def share(self, values: Floats) -> Interval:
        """The mean of `values` [stimuli, ...] in [0, 1], with the magnitudes as the sample."""
        known = _has_a_value(values)
        if not known.any():
            return UNDEFINED
        value = float(np.nanmean(values))
        bounds = bounded_mean([np.nanmean(values[c]) for c in self.clusters if known[c].any()])
        assert bounds.low is not None and bounds.high is not None
        return Interval(value, min(bounds.low, value), max(bounds.high, value), int(known.sum()))

    def accuracy(self, values: Floats, high_margin: float) -> Interval:
        """How often `values` have the ideal's sign, where that is large. Zero is wrong."""
        ideals = _beside(self.ideals, values)
        counts = np.isfinite(values) & (np.abs(ideals) >= high_margin)
        return self.share(np.where(counts, values * ideals > 0, np.nan))

    def statistics(self, rng: np.random.Generator) -> dict[Key, Interval]:
        """Each with a percentile interval from resampling the magnitudes."""
        clusters, values = self.clusters, self._point(np.arange(len(self.ideals)))
        picks = rng.integers(len(clusters), size=(RESAMPLES, len(clusters)))
        draws = [self._point(np.concatenate([clusters[n] for n in pick])) for pick in picks]
        known = _has_a_value(self.corrected)
        sides = {"positive": self.ideals > 0, "negative": self.ideals < 0}
        intervals = {}
        for key, value in values.items():
            name, side = key
            n = int((known & sides[side] if name == "within_sign_correlation" else known).sum())
            resampled = np.array([draw[key] for draw in draws])
            intervals[key] = _percentile(value, resampled[np.isfinite(resampled)], n)
        return intervals

    def _point(self, stimuli: Indices) -> dict[Key, float]:
        margins = self.margins[stimuli]
        corrected = margins.mean(axis=self._corrected_axes)
        ideals = _beside(self.ideals[stimuli], corrected)
        with warnings.catch_warnings():
            # The mean of no values is NaN, which is the answer wanted.
            warnings.simplefilter("ignore", RuntimeWarning)
            signal = float(np.nanstd(np.nanmean(corrected.reshape(len(corrected), -1), axis=1)))
            slope, intercept = _line(ideals, corrected)
            stats = {("ratio_correlation", ""): _pearson(corrected, ideals)}
            for sign, side in (("positive", ideals > 0), ("negative", ideals < 0)):
                stats["within_sign_correlation", sign] = _pearson(corrected[side], ideals[side])
            for axis, name in enumerate(self.factors, start=1):
                pairs = combinations(np.moveaxis(corrected, axis, 0), 2)
                stats["cross_correlation", name] = float(np.min([_pearson(*p) for p in pairs]))
                stats["nuisance_ratio", name] = _spread(corrected, axis) / (signal or np.nan)
            for axis, name in zip(self._corrected_axes, self.corrected_factors, strict=True):
                others = tuple(other for other in self._corrected_axes if other != axis)
                spread = _spread(margins.mean(axis=others, keepdims=True), axis)
                stats["nuisance_ratio", name] = spread / (signal or np.nan)
        # Correlations and ratios ignore gain, so they would rate rounding noise as a scale.
        if np.isnan(signal) or signal < self.least_signal:
            stats = dict.fromkeys(stats, np.nan)
        return {("signal", ""): signal, ("slope", ""): slope, ("intercept", ""): intercept, **stats}


def _has_a_value(values: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(values).reshape(len(values), -1).any(axis=1))


def _beside(ideals: Floats, values: Floats) -> Floats:
    return np.broadcast_to(ideals.reshape(-1, *[1] * (values.ndim - 1)), values.shape)


def _spread(values: Floats, axis: int) -> float:
    """The root mean square distance from the mean over one factor's levels."""
    return float(np.sqrt(np.nanmean((values - values.mean(axis=axis, keepdims=True)) ** 2)))


def _known(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    both = np.isfinite(x) & np.isfinite(y)
    return x[both], y[both]


def _varies(values: Floats) -> bool:
    return len(values) > 1 and np.ptp(values) > 1e-9 * np.abs(values).max()


def _pearson(x: Floats, y: Floats) -> float:
    x, y = _known(x, y)
    if not (_varies(x) and _varies(y)):
        return np.nan
    x, y = x - x.mean(), y - y.mean()
    return float(np.clip(x @ y / np.sqrt((x @ x) * (y @ y)), -1, 1))


def _line(x: Floats, y: Floats) -> tuple[float, float]:
    x, y = _known(x, y)
    if not _varies(x):
        return np.nan, np.nan
    slope = float((x - x.mean()) @ y / (len(x) * x.var()))
    return slope, float(y.mean() - slope * x.mean())


def _percentile(value: float, draws: Floats, n: int) -> Interval:
    if not np.isfinite(value):
        return Interval(None, None, None, n)
    if len(draws) < RESAMPLES / 2:
        return Interval(value, None, None, n)
    return percentile(value, draws, n)
