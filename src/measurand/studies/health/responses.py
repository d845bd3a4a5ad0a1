"""Several runs' answers, lined up with a task's items."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.choices import renormalised
from measurand.analysis.pairing import ROTATIONS
from measurand.answers.grading import same_answer
from measurand.core.errors import UsageError
from measurand.core.records import BASELINE, KEYED, Item, Status
from measurand.stats.debiasing import Floats
from measurand.studies.compare.matching import match_items
from measurand.studies.compare.setups import Side
from measurand.studies.rank.results import READOUTS


@dataclass(frozen=True)
class Responses:
    """`scores` follow the items, with NaN for none. `votes[item]` share 1 among the answers.

    `rekeyed` counts the items whose key has changed since the run, which are scored by the new one.
    """

    name: str
    scores: Floats
    votes: dict[int, Counter[str]]
    rekeyed: int


def _as_table(task: str, items: Sequence[Item]) -> pl.DataFrame:
    rows = [
        (i.id, i.question, i.options, i.target, i.answers, json.dumps(dict(i.fields)))
        for i in items
    ]
    texts = pl.List(pl.String)
    schema: dict[str, Any] = {
        "item": pl.String,
        "question": pl.String,
        "options": texts,
        "target": pl.Int32,
        "answers": texts,
        "fields": pl.String,
    }
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        task=pl.lit(task), variant=pl.lit(BASELINE)
    )


def line_up(task: str, items: Sequence[Item], sides: Sequence[Side]) -> list[Responses]:
    """One readout of each run. An audit's orders are averaged."""
    ours = _as_table(task, items)
    found = []
    for side in sides:
        table = side.table.filter(pl.col("score").is_not_null(), ROTATIONS)
        readouts = [r for r in READOUTS if r in table["readout"]]
        shared = [r for r in readouts if all(r in other.table["readout"] for other in sides)]
        table = table.filter(readout=(shared or readouts or [""])[0])
        matched, *_ = match_items(ours, table)
        if not matched.height:
            raise UsageError(f"{side.source} has no scored item of {task}.")
        pairs = matched.select(task="task_b", item="item_b", ours="item")
        found.append(_responses(side.name, table.join(pairs, on=["task", "item"]), items))
    return found


def _responses(name: str, rows: pl.DataFrame, items: Sequence[Item]) -> Responses:
    places = {item.id: n for n, item in enumerate(items)}
    totals, counts = np.zeros((2, len(items)))
    votes, rekeyed = dict[int, Counter[str]](), set[int]()
    for row in rows.drop("prompt", "messages", "response").iter_rows(named=True):
        item, own = items[at := places[row["ours"]]], votes.setdefault(at, Counter())
        answer, written, right = row["answer"], row["parsed"], None
        if not item.options:
            own.update([written] if written else [])
            if item.kind in KEYED and item.answers and set(row["answers"]) != set(item.answers):
                right = bool(written) and any(
                    same_answer(item.kind, written, k) for k in item.answers
                )
        elif len(row["options"]) == len(item.options):
            # lm-eval's options may be bare labels, which stand in the task's order.
            names = row["options"] if set(row["options"]) == set(item.options) else item.options
            if answer is not None:
                weights = np.eye(len(names))[answer]
                if row["readout"] == "first-token":
                    weights = renormalised(row["logprobs"])
                own.update(dict(zip(names, weights, strict=True)))
            if (
                None not in (item.target, row["target"])
                and names[row["target"]] != item.right_answer
            ):
                right = answer is not None and names[answer] == item.right_answer
        if right is not None:
            rekeyed.add(at)
        totals[at] += row["score"] if right is None else right and row["status"] == Status.ANSWERED
        counts[at] += 1
    shares = {at: Counter({k: v / counts[at] for k, v in own.items()}) for at, own in votes.items()}
    scores = np.where(counts, totals / np.maximum(counts, 1), np.nan)
    return Responses(name, scores, shares, len(rekeyed))
