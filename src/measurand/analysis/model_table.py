"""One table of models by tasks: scores, who leads and who is tied, a mean, and marks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from statistics import median
from typing import Any

from measurand.analysis.estimates import estimate
from measurand.analysis.sample_metrics import SAMPLE_METRIC
from measurand.analysis.sides import Side
from measurand.analysis.table_cells import BITS, MEAN_RATING, Cell, cells_of
from measurand.analysis.table_columns import columns_of
from measurand.core.records import Estimate, Status
from measurand.runs.responses import UNNAMED
from measurand.runs.score_tables import GRADING
from measurand.stats.leaders import Scores, could_be_best, mean_of_means

FORMAT = 1
MEAN = "mean"
WEIGHTING = "each task weighs the same"


@dataclass
class Row:
    """A model, with the places of the sides that it was made of. `cells` go by task."""

    model: str
    sides: list[int] = field(default_factory=list)
    cells: dict[str, Cell] = field(default_factory=dict)
    error: str | None = None
    mean: Estimate | None = None

    @property
    def scored(self) -> dict[str, Estimate]:
        return {task: cell.estimate for task, cell in self.cells.items() if cell.estimate}


@dataclass(frozen=True)
class ModelTable:
    """`metrics` go by task, in the order of the columns. `averaged` are the tasks of the mean."""

    rows: Sequence[Row]
    metrics: Mapping[str, str]
    averaged: Sequence[str]
    left_out: Sequence[Mapping[str, str]]

    @property
    def estimates(self) -> list[Estimate]:
        return [x for row in self.rows for x in (*row.scored.values(), row.mean) if x]

    def as_json(self) -> dict[str, Any]:
        """docs/experiments.md describes it."""
        columns = {task: self._column(task) for task in self.metrics}
        mean = None
        if self.averaged:
            entrants = [(row, row.mean) for row in self.rows if row.mean]
            standing = _standing(entrants, self.averaged, lower_is_better=False)
            mean = {"tasks": list(self.averaged), "weighting": WEIGHTING, **standing}
        return {
            "format": FORMAT,
            "columns": list(columns.values()),
            "rows": [self._row(row, columns, mean) for row in self.rows],
            "mean": mean,
            "left_out": list(self.left_out),
        }

    def _column(self, task: str) -> dict[str, Any]:
        entrants = [(row, row.scored[task]) for row in self.rows if task in row.scored]
        cells = [row.cells[task] for row, _ in entrants]
        lower_is_better = self.metrics[task] == BITS
        usual = min(cells, key=lambda cell: "other_setup" in cell.marks).facts if cells else {}
        counts = [x.n for row, x in entrants if "other_items" not in row.cells[task].marks]
        return {
            "task": task,
            "metric": self.metrics[task],
            "readout": None if usual.get("grading") == GRADING else usual.get("readout"),
            "shots": usual.get("shots"),
            "n": max(counts, default=0),
            "lower_is_better": lower_is_better,
            **_standing(entrants, [task], lower_is_better=lower_is_better),
        }

    def _row(
        self, row: Row, columns: Mapping[str, Any], mean: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        cells = {
            task: _cell(row, cell.estimate, columns[task], cell.marks)
            | {name: cell.facts.get(name) for name in ("readout", "shots")}
            for task, cell in row.cells.items()
        }
        of_mean = None
        if row.mean and mean:
            kinds = dict.fromkeys(kind for task in self.averaged for kind in row.cells[task].marks)
            marks = {
                kind: f"on {', '.join(x for x in self.averaged if kind in row.cells[x].marks)}"
                for kind in kinds
            }
            of_mean = _cell(row, row.mean, mean, marks) | {"readout": None, "shots": None}
        sides = [cell.side for cell in row.cells.values()]
        return {
            "model": row.model,
            "sources": list(dict.fromkeys(side.source for side in sides)),
            "step": sides[0].facts.get("step") if sides else None,
            "error": row.error,
            "cells": cells,
            "mean": of_mean,
        }


def model_table(
    sides: Sequence[Side], *, metric: str = "accuracy", failures: Mapping[str, str] | None = None
) -> ModelTable:
    """`metric` names the sides' `score`. `failures` say, by model, why a run is missing."""
    metric = sides[0].facts.get(SAMPLE_METRIC, metric) if sides else metric
    columns = {column.name: cells_of(column, sides, metric) for column in columns_of(sides)}
    rows, metrics = list(_rows(sides, columns)), dict[str, str]()
    left_out: list[dict[str, str]] = []
    for task, cells in columns.items():
        names = Counter(cell.estimate.name for cell in cells.values() if cell.estimate)
        usual = max(names, key=names.__getitem__, default=metric)
        for row in rows:
            for cell in (cells[place] for place in row.sides if place in cells):
                if reason := _why_left_out(cell, usual):
                    left_out.append({"model": row.model, "task": task, "reason": reason})
                    continue
                if cell.estimate:
                    by = {"model": row.model, "task": task, "readout": cell.facts["readout"]}
                    cell.estimate = replace(cell.estimate, by=by)
                row.cells[task], metrics[task] = cell, usual
    for row in rows:
        if row.cells and not row.scored:
            errors = sides[row.sides[0]].table["error"].drop_nulls()
            row.error = errors[0] if len(errors) else "no answer has a score"
    for model, reason in (failures or {}).items():
        if not (same := [row for row in rows if row.model == model]):
            rows += (same := [Row(model)])
        same[0].error = reason
    averaged = _tasks_of_mean(rows, metrics)
    for row in rows:
        if averaged and row.scored.keys() >= set(averaged):
            means = [row.scored[task].value or 0 for task in averaged]
            interval = mean_of_means(means, [row.cells[task].scores for task in averaged])
            name = f"{MEAN}_{metrics[averaged[0]]}"
            row.mean = estimate(name, {"model": row.model, "task": MEAN}, interval)
    return ModelTable(rows, metrics, averaged, left_out)


