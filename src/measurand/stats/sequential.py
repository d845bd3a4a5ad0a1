"""Intervals and tests that hold however often they are looked at, and whenever the asking stops.

Each rests on Ville's inequality: a fair bet multiplies its stake by 1/alpha, at any time at all,
with a chance of at most alpha. The values must come in a random order.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# The intervals of estimates are at their narrowest, against ordinary ones, near so many items.
TUNED_AT = 300
# The shares of its wealth that each of several bettors risks. Steady scores reward the bold ones.
STAKES = np.array([0.03, 0.06, 0.12, 0.2, 0.33, 0.5, 0.7, 0.9])[:, None]
# The a of a Beta(a, a) prior on how often the first model wins, where two differ.
PRIOR_WINS = 10
_BETS = np.linspace(-1, 1, 202)[1:-1]
_LOG_PRIOR = (PRIOR_WINS - 1) * np.log1p(-(_BETS**2))
_LOG_PRIOR -= np.logaddexp.reduce(_LOG_PRIOR)
_HALVINGS = 14

_may_stop: ContextVar[bool] = ContextVar("may_stop", default=False)


@contextmanager
def any_stopping_time(*, holds: bool = True) -> Iterator[None]:
    """Within it, every interval over items allows for the data having decided when to stop."""
    token = _may_stop.set(holds)
    try:
        yield
    finally:
        _may_stop.reset(token)


def error_at(alpha: float, n: int) -> float:
    """The alpha of an ordinary interval on `n` items that errs by `alpha` over all n together.

    This is Robbins's normal mixture, so it is as approximate as the interval that it widens.
    """
    information = 8 * max(n, 1) / TUNED_AT
    squared = (1 + 1 / information) * (math.log1p(information) - 2 * math.log(alpha))
    return max(math.erfc(math.sqrt(squared / 2)), 1e-12)


def allowed_error(alpha: float, n: int) -> float:
    return error_at(alpha, n) if _may_stop.get() else alpha


def is_mean_below(values: Floats, bound: float, population: int, alpha: float) -> bool:
    """Of all the `population`, of which `values` from 0 to 1 were drawn without replacement.

    Each bet is against the mean that the undrawn values would need (Waudby-Smith and Ramdas 2020).
    """
    needed = population * bound - np.append(0, np.cumsum(values))
    left = population - np.arange(len(needed))
    if needed[-1] > left[-1] + 1e-9:
        return True
    if needed[-1] <= 1e-9 or not len(values):
        return False
    means = np.minimum(needed[:-1] / left[:-1], 1 - 1e-9)
    wealth = np.cumsum(np.log1p(STAKES * ((means - values) / (1 - means))), axis=1)
    return bool(np.exp(np.minimum(wealth, 100)).mean(axis=0).max() >= 1 / alpha)


def population_bounds(values: Floats, population: int, alpha: float) -> tuple[float, float]:
    """The means that `is_mean_below` leaves standing, from either side, with the mean seen."""

    def upper(data: Floats) -> float:
        return _edge(lambda x: is_mean_below(data, x, population, alpha / 2), data.mean(), 1)

    return 1 - upper(1 - values), upper(values)


def evidence(differences: Floats, against: float = 0.0) -> float:
    """The e-value against that mean of differences from -1 to 1.

    For wins, ties and losses against 0, it is 2^(w + l) Beta(a + w, a + l) / Beta(a, a).
    """
    sizes, counts = np.unique(differences - against, return_counts=True)
    # No bet may lose more than its stake, whichever way it goes.
    bets = _BETS / np.where(_BETS > 0, 1 + against, 1 - against)
    wealth = np.log1p(bets[:, None] * sizes) @ counts
    return math.exp(min(700, np.logaddexp.reduce(_LOG_PRIOR + wealth)))


def difference_bounds(differences: Floats, alpha: float) -> tuple[float, float]:
    """For items like these. It leaves out 0 just when the `evidence` reaches 1/alpha."""

    def upper(data: Floats) -> float:
        def is_ruled_out(mean: float) -> bool:
            return evidence(data, mean) >= 1 / alpha

        if data.mean() < 0 and is_ruled_out(0):
            return min(_edge(is_ruled_out, data.mean(), 0), -1e-9)
        return _edge(is_ruled_out, max(0, data.mean()), 1)

    return -upper(-differences), upper(differences)


def _edge(is_ruled_out: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (inside, middle) if is_ruled_out(middle) else (middle, outside)
    return float(outside)
