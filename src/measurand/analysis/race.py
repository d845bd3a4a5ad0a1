"""Two models on the same items in a random order, until one is better or they are close."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from measurand.analysis.drawn import DRAW
from measurand.analysis.estimates import estimate
from measurand.core.phrases import counted, points, roughly
from measurand.core.records import Analysis, Estimate, Finding
from measurand.stats.intervals import ALPHA, UNDEFINED, Interval
from measurand.stats.sequential import Floats, difference_bounds, evidence

FIRST_STEPS, GROWTH = tuple(range(16, 129, 8)), 1.05
Outcome = Literal["first", "second", "within the margin", "open"]


@dataclass(frozen=True)
class Standing:
    """`gap` is the first model's score less the second's."""

    gap: Interval
    outcome: Outcome

    @classmethod
    def of(cls, differences: Floats, margin: float) -> "Standing":
        if not len(differences):
            return cls(UNDEFINED, "open")
        low, high = difference_bounds(differences, ALPHA)
        gap = Interval(float(differences.mean()), low, high, len(differences))
        if low > 0 or high < 0:
            return cls(gap, "first" if low > 0 else "second")
        return cls(gap, "within the margin" if max(high, -low) <= margin else "open")

    def more_items(self, margin: float) -> int | None:
        """About how many would end it, if the gap stays as it is."""
        gap = self.gap
        if gap.value is None or gap.low is None or gap.high is None:
            return None
        half, room = (gap.high - gap.low) / 2, max(abs(gap.value), margin - abs(gap.value))
        return roughly(max(10, gap.n * ((half / room) ** 2 - 1))) if room else None


def differences(table: pl.DataFrame, race: Mapping[str, Any]) -> Floats:
    """For each place in the order. A cluster has one place, and counts as one item."""
    deciding = pl.col("readout") == pl.col("task").replace_strict(race["readouts"])
    scores = table.filter(deciding).drop_nulls("score")
    first, second = (
        scores.filter(model=name).group_by(DRAW, "task", "item").agg(pl.mean("score"))
        for name in race["models"]
    )
    pairs = first.join(second, on=[DRAW, "task", "item"])
    gaps = pairs.group_by(DRAW).agg(gap=(pl.col("score") - pl.col("score_right")).mean())
    return np.asarray(gaps.sort(DRAW)["gap"].to_numpy(), dtype=float)


def analyse_race(table: pl.DataFrame, race: Mapping[str, Any], to_go_on: str) -> Analysis:
    gaps, (first, second) = differences(table, race), race["models"]
    standing, readouts = Standing.of(gaps, race["margin"]), race["readouts"]
    by = {
        "run": first,
        "against": second,
        "task": next(iter(readouts)) if len(readouts) == 1 else "all tasks",
        "readout": " and ".join(dict.fromkeys(readouts.values())),
    }
    gap, is_open = standing.gap, standing.outcome == "open"
    if (gap.value or 0) < 0:
        first, second, gap = second, first, Standing.of(-gaps, race["margin"]).gap
    seen = f"{points(gap)}, after {counted(gap.n, 'item')} of {race['of_items']:,}"
    message = f"{first} is better than {second}: {seen}."
    if standing.outcome == "within the margin":
        message = f"{first} and {second} are within {100 * race['margin']:g} points: {seen}."
    elif is_open:
        message = f"No winner yet: {first} less {second} is {seen}."
        if more := standing.more_items(race["margin"]):
            message += f" About {counted(more, 'more item')} would settle it. {to_go_on}"
    winner = first if standing.outcome in ("first", "second") else None
    return Analysis(
        [
            estimate("difference", by, standing.gap),
            Estimate("e_value", by, evidence(gaps) if gap.n else None, None, None, gap.n),
        ],
        [Finding("difference", "undetermined" if is_open else "pass", by, message)],
        {"settling": {**race, "winner": winner, "is_settled": not is_open}},
    )
