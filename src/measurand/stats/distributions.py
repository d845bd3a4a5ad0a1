"""Distances between distributions over one question's options."""

import math

import numpy as np

from measurand.stats.debiasing import Floats


def entropy(p: Floats) -> float:
    """As a share of the most that this many options allow."""
    nonzero = p[p > 0]
    # Adding 0.0 turns -0.0 into 0.0.
    return float(-(nonzero * np.log(nonzero)).sum() / math.log(len(p))) + 0.0


def kl_bits(p: Floats, q: Floats) -> float:
    """KL(p || q). NaN where it is infinite, since smoothing would invent a value."""
    if (q[p > 0] == 0).any():
        return math.nan
    return max(0.0, float((p[p > 0] * np.log2(p[p > 0] / q[p > 0])).sum()))


def total_variation(p: Floats, q: Floats) -> float:
    return float(np.abs(p - q).sum() / 2)


def alignment(p: Floats, q: Floats, values: Floats) -> float:
    """One less the Wasserstein distance over the scale's length (Santurkar et al. 2023).

    Options whose value is NaN, such as a refusal, are left out.
    """
    on_scale = np.flatnonzero(~np.isnan(values))
    rising = on_scale[values[on_scale].argsort()]
    p, q, values = p[rising], q[rising], values[rising]
    if len(values) < 2 or not (p.sum() and q.sum() and np.ptp(values)):
        return math.nan
    apart = np.abs(np.cumsum(p / p.sum() - q / q.sum()))[:-1]
    return float(1 - apart @ np.diff(values) / np.ptp(values))
