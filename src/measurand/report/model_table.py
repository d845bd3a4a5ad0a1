"""The table of models by tasks in words: who leads, the cells as text, and the caption.

Everything here is made from the table's JSON form, as `details["table"]` holds it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from measurand.analysis.model_table import MEAN
from measurand.analysis.table_cells import BITS, MEAN_RATING
from measurand.core.phrases import counted, listed, shortened, some
from measurand.core.records import Level
from measurand.report.view import Answer, Score, Standings

Json = Mapping[str, Any]
# Each kind of mark, with its letter and its meaning.
MARKS = {
    "failed": ("f", "failed requests, which are left out"),
    "cut_off": ("c", "cut-off answers"),
    "unreadable": ("u", "unreadable answers"),
    "refused": ("r", "refusals"),
    "unchecked": ("k", "checks that could not be made"),
    "other_items": ("i", "other items than the rest of its column"),
    "other_setup": ("s", "another set-up than the rest of its column"),
}
# The metrics that are no shares: their decimals, and their names in a sentence.
_UNITS = {BITS: (3, "bits per byte, lower is better"), MEAN_RATING: (2, "mean rating of 10")}
MOST_HEADLINES, MOST_NAMED = 4, 4


def table_answer(table: Json) -> Answer:
    """Who leads and who is tied: on the mean, and on each task while those are few."""
    columns = [column for column in table["columns"] if column["leader"] is not None]
    rows = {row["model"]: row for row in table["rows"]}
    lines, by_task = list[str](), list[str]()
    if (mean := table["mean"]) and mean["leader"] is not None:
        cells = {model: row["mean"] for model, row in rows.items() if row["mean"]}
        subject = f"the mean of {counted(len(mean['tasks']), 'task')}"
        lines.append(_lead_text(subject, mean, cells, "accuracy"))
    for column in columns:
        task = column["task"]
        cells = {model: row["cells"][task] for model, row in rows.items() if task in row["cells"]}
        by_task.append(_lead_text(task, column, cells, column["metric"]))
    points = []
    if lines and len(by_task) + len(rows) <= 3 * MOST_HEADLINES:
        points += by_task
    elif not lines:
        lines = by_task[:MOST_HEADLINES]
        if more := by_task[MOST_HEADLINES:]:
            points.append(f"The table marks the leaders of {counted(len(more), 'more task')}.")
    if failed := [model for model, row in rows.items() if row["error"] and not _has_score(row)]:
        points.append(f"No score for {some(failed, MOST_NAMED)}, which failed.")
    if not lines:
        return Answer("undetermined", ["No two models have scores on the same task."], {"": points})
    deciding = [mean] if mean and mean["leader"] is not None else columns
    level: Level = "undetermined" if any(column["tied"] for column in deciding) else "pass"
    return Answer("warn" if failed else level, lines, {"": points})


def _has_score(row: Json) -> bool:
    return any(cell["value"] is not None for cell in row["cells"].values())


def _lead_text(subject: str, column: Json, cells: Mapping[str, Json], metric: str) -> str:
    leader, tied = column["leader"], column["tied"]
    cell = cells[leader]
    score = _number(cell["value"], metric) + (
        f" ({_UNITS[metric][1]})" if metric in _UNITS else "%"
    )
    rivals = [model for model, other in cells.items() if other["standing"] and model != leader]
    if not tied:
        behind = rivals[0] if len(rivals) == 1 else f"the other {len(rivals):,}"
        text = f"On {subject}, {leader} leads with {score}, clearly ahead of {behind}."
    elif len(tied) == len(rivals):
        names = f"{leader} and {tied[0]}" if len(tied) == 1 else f"all {len(tied) + 1:,} models"
        text = f"On {subject}, {names} are tied within chance. {leader} has {score}."
    else:
        text = f"On {subject}, {leader} leads with {score}. Tied with it: {some(tied, MOST_NAMED)}."
    unlike = {"other_items": "items", "other_setup": "set-up"}
    if differing := [
        x for kind, x in unlike.items() if any(kind in c["marks"] for c in cells.values())
    ]:
        text += f" The runs differ in {listed(differing)}."
    if "failed" in cell["marks"]:
        text += f" Some of {leader}'s requests failed."
    return text


def table_block(table: Json) -> Standings:
    """The best model first, unless the rows are checkpoints. The mean is the last column."""
    columns, rows, notes = table["columns"], {}, []
    for row in _in_order(table):
        scores = [_score(row["cells"].get(x["task"]), x["metric"]) for x in columns]
        labels = ({"model": row["model"], "task": x["task"]} for x in columns)
        scores = [replace(score, by=by) for score, by in zip(scores, labels, strict=True)]
        if table["mean"]:
            scores.append(_score(row["mean"], "accuracy"))
        if row["error"] and not row["cells"]:
            scores = [Score("failed")] * len(scores)
        rows[row["model"]] = scores
        if row["error"]:
            notes.append(f"{row['model']} failed: {shortened(row['error'], 200).rstrip('.')}.")
    notes += [
        f"{row['model']} on {task}: {'; '.join(cell['marks'].values())}."
        for row in _in_order(table)
        for task, cell in row["cells"].items()
        if cell["marks"] and cell["value"] is not None
    ]
    headings = [x["task"] + (" (lower is better)" if x["lower_is_better"] else "") for x in columns]
    return Standings(
        "Scores by model and task",
        [*headings, *([MEAN] if table["mean"] else [])],
        rows,
        table_caption(table),
        notes,
        has_mean=bool(table["mean"]),
    )


def _in_order(table: Json) -> list[Json]:
    rows: list[Json] = table["rows"]
    if any(row["step"] is not None for row in rows):
        return rows

    def places(row: Json) -> list[tuple[bool, float]]:
        cells = [(row["mean"], False)]
        cells += [(row["cells"].get(x["task"]), x["lower_is_better"]) for x in table["columns"]]
        values = [(cell["value"] if cell else None, lower) for cell, lower in cells]
        return [(x is None, (x or 0) * (1 if lower else -1)) for x, lower in values]

    return sorted(rows, key=places)


def _number(value: float, metric: str) -> str:
    return f"{value:.{_UNITS[metric][0]}f}" if metric in _UNITS else f"{100 * value:.1f}"


def _score(cell: Json | None, metric: str) -> Score:
    if cell is None:
        return Score("")
    if (value := cell["value"]) is None:
        return Score("failed")
    interval = margin = ""
    if cell["low"] is not None and cell["high"] is not None:
        interval = f"[{_number(cell['low'], metric)}, {_number(cell['high'], metric)}]"
        margin = _number(max(value - cell["low"], cell["high"] - value), metric)
    marks = "".join(letter for kind, (letter, _) in MARKS.items() if kind in cell["marks"])
    return Score(_number(value, metric), interval, cell["standing"], marks, margin)


def table_caption(table: Json) -> list[str]:
    """Sentences that state the metrics, n, readouts, shots, weighting and marks.

    How the leader and the tied are shown is left to whatever sets the table.
    """
    return [
        *_column_texts(table["columns"]),
        *_mean_texts(table),
        *_mark_texts(table),
        *_left_out_texts(table["left_out"]),
    ]


def _column_texts(columns: Sequence[Json]) -> Iterator[str]:
    metrics: dict[str, list[Json]] = {}
    for column in (column for column in columns if column["n"]):
        metrics.setdefault(column["metric"], []).append(column)
    for metric, own in metrics.items():
        name = _UNITS[metric][1] if metric in _UNITS else f"{metric.replace('_f1', ' F1')} in %"
        setups: dict[str, list[str]] = {}
        for column in own:
            shots = "" if column["shots"] is None else f"{column['shots']}-shot"
            readout = column["readout"] and f"{column['readout']} readout"
            setup = ", ".join(filter(None, [readout, shots]))
            setups.setdefault(setup, []).append(f"{column['task']} (n = {column['n']:,})")
        parts = (", ".join(filter(None, [listed(tasks), setup])) for setup, tasks in setups.items())
        yield f"{name[0].upper()}{name[1:]}, with 95% intervals: {'; '.join(parts)}."


def _mean_texts(table: Json) -> Iterator[str]:
    tasks = [column["task"] for column in table["columns"]]
    if not (mean := table["mean"]):
        if len(tasks) > 1:
            yield "There is no mean: the models do not share two tasks with one metric."
        return
    others = [task for task in tasks if task not in mean["tasks"]]
    text = f"In the mean {mean['weighting']}"
    if others:
        text += f"; it leaves out {listed(others)}"
    if any(_has_score(row) and not row["mean"] for row in table["rows"]):
        text += "; a model that lacks one of its tasks has none"
    yield f"{text}."


def _mark_texts(table: Json) -> Iterator[str]:
    cells = [cell for row in table["rows"] for cell in row["cells"].values()]
    used = {kind for cell in cells if cell["value"] is not None for kind in cell["marks"]}
    if marks := [f"{letter}: {words}" for kind, (letter, words) in MARKS.items() if kind in used]:
        yield f"Marks are {'; '.join(marks)}."


def _left_out_texts(left_out: Sequence[Json]) -> Iterator[str]:
    models: dict[tuple[str, str], list[str]] = {}
    for entry in left_out:
        models.setdefault((entry["task"], entry["reason"]), []).append(entry["model"])
    for (task, reason), names in models.items():
        yield f"Left out: {task} for {some(names, MOST_NAMED)}, since {reason}."
