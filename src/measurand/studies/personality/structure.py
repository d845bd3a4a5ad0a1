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
    covariance, measures = _covariance(keyed), {}
    for scale, name in enumerate(inventory.names):
        in_scale = inventory.scales == scale
        block, forward = covariance[np.ix_(in_scale, in_scale)], inventory.keys[in_scale] > 0
        measures["score_sd", name] = math.sqrt(max(0, block.mean()))
        measures["alpha", name] = factors.cronbach_alpha(block)
        measures["omega", name] = factors.omega(block)
        if forward.any() and not forward.all():
            halves = np.column_stack([forward, ~forward])
            (a, both), (_, b) = halves.T @ block @ halves
            # Of the answers as given, so the keying is undone.
            varies = min(a, b) > factors.NO_VARIANCE
            measures["forward_reverse_r", name] = -both / math.sqrt(a * b) if varies else math.nan
    return measures


def loadings(keyed: Floats, inventory: Inventory) -> Floats | None:
    observed = factors.correlations(_covariance(keyed)) if len(keyed) > keyed.shape[1] else None
    return None if observed is None else factors.rotated_components(observed, inventory.scales)


def structure(keyed: Floats, inventory: Inventory, target: Floats | None) -> Measures:
    """`target` holds the loadings to be congruent with."""
    if (rotated := loadings(keyed, inventory)) is None:
        return {}
    overall = {"variance_explained": float((rotated**2).sum() / len(rotated))}
    if len(inventory.names) > 1:
        overall["items_on_own_component"] = int(
            (np.abs(rotated).argmax(axis=1) == inventory.scales).sum()
        )
    observed = np.atleast_2d(np.corrcoef(keyed, rowvar=False))
    overall |= factors.fit_indices(observed, inventory.scales, len(keyed))
    measures = {(name, ""): value for name, value in overall.items()}
    if target is not None:
        alike = zip(inventory.names, factors.congruence(rotated, target), strict=True)
        measures |= {("congruence", scale): value for scale, value in alike}
    return measures


def _spreads(draws: list[Measures], n: int, centre: Callable[[tuple[str, str]], float]) -> Spreads:
    spreads = {}
    for name in dict.fromkeys(name for draw in draws for name in draw):
        values, value = [draw.get(name, math.nan) for draw in draws], float(centre(name))
        spreads[name] = (
            Interval(None, None, None, n) if math.isnan(value) else percentile(value, values, n)
        )
    return spreads


@_ONE_THREAD
def measure(
    keyed: Floats, inventory: Inventory, target: Floats | None, rng: np.random.Generator
) -> Spreads:
    """Reliabilities have bootstrap intervals. Fit has none but RMSEA's: resampling worsens it."""
    n = len(keyed)
    observed = reliabilities(keyed, inventory)
    draws = [reliabilities(keyed[rng.integers(n, size=n)], inventory) for _ in range(2 * DRAWS)]
    whole = structure(keyed, inventory, target)
    spreads = _spreads(draws, n, observed.__getitem__) | _spreads([whole], n, whole.__getitem__)
    if ("rmsea", "") in whole:
        low, high = factors.rmsea_bounds(whole["chi_square", ""], whole["df", ""], n)
        if math.isfinite(low + high):
            spreads["rmsea", ""] = Interval(whole["rmsea", ""], low, high, n)
    return spreads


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
