"""Has a score dropped? Takes each item's new score less its old one; never sees a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from measurand.stats.clusters import INDEPENDENT, design, totals
from measurand.stats.intervals import ALPHA, Interval, bounded_mean, mean_difference
from measurand.stats.paired import POWER, SIGN_FLIPS, mcnemar_power

# How often two equal models may be called a regression, over all the tests made. It is above 1/32,
# so that five broken items and none mended count, and leaves room under 5%.
FALSE_ALARMS = 0.035
Scope = Literal["whole", "task", "group"]
# Each scope has its own share, so that many groups do not blunt the tests of the others.
SHARES: dict[Scope, float] = {"whole": 0.6, "task": 0.2, "group": 0.2}
_TIE, _SIGNS_AT_ONCE = 1e-9, 2_000_000


@dataclass(frozen=True)
class Changes:
    """The items of one test. `units` number their clusters, alike in all of a family's tests."""

    scope: Scope
    values: NDArray[np.float64]
    units: NDArray[np.int64]


def drop_p_values(
    family: Sequence[Changes], *, rng: np.random.Generator, flips: int = SIGN_FLIPS
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each test's one-sided p-value: alone, and allowing for all the others.

    Between equal models, the changes of a unit are as likely with their signs turned. So signs are
    turned for all tests at once, in every way or in `flips` ways, and each scope's largest
    standardised drop is held against its own distribution. The least of those p-values, each over
    its scope's share, is held against its distribution in turn (Westfall and Young 1993). Tests
    that repeat each other, or are too small ever to stand out, therefore cost the rest nothing.
    """
    from scipy.sparse import csr_array

    tests = np.repeat(np.arange(len(family)), [len(x.values) for x in family])
    values, units = (np.concatenate([getattr(x, n) for x in family]) for n in ("values", "units"))
    drops = csr_array((-values, (tests, units)))
    drops.data[np.abs(drops.data) < _TIE] = 0
    drops.eliminate_zeros()
    if not drops.nnz:
        return np.ones(len(family)), np.ones(len(family))
    drops = drops[:, np.unique(drops.indices)]
    drops.data /= np.repeat(np.sqrt(drops.power(2).sum(axis=1)), np.diff(drops.indptr))
    seen, as_large = drops.sum(axis=1), np.zeros(len(family))
    scopes = np.array([x.scope for x in family])
    members = {scope: scopes == scope for scope in SHARES if scope in scopes}
    largest: dict[Scope, list[NDArray[np.float64]]] = {scope: [] for scope in members}
    for signs in _signs(drops.shape[1], flips, max(1, _SIGNS_AT_ONCE // max(drops.shape)), rng):
        turned = drops @ signs
        as_large += (turned >= seen[:, None] - _TIE).sum(axis=1)
        for scope, is_member in members.items():
            largest[scope].append(turned[is_member].max(axis=0))
    weighted, least = np.empty(len(family)), []
    for scope, is_member in members.items():
        maxima = np.concatenate(largest[scope])
        weighted[is_member] = _share_at_least(maxima, seen[is_member]) / SHARES[scope]
        least.append(_share_at_least(maxima, maxima) / SHARES[scope])
    alone = as_large / len(least[0])
    return alone, np.maximum(alone, _share_at_least(-np.min(least, axis=0), -weighted))


def _signs(
    units: int, flips: int, batch: int, rng: np.random.Generator
) -> Iterator[NDArray[np.float64]]:
    """In batches of [units, patterns]. The first pattern is the one that was seen."""
    is_exact = 2**units <= flips
    total = 2**units if is_exact else flips
    for start in range(0, total, batch):
        patterns = np.arange(start, min(start + batch, total))
        if is_exact:
            is_turned = ((patterns >> np.arange(units)[:, None]) & 1).astype(bool)
        else:
            is_turned = rng.integers(2, size=(units, len(patterns)), dtype=bool) & (patterns > 0)
        yield 1.0 - 2.0 * is_turned


def _share_at_least(draws: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    return (len(draws) - np.searchsorted(np.sort(draws), values - _TIE)) / len(draws)


def change_interval(
    changes: ArrayLike, clusters: ArrayLike | None = None, *, alpha: float = ALPHA
) -> Interval:
    """The paired interval, with a lower end that can be held against a margin.

    Where a few items break and none is mended, the usual end is too near. It is then Wilson's for
    that many broken items.
    """
    data = np.asarray(changes, dtype=float)
    interval = mean_difference(data, alpha=alpha, clusters=clusters)
    if interval.low is None or (broken := round(-data.sum())) < 0:
        return interval
    most = bounded_mean(np.arange(len(data)) < broken, alpha=alpha).high or 0.0
    return replace(interval, low=min(interval.low, -most))


def detectable_drop(
    changes: ArrayLike, clusters: ArrayLike | None = None, *, false_alarms: float = FALSE_ALARMS
) -> float | None:
    """The drop over all items that is called four times in five. None if no drop would be.

    It counts on the whole's own share of the false alarms alone. The items that a drop breaks
    come on top of those that change by chance, and add to the noise.
    """
    from scipy.optimize import brentq

    data, alpha = np.asarray(changes, dtype=float), 2 * SHARES["whole"] * false_alarms
    if 2.0 ** (1 - len(totals(data, clusters))) > alpha:
        return None
    shared, seen = design(data, clusters), float(np.abs(data).mean())
    # The part of the changes that cancels out.
    by_chance = seen - abs(float(data.mean()))

    def moved(drop: float) -> float:
        return min(1.0, max(seen, by_chance + drop))

    def shortfall(drop: float) -> float:
        if shared is INDEPENDENT and np.isin(data, (-1, 0, 1)).all():
            return mcnemar_power(len(data), moved(drop), drop, alpha=alpha) - POWER
        step = (data @ data + 1) / (np.abs(data).sum() + 1)
        error = np.sqrt(step * moved(drop) * shared.effect / len(data))
        return float(drop - (shared.quantile(alpha) + shared.quantile(2 * (1 - POWER))) * error)

    return float(brentq(shortfall, 1e-9, 1, xtol=1e-5)) if shortfall(1) >= 0 else None
