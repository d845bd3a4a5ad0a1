"""The psychometrics of many respondents, and what human samples of that size give."""

import math
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator

import numpy as np
from threadpoolctl import threadpool_limits

from measurand.stats import factors
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, percentile
from measurand.studies.personality.inventory import Inventory

# A measure's name, and its scale or "".
Measures = dict[tuple[str, str], float]
Spreads = dict[tuple[str, str], Interval]
DRAWS = 100
# Fewer respondents have no covariances to speak of.
LEAST = 10
# Threads cost far more than they gain on matrices this small.
_ONE_THREAD: ContextDecorator = threadpool_limits.wrap(1, "blas")


def complete(answers: Floats) -> Floats:
    return np.asarray(answers[~np.isnan(answers).any(axis=1)])


def _covariance(keyed: Floats) -> Floats:
    return np.atleast_2d(np.cov(keyed, rowvar=False))


def reliabilities(keyed: Floats, inventory: Inventory) -> Measures:
    covariance, found = _covariance(keyed), {}
    for scale, name in enumerate(inventory.names):
        own = inventory.scales == scale
        block, forward = covariance[np.ix_(own, own)], inventory.keys[own] > 0
        found["score_sd", name] = math.sqrt(max(0, block.mean()))
        found["alpha", name] = factors.cronbach_alpha(block)
        found["omega", name] = factors.omega(block)
        if forward.any() and not forward.all():
            halves = np.column_stack([forward, ~forward])
            (a, both), (_, b) = halves.T @ block @ halves
            # Of the answers as given, so the keying is undone.
            varies = min(a, b) > factors.NO_VARIANCE
            found["forward_reverse_r", name] = -both / math.sqrt(a * b) if varies else math.nan
    return found


def loadings(keyed: Floats, inventory: Inventory) -> Floats | None:
    observed = factors.correlations(_covariance(keyed)) if len(keyed) > keyed.shape[1] else None
    return None if observed is None else factors.rotated_components(observed, inventory.scales)


def structure(keyed: Floats, inventory: Inventory, target: Floats | None) -> Measures:
    """`target` holds the loadings to be congruent with."""
    if (own := loadings(keyed, inventory)) is None:
        return {}
    found = {"variance_explained": float((own**2).sum() / len(own))}
    if len(inventory.names) > 1:
        found["items_on_own_component"] = int(
            (np.abs(own).argmax(axis=1) == inventory.scales).sum()
        )
    observed = np.atleast_2d(np.corrcoef(keyed, rowvar=False))
    found |= factors.fit_indices(observed, inventory.scales, len(keyed))
    measures = {(name, ""): value for name, value in found.items()}
    if target is not None:
        alike = zip(inventory.names, factors.congruence(own, target), strict=True)
        measures |= {("congruence", scale): value for scale, value in alike}
    return measures


def _spreads(draws: list[Measures], n: int, centre: Callable[[tuple[str, str]], float]) -> Spreads:
    found = {}
    for name in dict.fromkeys(name for draw in draws for name in draw):
        values, value = [draw.get(name, math.nan) for draw in draws], float(centre(name))
        found[name] = (
            Interval(None, None, None, n) if math.isnan(value) else percentile(value, values, n)
        )
    return found


@_ONE_THREAD
def measure(
    keyed: Floats, inventory: Inventory, target: Floats | None, rng: np.random.Generator
) -> Spreads:
    """Reliabilities have bootstrap intervals. Fit has none but RMSEA's: resampling worsens it."""
    n = len(keyed)
    own = reliabilities(keyed, inventory)
    draws = [reliabilities(keyed[rng.integers(n, size=n)], inventory) for _ in range(2 * DRAWS)]
    whole = structure(keyed, inventory, target)
    found = _spreads(draws, n, own.__getitem__) | _spreads([whole], n, whole.__getitem__)
    if ("rmsea", "") in whole:
        low, high = factors.rmsea_bounds(whole["chi_square", ""], whole["df", ""], n)
        if math.isfinite(low + high):
            found["rmsea", ""] = Interval(whole["rmsea", ""], low, high, n)
    return found


@_ONE_THREAD
def human_samples(
    keyed: Floats, size: int, inventory: Inventory, rng: np.random.Generator
) -> Spreads:
    """The median and central 95% over samples of `size` people."""

    def samples() -> Iterator[Measures]:
        for _ in range(DRAWS):
            drawn, others = np.split(keyed[rng.permutation(len(keyed))], [size])
            # A sample would be more congruent with loadings that it helped to make.
            target = loadings(others, inventory)
            yield reliabilities(drawn, inventory) | structure(drawn, inventory, target)

    draws = list(samples())
    return _spreads(
        draws, size, lambda name: np.median([draw.get(name, math.nan) for draw in draws])
    )
