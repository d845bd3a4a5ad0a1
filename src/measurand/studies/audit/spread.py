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
        f"{readout}, {e.variant}" if len(by_readout) > 1 else e.variant: e.measures["accuracy"]
        for readout, effects in by_readout.items()
        for e in effects
        if e.is_defensible and "accuracy" in e.measures
    }
    if len(setups) < 2:
        return [], []
    scores = np.array(list(setups.values()))
    scores[:, np.isnan(scores).any(axis=0)] = np.nan
    per_item = next(iter(by_readout.values()))[0].per_item
    if not (mean := per_item(scores.mean(axis=0)).share()).n:
        return [], []
    each = _bounds([per_item(row).share(ALPHA / len(scores)) for row in scores])
    pairs = list(combinations(scores, 2))
    value, low, high = _bounds([per_item(a - b).change(ALPHA / len(pairs)) for a, b in pairs])
    spread = (np.abs(value).max(), max(0, low.max(), -high.min()), max(high.max(), -low.min()))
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


def _like(mean: Interval, value: float, low: float, high: float) -> Interval:
    """Over the items of `mean`, which give no interval if they are one cluster."""
    if mean.low is None:
        return Interval(value, None, None, mean.n)
    return Interval(value, low, high, mean.n)


def _bounds(intervals: list[Interval]) -> Any:
    """Three rows, of the values, the lows and the highs."""
    return np.array([(x.value, x.low, x.high) for x in intervals], dtype=float).T
