"""The mean of human scores, from a few of them and a judge's on every row.

This is PPI++ (Angelopoulos, Duchi and Zrnic 2023), with ppi-python's conventions.
"""

import math
from dataclasses import dataclass

import numpy as np

from measurand.stats.clusters import normal_quantile
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, Interval, Z


@dataclass(frozen=True)
class Mean:
    """The squares of `influence`, one for each row, sum to the variance."""

    value: float
    influence: Floats

    @property
    def variance(self) -> float:
        return float(self.influence @ self.influence)

    def interval(self, alpha: float = ALPHA) -> Interval:
        """None where nothing varies, which is no proof of precision."""
        half, n = normal_quantile(alpha) * math.sqrt(self.variance), len(self.influence)
        if half < 1e-12:
            return Interval(self.value, None, None, n)
        return Interval(self.value, self.value - half, self.value + half, n)


def plain_mean(values: Floats) -> Mean:
    return Mean(float(values.mean()), (values - values.mean()) / len(values))


def debiased_mean(human: Floats, judge: Floats) -> tuple[Mean, float]:
    """`human` is NaN where it has no label. The second value is the weight given to the judge."""
    known = ~np.isnan(human)
    labels, judged, unlabelled = human[known], judge[known], judge[~known]
    weight = 0.0
    if len(unlabelled) and np.ptp(judge):
        pooled = (1 + len(labels) / len(unlabelled)) * judge.var(ddof=1)
        weight = float(
            np.clip(np.mean((labels - labels.mean()) * (judged - judged.mean())) / pooled, 0, 1)
        )
    value, influence = 0.0, np.zeros(len(judge))
    for rows, values in ((known, labels - weight * judged), (~known, weight * unlabelled)):
        if len(values):
            part = plain_mean(values)
            value, influence[rows] = value + part.value, part.influence
    return Mean(value, influence), weight


def correlation(x: Floats, y: Floats) -> Interval:
    """Pearson's, with Fisher's interval."""
    if len(x) < 3 or not (np.ptp(x) and np.ptp(y)):
        return Interval(None, None, None, len(x))
    r = float(np.corrcoef(x, y)[0, 1])
    if len(x) < 4 or abs(r) > 1 - 1e-12:
        return Interval(r, None, None, len(x))
    half = Z / math.sqrt(len(x) - 3)
    return Interval(r, math.tanh(math.atanh(r) - half), math.tanh(math.atanh(r) + half), len(x))


def labels_for(margin: float, variance: float, rho: float, rows: int) -> int | None:
    """The labels, of `rows`, that give an interval of plus or minus `margin`. None if none do."""
    shared = max(rho, 0) ** 2
    room = (margin / Z) ** 2 - variance * shared / rows
    needed = math.ceil(variance * (1 - shared) / room) if room > 0 else math.inf
    return int(needed) if needed <= rows else None
