"""The range of the scores over the defensible set-ups."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from measurand.analysis.estimates import By, estimate
from measurand.core.records import Estimate
from measurand.stats.intervals import ALPHA, Interval
from measurand.studies.audit.effects import Effect


def score_range(
    by_readout: Mapping[str, Sequence[Effect]], by: By
) -> tuple[list[Estimate], list[dict[str, Any]]]:
    """Over these readouts, and the items that every set-up scored.

    The extremes were picked after looking, so their intervals hold for all set-ups at once.
    """
    setups = {
        f"{readout}, {e.variant}" if len(by_readout) > 1 else e.variant: (e, effects[0])
        for readout, effects in by_readout.items()
        for e in effects
        if e.is_defensible and "accuracy" in e.measures
    }
    if len(setups) < 2:
        return [], []
    as_asked = np.array([effect.measures["accuracy"] for effect, _ in setups.values()])
    scores = np.where(np.isnan(as_asked).any(axis=0), np.nan, as_asked)
    per_item = next(iter(by_readout.values()))[0].per_item
    if not (mean := per_item(scores.mean(axis=0)).share()).n:
        return [], []
    if is_settled := any(effect.depth for effect, _ in setups.values()):
        each = _bounds([_from_baseline(*pair, ALPHA / len(scores)) for pair in setups.values()])
    else:
        each = _bounds([per_item(row).share(ALPHA / len(scores)) for row in scores])
    pairs = list(combinations(as_asked if is_settled else scores, 2))
    value, low, high = _bounds([per_item(a - b).change(ALPHA / len(pairs)) for a, b in pairs])
    spread = (np.abs(value).max(), max(0, low.max(), -high.min()), max(high.max(), -low.min()))
    if is_settled:
        distance = np.ptp(each[0])
        spread = (distance, min(spread[1], distance), max(spread[2], distance))
    extremes = {"min": each.min(axis=1), "max": each.max(axis=1), "spread": spread}
    estimates = [
        *(
            estimate(f"accuracy_{name}", by, _like(mean, *map(float, numbers)))
            for name, numbers in extremes.items()
        ),
        estimate("accuracy_mean", by, mean),
        estimate("always_right", by, per_item(np.floor(scores.min(axis=0))).share()),
    ]
    lowest, highest = (list(setups)[index] for index in (each[0].argmin(), each[0].argmax()))
    extent = {"by": by, "setups": len(setups), "lowest": lowest, "highest": highest}
    return estimates, [extent]


def _from_baseline(effect: Effect, baseline: Effect, alpha: float) -> Interval:
    """A variant that was settled on few items keeps in step with a baseline that went on."""
    if effect is baseline:
        return baseline.of("accuracy").share(alpha)
    usual = baseline.of("accuracy").share(alpha / 2)
    moves = effect.per_item(effect.measures["accuracy"] - baseline.measures["accuracy"])
    value, low, high = np.clip(_bounds([usual, moves.change(alpha / 2)]).sum(axis=1), 0, 1)
    return Interval(value, low, high, len(moves))


def _like(mean: Interval, value: float, low: float, high: float) -> Interval:
    """Over the items of `mean`, which give no interval if they are one cluster."""
    if mean.low is None:
        return Interval(value, None, None, mean.n)
    return Interval(value, low, high, mean.n)


def _bounds(intervals: list[Interval]) -> Any:
    """Three rows, of the values, the lows and the highs."""
    return np.array([(x.value, x.low, x.high) for x in intervals], dtype=float).T
