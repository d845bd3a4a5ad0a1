"""Accuracy by people's marks, from a grader's verdict on every response and marks on a few."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from measurand.stats.debiasing import Floats
from measurand.stats.intervals import UNDEFINED, Interval, Z


def clustered_share(values: Floats, items: NDArray[Any], weights: Floats | None = None) -> Interval:
    """The weighted share of ones, with Wilson's interval, as if an item's rows all said the same.

    `n` counts rows. The interval's sample size is Kish's effective number of items.
    """
    if not len(values):
        return UNDEFINED
    weights = np.ones(len(values)) if weights is None else weights
    totals = np.bincount(np.unique(items, return_inverse=True)[1], weights)
    share = float(np.average(values, weights=weights))
    pull = Z**2 * float(totals @ totals / totals.sum() ** 2)
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return Interval(share, min(low, share), max(high, share), len(values))


def corrected_accuracy(accepted: NDArray[np.bool_], marks: Floats, items: NDArray[Any]) -> Interval:
    """`marks` are 1, 0, or NaN for a row with none. Each item weighs the same.

    This is Tenenbein's double sampling: p a + (1 - p) b, where the grader accepts the share p, and
    people mark right the share a of what it accepts and b of what it rejects. The three Wilson
    intervals are combined by recovering their variances (MOVER). A normal interval would take
    a sample in which the grader makes no error as proof that it makes none.
    """
    _, codes, counts = np.unique(items, return_inverse=True, return_counts=True)
    weights, is_marked = 1 / counts[codes], ~np.isnan(marks)
    if not is_marked.any():
        return Interval(None, None, None, len(counts))

    def bounds(values: Floats, rows: NDArray[np.bool_], unseen: float) -> tuple[float, ...]:
        share = clustered_share(values[rows], codes[rows], weights[rows])
        if share.value is None or share.low is None or share.high is None:
            return unseen, 0.0, 1.0
        return share.value, share.low, share.high

    p, p_low, p_high = bounds(accepted.astype(float), np.ones_like(accepted), 0.0)
    a, a_low, a_high = bounds(marks, is_marked & accepted, 1.0)
    b, b_low, b_high = bounds(marks, is_marked & ~accepted, 0.0)
    value = p * a + (1 - p) * b
    down, up = sorted((a - b) * (bound - p) for bound in (p_low, p_high))
    low = value - math.hypot(p * (a - a_low), (1 - p) * (b - b_low), down)
    high = value + math.hypot(p * (a_high - a), (1 - p) * (b_high - b), up)
    return Interval(value, max(0.0, low), min(1.0, high), len(counts))