def _why_left_out(cell: Cell, metric: str) -> str:
    if cell.estimate is None:
        is_failure = cell.marks.keys() & {Status.FAILED.value, "unchecked"}
        return "" if is_failure else "no item has a score"
    if cell.estimate.name != metric:
        return f"it is scored by {cell.estimate.name}, and the others by {metric}"
    return ""


def _rows(sides: Sequence[Side], columns: Mapping[str, Mapping[int, Cell]]) -> Iterator[Row]:
    """The folders of one model are one row if no task is in two of them.

    Failing that, those that lie together are, as with old/arc, old/mmlu, new/arc and new/mmlu.
    """
    models = [_model_of(side) for side in sides]
    folders = [str(PurePath(side.source).parent) for side in sides]

    def are_apart(places: Sequence[int]) -> bool:
        return all(sum(place in cells for place in places) < 2 for cells in columns.values())

    for place, (model, folder) in enumerate(zip(models, folders, strict=True)):
        same = [n for n, other in enumerate(models) if model and other == model]
        near = [n for n in same if folders[n] == folder]
        if len(same) > 1 and are_apart(same):
            row = Row(model, same)
        elif len(near) > 1 and are_apart(near):
            row = Row(f"{model} in {folder}", near)
        else:
            row = Row(sides[place].name, [place])
        if row.sides[0] == place:
            yield row


def _model_of(side: Side) -> str:
    model: str = side.facts.get("label") or side.table["model"][0]
    return "" if model == UNNAMED else model


def _tasks_of_mean(rows: Sequence[Row], metrics: Mapping[str, str]) -> list[str]:
    """The set of tasks, of one metric, that takes in the most cells. A row must have them all."""
    shares = Counter(name for name in metrics.values() if name not in (BITS, MEAN_RATING))
    metric = max(shares, key=shares.__getitem__, default=None)
    owned = [{task for task in row.scored if metrics[task] == metric} for row in rows if row.scored]
    best, most = set[str](), 0
    for tasks in (one & another for one in owned for another in owned):
        having = sum(tasks <= own for own in owned)
        if len(tasks) > 1 and having >= min(2, len(owned)) and having * len(tasks) > most:
            best, most = tasks, having * len(tasks)
    return [task for task in metrics if task in best]


def _standing(
    entrants: Sequence[tuple[Row, Estimate]], tasks: Sequence[str], *, lower_is_better: bool
) -> dict[str, Any]:
    """A model alone in its column leads nobody."""
    if len(entrants) < 2:
        return {"leader": None, "tied": []}
    sign, usual_n = 1 if lower_is_better else -1, median(score.n for _, score in entrants)
    ranked = sorted(entrants, key=lambda entrant: round(sign * (entrant[1].value or 0), 12))
    scores: list[list[Scores]] = [[row.cells[task].scores for task in tasks] for row, _ in ranked]
    best = [ranked[place] for place in could_be_best(scores)]
    # A score on a handful of items is high by luck too often to be named first.
    leader, _ = min(best, key=lambda entrant: entrant[1].n < usual_n / 2)
    return {"leader": leader.model, "tied": [row.model for row, _ in best if row is not leader]}


def _cell(
    row: Row, score: Estimate | None, column: Mapping[str, Any], marks: Mapping[str, str]
) -> dict[str, Any]:
    standing = None
    if score and column["leader"] is not None:
        standing = "tied" if row.model in column["tied"] else "behind"
        if row.model == column["leader"]:
            standing = "leader"
    numbers = {name: getattr(score, name, None) for name in ("value", "low", "high")}
    return {**numbers, "n": score.n if score else 0, "standing": standing, "marks": dict(marks)}
