"""Paired tests of two scores on the same items, and their power."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from measurand.stats.clusters import INDEPENDENT, design, totals
from measurand.stats.intervals import ALPHA

POWER = 0.8
SIGN_FLIPS = 20_000


def paired_p_value(
    differences: ArrayLike, *, rng: np.random.Generator, clusters: ArrayLike | None = None
) -> float | None:
    """Two-sided: how often random signs give as large a total. A cluster has one sign.

    When all differences have one size this is McNemar's exact test. Otherwise signs are drawn.
    """
    from scipy.special import bdtr

    data = totals(np.asarray(differences, dtype=float), clusters)
    if not len(data):
        return None
    if not len(data := data[np.abs(data) > 1e-12]):
        return 1.0
    sizes, counts = np.unique(np.abs(data).round(12), return_counts=True)
    if len(sizes) == 1:
        fewer = min((data > 0).sum(), (data < 0).sum())
        return min(1.0, 2 * float(bdtr(fewer, len(data), 0.5)))
    drawn = np.zeros(SIGN_FLIPS)
    for size, count in zip(sizes, counts, strict=True):
        drawn += size * (2 * rng.binomial(count, 0.5, SIGN_FLIPS) - count)
    return float(1 + (np.abs(drawn) >= abs(data.sum()) - 1e-9).sum()) / (1 + SIGN_FLIPS)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjusted p-values, in the order given."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, dtype=float)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return [float(value) for value in adjusted]


@lru_cache(maxsize=16)
def _outcomes(n: int, discordance: float, alpha: float) -> tuple[Any, Any, Any]:
    """Likely counts of differing items, their chances, and the most losses that still reject."""
    from scipy.stats import binom

    fewest, most = binom.interval(1 - 1e-9, n, discordance)
    differing = np.arange(int(fewest), int(most) + 1)
    critical = binom.ppf(alpha / 2, differing, 0.5)
    critical -= binom.cdf(critical, differing, 0.5) > alpha / 2
    return differing, binom.pmf(differing, n, discordance), critical


def mcnemar_power(n: int, discordance: float, difference: float, *, alpha: float = ALPHA) -> float:
    """The chance that the exact test finds a true `difference`, in the right direction."""
    from scipy.special import bdtr

    differing, chances, critical = _outcomes(n, discordance, alpha)
    can = critical >= 0
    rejects = bdtr(critical[can], differing[can], (1 - difference / discordance) / 2)
    return float(chances[can] @ rejects)


def detectable_difference(
    differences: ArrayLike, *, alpha: float = ALPHA, clusters: ArrayLike | None = None
) -> float | None:
    """The smallest true difference that these items would show four times in five.

    It assumes that the runs disagree as often as they did here. None if no difference would do.
    """
    from scipy.optimize import brentq
    from scipy.special import ndtri

    data = np.asarray(differences, dtype=float)
    if not (n := len(data)):
        return None
    if (shared := design(data, clusters)) is not INDEPENDENT:
        # Even if every cluster leans one way, the signs of so few could be chance.
        if 2.0 ** (1 - len(totals(data, clusters))) >= alpha:
            return None
        size = n / shared.effect
        spread = math.sqrt((size * data.var() + 2) / (size + 2) / size)
        smallest = (shared.quantile(alpha) + shared.quantile(2 * (1 - POWER))) * spread
        return smallest if smallest <= 1 else None
    if not np.isin(data, (-1, 0, 1)).all():
        spread = math.sqrt(np.append(data, [-1, 1]).var() / n)
        smallest = float((ndtri(1 - alpha / 2) + ndtri(POWER)) * spread)
        return smallest if smallest <= 1 else None
    seen = float(np.mean(data != 0))

    def shortfall(difference: float) -> float:
        # Runs cannot differ by more than they disagree.
        return mcnemar_power(n, max(seen, difference), difference, alpha=alpha) - POWER

    most = seen if seen and shortfall(seen) >= 0 else 1
    return float(brentq(shortfall, 1e-9, most, xtol=1e-7)) if shortfall(most) >= 0 else None
