"""Which rows of a table are checkpoints of one model, and each one's change from the first."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.model_table import MEAN, ModelTable, Row
from measurand.analysis.table_cells import BITS, MEAN_RATING, Cell
from measurand.stats.intervals import UNDEFINED, Interval, mean, mean_difference, ratio_of_sums

FORMAT = 1
# As the Trainer, Pythia, OLMo, Megatron and Lightning name them. 0.5 and 7b are no steps.
_STEP = re.compile(
    r"(?<![a-z])(?:global[-_]?)?(steps?|checkpoint|ckpt|iter(?:ation)?|epoch)[-_= ]?"
    r"(\d+(?:\.\d+(?=k))?)(k?)(?![a-z\d]|\.\d)(?:[-_]tokens[\d.]+[mbt])?",
    re.IGNORECASE,
)
_BETWEEN = " -_/@,:="


@dataclass(frozen=True)
class _Place:
    series: str
    step: int
    unit: str = "step"


def curves_of(table: ModelTable, *, as_given: bool = False) -> dict[str, Any] | None:
    """docs/experiments.md describes it. With `as_given`, the rows are one series in their order."""
    places = [_Place("", n, "") if as_given else _place(row) for n, row in enumerate(table.rows)]
    unit = next((place.unit for place in places if place), "")
    series: dict[str, dict[int, Row]] = {}
    for place, row in zip(places, table.rows, strict=True):
        if place and place.unit == unit:
            series.setdefault(place.series, {}).setdefault(place.step, row)
    curves = [
        {"name": name, "points": _points(dict(sorted(rows.items())), table)}
        for name, rows in series.items()
        if sum(bool(row.scored) for row in rows.values()) > 1
    ]
    return {"format": FORMAT, "unit": unit or None, "series": curves} if curves else None


def _place(row: Row) -> _Place | None:
    """By the step that its run records, or that the name of the model or of its folder shows."""
    side = next((cell.side for cell in row.cells.values()), None)
    recorded = side.facts.get("step") if side else None
    if side and recorded is not None and side.facts.get("series"):
        return _Place(side.facts["series"], recorded)
    for name in (row.model, PurePath(side.source).name if side else ""):
        if found := list(_STEP.finditer(name)):
            last = found[-1]
            step = round(float(last[2]) * (1000 if last[3] else 1))
            unit = "epoch" if last[1].lower() == "epoch" else "step"
            return _Place(_without(_STEP, name), step if recorded is None else recorded, unit)
        if recorded is not None:
            return _Place(_without(re.compile(rf"(?<!\d)0*{recorded}(?!\d)"), name), recorded)
    return None


def _without(step: re.Pattern[str], name: str) -> str:
    parts = step.sub("\0", name).split("\0")
    return " ".join(filter(None, (part.strip(_BETWEEN) for part in parts)))


def _points(rows: Mapping[int, Row], table: ModelTable) -> list[dict[str, Any]]:
    """On each task, a change is from the first checkpoint that has a score there."""
    firsts: dict[str, Row] = {}
    points = []
    for step, row in rows.items():
        changes: dict[str, Interval] = {}
        for task in row.scored:
            if (first := firsts.setdefault(task, row)) is not row:
                changes[task] = _change(first.cells[task], row.cells[task], table.metrics[task])
        point: dict[str, Any] = {"model": row.model, "step": step, "mean": None}
        point["changes"] = {task: _json(x, firsts[task]) for task, x in changes.items()}
        if row.mean and (first := firsts.setdefault(f"\0{MEAN}", row)) is not row:
            parts = [
                _change(first.cells[x], row.cells[x], table.metrics[x]) for x in table.averaged
            ]
            point["mean"] = _json(_mean_change(parts), first)
        points.append(point)
    return points


def _json(change: Interval, first: Row) -> dict[str, Any]:
    numbers = {name: getattr(change, name) for name in ("value", "low", "high", "n")}
    return {**numbers, "against": first.model}


def _change(first: Cell, later: Cell, metric: str) -> Interval:
    """Paired, on the items that have a score in both."""
    gaps = later.scores.less(first.scores)
    if not len(gaps.values):
        return UNDEFINED
    clusters = gaps.clusters if len(np.unique(gaps.clusters)) < len(gaps.values) else None
    if metric == BITS:
        # A document's score is its log probability, in nats.
        shared = np.flatnonzero(~np.isnan(later.scores.values - first.scores.values))
        sizes = first.rows.group_by("number").agg(pl.mean("n_bytes")).sort("number")
        in_bytes = sizes.filter(pl.col("number").is_in(shared.tolist()))["n_bytes"].to_numpy()
        return ratio_of_sums(-gaps.values / math.log(2), in_bytes, clusters=clusters)
    return (mean if metric == MEAN_RATING else mean_difference)(gaps.values, clusters=clusters)


def _mean_change(changes: Sequence[Interval]) -> Interval:
    """The tasks' errors are independent, so each side's add in quadrature (Zou and Donner 2008)."""
    values, lows, highs = np.array([(x.value, x.low, x.high) for x in changes], float).T
    value, n = float(values.mean()), sum(change.n for change in changes)
    below, above = (float(np.linalg.norm(x - values)) / len(changes) for x in (lows, highs))
    if math.isnan(below):
        return UNDEFINED if math.isnan(value) else Interval(value, None, None, n)
    return Interval(value, value - below, value + above, n)
