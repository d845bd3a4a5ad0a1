"""Keys that a reviewer has corrected, and the scores with and without them."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from measurand.analysis.estimates import PerItem, estimate, rate, split
from measurand.analysis.translations import as_problems
from measurand.answers.comparing import same_answer
from measurand.answers.math_comparing import match_math
from measurand.answers.number import read_number
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, some
from measurand.core.records import BASELINE, KEYED, Analysis, Finding, Item, Status
from measurand.files.frames import ROW, read_frame
from measurand.files.sources import Source
from measurand.prompts.labels import LETTERS
from measurand.runs.grading import OWN_GRADER

# By task and item: the right options' texts, or the right answers. None of them drops the item.
Corrections = dict[tuple[str, str], tuple[str, ...]]
ITEM, CORRECTION, DROP = ("item", "id"), ("correction", "answer"), "drop"

log = logging.getLogger(__name__)


def items_of(table: pl.DataFrame) -> Iterator[tuple[str, Item]]:
    rows = table.filter(variant=BASELINE).unique(["task", "item"], maintain_order=True)
    for row in rows.select("task", "item", "question", "options", "kind").iter_rows(named=True):
        item = Item(row["item"], row["question"], tuple(row["options"]), kind=row["kind"])
        yield row["task"], item


def read_corrections(
    path: Source, items: Iterable[tuple[str, Item]], *, strict: bool
) -> Corrections:
    """Without `strict`, `items` may be a sample, so only some of the file's need be among them."""
    frame = read_frame(path, (*ITEM, *CORRECTION, "task"))
    ids, column, named = frame.need(*ITEM), frame.need(*CORRECTION), frame.find("task")
    known: dict[str, list[tuple[str, Item]]] = {}
    for task, item in items:
        known.setdefault(item.id, []).append((task, item))
    corrections, rows = Corrections(), frame.cells.filter(pl.col(column) != "")
    absent, question = list[str](), frame.find("question")
    for row in rows.iter_rows(named=True):
        wanted = row[named] if named else ""
        matches = [match for match in known.get(row[ids], []) if wanted in ("", match[0])]
        if len(matches) > 1:
            problem = f"several tasks have an item {row[ids]!r}. Add a column 'task'."
            raise frame.header.error(row[ROW], problem)
        if strict and not matches:
            raise frame.header.error(row[ROW], f"{wanted or 'the task'} has no item {row[ids]!r}.")
        absent += [] if matches else [row[ids]]
        for task, item in matches:
            # Items with no ids go by their place, which an edit of their file moves.
            if question and _differ(row[question], item.question):
                raise frame.header.error(
                    row[ROW],
                    f"it corrects {row[question][:60]!r}, but item {item.id!r} is now "
                    f"{item.question[:60]!r}. Mend the {ids}, or blank the {question} if it was "
                    "only reworded.",
                )
            try:
                keys = _keys(item, row[column])
            except ValueError as error:
                raise frame.header.error(
                    row[ROW], f"{column} is {row[column][:60]!r}, {error}."
                ) from None
            if corrections.setdefault((task, item.id), keys) != keys:
                raise frame.header.error(
                    row[ROW], f"item {item.id!r} already has another correction."
                )
    if not corrections:
        what = (
            "none of its items is in this run" if rows.height else f"its column {column!r} is empty"
        )
        raise UsageError(f"{path} corrects nothing: {what}.")
    if absent:
        log.warning("%s corrects items that this run lacks: %s.", path, some(absent))
    return corrections


def _differ(*questions: str) -> bool:
    """By their letters and digits, without the control codes that a CSV file spells out."""
    first, second = (re.sub(r"\\x[\da-f]{2}|\\u20[26].|[\W_]", "", q.casefold()) for q in questions)
    return bool(first and second) and first != second


def _keys(item: Item, text: str) -> tuple[str, ...]:
    options = [option.strip().casefold() for option in item.options]
    if text.casefold() == DROP and DROP not in options:
        return ()
    if item.kind not in KEYED:
        raise ValueError(f"and an item of the kind {item.kind} can only be dropped")
    whole = item.kind == "math" or text.casefold() in options
    parts = [text] if whole else [part.strip() for part in text.split("|")]
    if item.kind == "number":
        parts = [read_number(part).value or "" for part in parts]
        if not all(parts):
            raise ValueError("and must be a number")
    return tuple(_option(item, part) for part in parts) if options else tuple(parts)


def _option(item: Item, text: str) -> str:
    lettered = dict(zip(LETTERS, item.options, strict=False))
    meant = {option for option in item.options if option.strip() == text}
    meant = meant or {o for o in item.options if o.strip().casefold() == text.casefold()}
    meant |= {o for x, o in lettered.items() if text.upper() == x or text == f"{x}. {o.strip()}"}
    if len(meant) > 1:
        raise ValueError("which could be either of two options. Give both, as in B. one")
    if not meant:
        raise ValueError(
            f"and must be a letter from A to {max(lettered)}, an option's text, or {DROP}"
        )
    return meant.pop()


def corrections_table(corrections: Corrections) -> pl.DataFrame:
    """As a run folder keeps them."""
    rows = [(task, item, list(keys)) for (task, item), keys in corrections.items()]
    return pl.DataFrame(rows, {"task": str, "item": str, "keys": pl.List(str)}, orient="row")


def with_corrections(analysis: Analysis, table: pl.DataFrame, stored: pl.DataFrame) -> Analysis:
    corrections = {(task, item): tuple(keys) for task, item, keys in stored.iter_rows()}
    rows, scores = table.filter(pl.col("score").is_not_null(), variant=BASELINE), []
    for row in rows.select(
        "task", "item", "score", "status", "answer", "parsed", "options", "kind", "rule"
    ).iter_rows(named=True):
        keys = corrections.get((row["task"], row["item"]))
        if keys is None or (keys and row["rule"] == OWN_GRADER):
            scores.append(row["score"])
        elif not keys:
            scores.append(None)
        elif row["status"] != Status.ANSWERED or row["parsed"] is None:
            scores.append(0.0)
        elif row["options"]:
            scores.append(float(row["options"][row["answer"]] in keys))
        elif row["kind"] == "math":
            right = match_math(row["parsed"], keys).right
            scores.append(None if right is None else float(right))
        else:
            scores.append(float(any(same_answer(row["kind"], row["parsed"], key) for key in keys)))
    rows, estimates = rows.with_columns(corrected=pl.Series(scores, dtype=pl.Float64)), []
    for by, part in split(as_problems(rows), "model", "task", "readout"):
        gains = PerItem.of(part, pl.col("corrected") - pl.col("score"))
        estimates += [
            rate("accuracy_corrected", by, part, pl.col("corrected")),
            estimate("correction_gain", by, gains.change()),
        ]
    used = [
        corrections[at] for at in rows.select("task", "item").unique().rows() if at in corrections
    ]
    message = (
        f"accuracy_corrected has new keys for {counted(sum(map(bool, used)), 'item')}, and drops "
        f"{used.count(()):,}. Every other estimate keeps the published keys."
    )
    graded = rows.filter(rule=OWN_GRADER).height
    if graded:
        message += " Scores by a task's own grader or a judge can be dropped, but not redone."
    finding = Finding("corrections", "warn" if graded else "pass", {}, message)
    return replace(
        analysis,
        estimates=(*analysis.estimates, *estimates),
        findings=(*analysis.findings, finding),
    )
