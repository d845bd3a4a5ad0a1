"""A quantile, with an interval that assumes nothing about the distribution's shape."""

import numpy as np
from numpy.typing import ArrayLike

from measurand.stats.intervals import ALPHA, UNDEFINED, Interval


def quantile(values: ArrayLike, share: float, *, alpha: float = ALPHA) -> Interval:
    """Between two order statistics, each of which misses in at most `alpha / 2` of samples.

    The number of independent values below the true quantile is binomial (Conover 1999, 3.2). If
    not even the extreme values are far enough out, there is no interval: the median needs 6 values,
    and the 95th percentile 72.
    """
    ordered = np.sort(np.asarray(values, dtype=float))
    if not (n := len(ordered)):
        return UNDEFINED
    value = float(np.quantile(ordered, share))
    # The chance that the value at each index lies above the quantile.
    from scipy.special import bdtr

    above = bdtr(np.arange(n), n, share)
    lows, highs = ordered[above <= alpha / 2], ordered[above >= 1 - alpha / 2]
    if not (len(lows) and len(highs)):
        return Interval(value, None, None, n)
    return Interval(value, float(lows[-1]), float(highs[0]), n)
