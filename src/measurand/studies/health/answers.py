"""Several runs' answers, lined up with a task's items and scored by the task's keys."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.choices import renormalised
from measurand.analysis.matching import match_items
from measurand.analysis.pairing import ROTATIONS
from measurand.analysis.sides import PREFERRED_READOUTS, Side
from measurand.answers.comparing import same_answer
from measurand.core.errors import UsageError
from measurand.core.records import BASELINE, KEYED, Item, Status
from measurand.stats.debiasing import Floats
from measurand.tasks.task import Task

_SCHEMA: dict[str, Any] = {
    "run": pl.String,
    "item": pl.String,
    "score": pl.Float64,
    "rekeyed": pl.Boolean,
    "answers": pl.List(pl.String),
    "votes": pl.List(pl.Float64),
}


@dataclass(frozen=True)
class RunAnswers:
    """`scores` follow the items, with NaN for none. `votes[item]` share 1 among the answers.

    `rekeyed` counts the items whose key has changed since the run, which are scored by the new one.
    """

    name: str
    scores: Floats
    votes: dict[str, dict[str, float]]
    rekeyed: int


def answers_of(name: str, table: pl.DataFrame, items: Sequence[Item]) -> RunAnswers:
    """One run's, from the table that `line_up` gave."""
    rows = table.filter(run=name)
    scores = dict(rows["item", "score"].iter_rows())
    votes = {
        item: dict(zip(answers, shares, strict=True))
        for item, answers, shares in rows["item", "answers", "votes"].iter_rows()
    }
    in_order = np.array([scores.get(item.id) for item in items], float)
    return RunAnswers(name, in_order, votes, int(rows["rekeyed"].sum()))


def line_up(task: Task, items: pl.DataFrame, sides: Sequence[Side]) -> pl.DataFrame:
    """A row for each run and item, by one readout of each run. An audit's orders are averaged."""
    items = items.with_columns(task=pl.lit(task.name), variant=pl.lit(BASELINE))
    lined_up = []
    for side in sides:
        table = side.table.filter(pl.col("score").is_not_null(), ROTATIONS)
        readouts = [r for r in PREFERRED_READOUTS if r in table["readout"]]
        shared = [r for r in readouts if all(r in other.table["readout"] for other in sides)]
        table = table.filter(readout=(shared or readouts or [""])[0])
        matched, *_ = match_items(items, table)
        if not matched.height:
            raise UsageError(f"{side.source} has no scored item of {task.name}.")
        ids = matched.select(task="task_b", item="item_b", task_item="item")
        rows = table.drop("prompt", "messages", "response").join(
            ids, on=["task", "item"], maintain_order="left"
        )
        lined_up += [(side.name, *row) for row in _averaged(rows, task.items)]
    return pl.DataFrame(lined_up, _SCHEMA, orient="row")


def _averaged(rows: pl.DataFrame, items: Sequence[Item]) -> Iterator[tuple[object, ...]]:
    by_item: dict[str, list[dict[str, Any]]] = {}
    for row in rows.iter_rows(named=True):
        by_item.setdefault(row["task_item"], []).append(row)
    for item in (item for item in items if item.id in by_item):
        scores, votes, rekeyed = [], Counter[str](), False
        for row in by_item[item.id]:
            vote, is_right = _read(row, item)
            votes.update(vote)
            if is_right is None:
                scores.append(row["score"])
            else:
                scores.append(float(is_right and row["status"] == Status.ANSWERED))
                rekeyed = True
        shares = [vote / len(scores) for vote in votes.values()]
        yield item.id, sum(scores) / len(scores), rekeyed, list(votes), shares


def _read(row: Mapping[str, Any], item: Item) -> tuple[dict[str, float], bool | None]:
    """The row's vote, and whether it is right, if the item's key is not the one that it had."""
    answer, written = row["answer"], row["parsed"]
    if not item.options:
        vote = {written: 1.0} if written else {}
        if item.kind in KEYED and item.answers and set(row["answers"]) != set(item.answers):
            return vote, any(same_answer(item.kind, x, key) for x in vote for key in item.answers)
        return vote, None
    if len(row["options"]) != len(item.options):
        return {}, None
    # lm-eval's options may be bare labels, which stand in the task's order.
    names = row["options"] if set(row["options"]) == set(item.options) else item.options
    vote = {}
    if answer is not None:
        is_first_token = row["readout"] == "first-token"
        weights = renormalised(row["logprobs"]) if is_first_token else np.eye(len(names))[answer]
        vote = dict(zip(names, weights.tolist(), strict=True))
    if None not in (item.target, row["target"]) and names[row["target"]] != item.right_answer:
        return vote, answer is not None and names[answer] == item.right_answer
    return vote, None
