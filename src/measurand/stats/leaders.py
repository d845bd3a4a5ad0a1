"""Which of several models could be the best, and a mean that gives each task the same weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from measurand.stats.clusters import Design, design
from measurand.stats.intervals import ALPHA, Interval, _wilson
from measurand.stats.paired import paired_p_value

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
# With more sizes of difference than this, random signs add up to a normal total.
MOST_SIZES = 50


@dataclass(frozen=True)
class Scores:
    """One model's score on each item of a task, NaN where it has none. Higher is better.

    `clusters` number the items' clusters, and are the same for every model.
    """

    values: Floats
    clusters: Codes

    def known(self) -> Self:
        kept = ~np.isnan(self.values)
        return type(self)(self.values[kept], self.clusters[kept])

    def less(self, other: Self) -> Self:
        """On the items that both have."""
        return type(self)(self.values - other.values, self.clusters).known()

    def totals(self) -> Floats:
        numbers = np.unique(self.clusters, return_inverse=True)[1]
        return np.bincount(numbers, self.values).astype(float)


def p_value_of(gaps: Sequence[Scores]) -> float:
    """Two-sided, for the mean over tasks of their mean differences. A cluster has one sign."""
    totals = np.concatenate([gap.totals() / len(gap.values) for gap in gaps])
    if not (largest := np.abs(totals).max()):
        return 1.0
    totals = totals / largest
    if len(np.unique(np.abs(totals).round(12))) > MOST_SIZES:
        return math.erfc(abs(totals.sum()) / math.sqrt(2 * totals @ totals))
    return paired_p_value(totals, rng=np.random.default_rng(0)) or 0.0


def could_be_best(models: Sequence[Sequence[Scores]]) -> list[int]:
    """The places of the models that no rival clearly beats. `models` come best first.

    Each has its scores on one task or more. The truly best model has k - 1 rivals, and any of them
    may have come first by luck, so each test has 1 / (k - 1) of the error (Gupta's subset
    selection, with Bonferroni's bound). The tests are two-sided, to agree with that of a pair.
    """
    # Among models that have the same items, the first stands for all.
    rivals: dict[bytes, Sequence[Scores]] = {}
    for tasks in models:
        rivals.setdefault(b"".join(np.isnan(x.values).tobytes() for x in tasks), tasks)

    def beats(rival: Sequence[Scores], model: Sequence[Scores]) -> bool:
        gaps = [theirs.less(ours) for theirs, ours in zip(rival, model, strict=True)]
        if not all(len(gap.values) for gap in gaps) or sum(x.values.mean() for x in gaps) <= 0:
            return False
        return p_value_of(gaps) < ALPHA / (len(models) - 1)

    kept = [n for n, x in enumerate(models) if not any(beats(y, x) for y in rivals.values())]
    # On different items, each model can be beaten by another.
    return kept or list(range(len(models)))


def mean_of_means(means: Sequence[float], tasks: Sequence[Scores]) -> Interval:
    """The plain mean of the tasks' `means`, each from 0 to 1. The tasks are fixed, not sampled.

    The variance is the sum of theirs, so a small task widens the interval as much as it weighs.
    It is Wilson's interval at the effective sample size, with one made-up item at each extreme
    shared among the tasks (after Price and Bonett 2004).
    """
    tasks, share = [task.known() for task in tasks], 1 / len(tasks)
    value, n = float(np.mean(means)), sum(len(task.values) for task in tasks)
    centres, variances, degrees = [], [], []
    for task in tasks:
        if not (shared := design(task.values, task.clusters)).degrees:
            return Interval(value, None, None, n)
        size = len(task.values) / shared.effect
        centre = (size * task.values.mean() + share) / (size + 2 * share)
        spread = (size * np.mean(task.values**2) + share) / (size + 2 * share) - centre**2
        centres.append(centre)
        variances.append(spread / size * share**2)
        degrees.append(shared.degrees)
    centre, variance = float(np.mean(centres)), float(np.sum(variances))
    # Few clusters tell their variance roughly (Satterthwaite).
    roughness = float(np.sum(np.square(variances) / degrees))
    quantile = Design(1, variance**2 / roughness if roughness else math.inf).quantile(ALPHA)
    return _wilson(value, centre * (1 - centre) / variance, n, quantile)
