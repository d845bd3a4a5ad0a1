"""One leaderboard from our run folders, other tools' results and tables of per-item scores."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.estimates import by_group, per_item, split
from measurand.analysis.sides import PREFERRED_READOUTS
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import some
from measurand.core.records import Finding
from measurand.core.settings import Settings
from measurand.files.tables import read_text
from measurand.runs import folder
from measurand.runs.experiments import listed_runs, runs_in
from measurand.runs.graded import LM_EVAL_METRICS, samples_in
from measurand.runs.inspect_files import logs_in
from measurand.runs.other_results import read_other_results
from measurand.runs.score_tables import has_item_scores
from measurand.studies.rank.boards import Board, from_cells

_LOWER = ("perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte")


@dataclass(frozen=True)
class BoardCell:
    """`way` is the readout or metric, and `setup` what should be the same for every model."""

    source: Path
    model: str
    task: str
    way: str
    score: float
    setup: tuple[object, ...]
    lower: bool = False
    part_of: str | None = None


def is_results(path: Path, settings: Settings) -> bool:
    """As against a leaderboard, which has a row for each model."""
    if not path.is_file():
        return path.is_dir()
    is_lm_evals = path.suffix == ".json" and bool(_lm_eval(path))
    return is_lm_evals or bool(logs_in(path)) or has_item_scores(path, settings)


def _lm_eval(path: Path) -> Mapping[str, Any] | None:
    try:
        stored = json.loads(read_text(path))
    except (ValueError, RecursionError):
        return None
    return stored if isinstance(stored, dict) and isinstance(stored.get("results"), dict) else None


def _of_lm_eval(path: Path, metric: str) -> Iterator[BoardCell]:
    if not (stored := _lm_eval(path)):
        raise UsageError(f"{path} is not a results file of lm-eval.")
    model = stored.get("model_name") or stored.get("config", {}).get("model_args") or str(path)
    parents = {
        task: group for group, tasks in stored.get("group_subtasks", {}).items() for task in tasks
    }
    scores = {task: _numbers(values) for task, values in stored["results"].items()}
    scores = {task: numbers for task, numbers in scores.items() if numbers}

    def whole_of(task: str) -> str | None:
        """The highest group above it that has a score of its own."""
        above = [task]
        while (parent := parents.get(above[-1])) and parent not in above:
            above.append(parent)
        return next((group for group in reversed(above[1:]) if group in scores), None)

    for task, numbers in scores.items():
        if (whole := whole_of(task)) and task in parents.values():
            continue
        named = [
            x for x in numbers if LM_EVAL_METRICS.get(metric, metric) in (x, x.partition(",")[0])
        ]
        if metric == "accuracy":
            named = sorted(numbers, key=lambda name: name.partition(",")[0] != "acc")
        way = named[0] if named else ""
        base, directions = way.partition(",")[0], stored.get("higher_is_better", {}).get(task) or {}
        lower = directions.get(base, base not in _LOWER) is False
        limit = stored.get("config", {}).get("limit")
        setup = stored.get("n-shot", {}).get(task), bool(stored.get("chat_template")), limit
        yield BoardCell(
            path, str(model), task, way, numbers.get(way, math.nan), setup, lower, whole
        )


def _numbers(values: Mapping[str, Any]) -> dict[str, float]:
    counts = ("samples", "sample_len")
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, int | float) and "_stderr" not in name and name not in counts
        if math.isfinite(value)
    }


def _of_items(path: Path, metric: str, settings: Settings) -> Iterator[BoardCell]:
    """A mean for each task, and for each of its groups."""
    for own in read_other_results(path, metric, settings):
        model, setup = own.model or path.name, (own.facts.get("shots"), own.facts.get("chat"))
        rows = own.table.select("task", "item", "groups", "score").drop_nulls("score")
        for by, of_task in split(rows, "task"):
            groups = ((x["group"], by["task"], part) for x, part in by_group(of_task, {}, ()))
            for task, whole, part in [(by["task"], None, of_task), *groups]:
                scores = per_item(part, pl.col("score")).to_numpy()
                way, facts = own.facts["grading"], (*setup, len(scores))
                yield BoardCell(path, model, task, way, float(scores.mean()), facts, part_of=whole)


def _of_experiment(path: Path, metric: str) -> Iterator[BoardCell]:
    labels = [run["label"] for run in listed_runs(path) if not run["error"]]
    for label, run in zip(labels, runs_in(path), strict=True):
        yield from (replace(cell, model=label) for cell in _of_run(run, metric))


def _of_run(path: Path, metric: str) -> Iterator[BoardCell]:
    result = folder.read_result(path)
    if not (setup := result.details.get("setup")):
        raise UsageError(f"{path} was written by '{result.command}', and has no model's score.")
    if any(finding.code == "incomplete" for finding in result.findings):
        raise UsageError(f"{path} is incomplete. Repeat its command to finish it.")
    for estimate in result.estimates:
        extra = estimate.by.keys() - {"model", "task", "readout"}
        if (
            estimate.name == metric
            and estimate.value is not None
            and extra <= {"subject"}
            and "readout" in estimate.by
        ):
            model, task, readout = (estimate.by[label] for label in ("model", "task", "readout"))
            facts = setup.get("shots_by_task", {}).get(task), setup["chat"], estimate.n
            name, whole = (estimate.by["subject"], task) if extra else (task, None)
            yield BoardCell(
                path, model, name, readout, estimate.value, facts, metric in _LOWER, whole
            )
    scored = {estimate.by.get("task") for estimate in result.estimates if estimate.name == metric}
    for task in (task for task in setup["tasks"] if task not in scored):
        yield BoardCell(path, setup["model"], task, "", math.nan, ())


def _cells(path: Path, metric: str, settings: Settings) -> Iterator[BoardCell]:
    if listed_runs(path):
        yield from _of_experiment(path, metric)
        return
    if path.is_file() and not (path.suffix == ".json" and _lm_eval(path)):
        yield from _of_items(path, metric, settings)
        return
    runs = [
        p.parent
        for p in (path / folder.MANIFEST, *sorted(path.glob(f"*/{folder.MANIFEST}")))
        if p.is_file()
    ]
    if runs[:1] == [path]:
        yield from _of_run(path, metric)
        return
    for run in runs:
        if listed_runs(run):
            yield from _of_experiment(run, metric)
        elif "setup" in folder.read_result(run).details:
            yield from _of_run(run, metric)
    if path.is_dir() and not samples_in(path) and logs_in(path):
        yield from _of_items(path, metric, settings)
    for file in sorted(path.rglob("results*.json")) if path.is_dir() else [path]:
        try:
            yield from _of_lm_eval(file, metric)
        except (AttributeError, TypeError) as error:
            raise UsageError(f"{file} is not as lm-eval writes its results ({error}).") from error


def read_results(
    paths: Sequence[Path], readout: str | None, metric: str, settings: Settings
) -> Board:
    """A lone benchmark, such as MMLU, is ranked by its subjects."""
    cells = []
    for path in paths:
        of_path = list(_cells(path, metric, settings))
        if all(math.isnan(cell.score) for cell in of_path):
            raise UsageError(f"{path} holds no run or lm-eval results with the metric {metric}.")
        cells += of_path
    wholes = {cell.task for cell in cells if not cell.part_of}
    by_parts = len(wholes) < 2 and any(cell.part_of for cell in cells)
    cells = [cell for cell in cells if bool(cell.part_of) == by_parts]
    if readout and readout not in PREFERRED_READOUTS:
        raise unknown("readout", readout, PREFERRED_READOUTS)
    cells = [
        cell
        for cell in cells
        if not readout or cell.way == readout or cell.way not in PREFERRED_READOUTS
    ]
    uses = Counter((cell.task, cell.way) for cell in cells)
    chosen: dict[tuple[Path, str, str], BoardCell] = {}
    for cell in cells:
        rival = chosen.setdefault(place := (cell.source, cell.model, cell.task), cell)
        chosen[place] = min(
            rival,
            cell,
            key=lambda c: (-uses[c.task, c.way], (*PREFERRED_READOUTS, c.way).index(c.way)),
        )
    cells = list(chosen.values())
    repeats = Counter((cell.model, cell.task) for cell in cells)
    if repeated := [pair for pair, count in repeats.items() if count > 1]:
        model, task = repeated[0]
        sources = [str(cell.source) for cell in cells if (cell.model, cell.task) == (model, task)]
        raise UsageError(f"{model} has several scores on {task}, in {some(sources)}. Name one.")
    board = from_cells("runs", ((cell.model, cell.task, cell.score) for cell in cells))
    ways = [
        f"{way} ({count})"
        for way, count in Counter(w for _, w in {(c.task, c.way) for c in cells} if w).most_common()
    ]
    metrics = Finding(
        "metrics", "pass", {}, f"The scores, with how many tasks have each: {some(ways)}."
    )
    board = replace(board, lower=frozenset(c.task for c in cells if c.lower), notes=[metrics])
    setups = Counter(
        task for task, *_ in {(cell.task, cell.way, cell.setup) for cell in cells if cell.way}
    )
    if unlike := sorted(task for task, count in setups.items() if count > 1):
        message = f"The runs differ in their readout, shots, chat mode or items on {some(unlike)}."
        return board.noted("setup-differs", f"{message} Part of the ranking is the set-up's.")
    return board
