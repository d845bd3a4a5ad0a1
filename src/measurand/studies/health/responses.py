"""Several runs' answers, lined up with a task's items."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from measurand.errors import UsageError
from measurand.records import BASELINE, Item
from measurand.stats.debiasing import Floats
from measurand.studies.compare.matching import match_items
from measurand.studies.compare.setups import Side
from measurand.studies.pairing import ROTATIONS
from measurand.studies.rank.results import READOUTS


@dataclass(frozen=True)
class Responses:
    """`scores` follow the items, with NaN for none.

    `votes[item]` share 1 among the answers given.
    """

    name: str
    scores: Floats
    votes: dict[int, Counter[str]]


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
    ours, places = _as_table(task, items), {item.id: n for n, item in enumerate(items)}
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
        rows = table.join(pairs, on=["task", "item"]).select(
            "ours", "score", "answer", "parsed", "options", "logprobs", "readout"
        )
        totals, counts, votes = (
            np.zeros(len(items)),
            np.zeros(len(items)),
            dict[int, Counter[str]](),
        )
        for id_, score, answer, parsed, options, logprobs, readout in rows.iter_rows():
            item, own = items[at := places[id_]], votes.setdefault(at, Counter())
            totals[at], counts[at] = totals[at] + score, counts[at] + 1
            if not item.options:
                own.update([parsed] if parsed else [])
            elif answer is not None and len(options) == len(item.options):
                # lm-eval's options may be bare labels, which stand in the task's order.
                names = options if set(options) == set(item.options) else item.options
                if readout == "first-token":
                    weights = np.nan_to_num(np.exp(np.array(logprobs, float) - logprobs[answer]))
                    for name, weight in zip(names, weights / weights.sum(), strict=True):
                        own[name] += weight
                else:
                    own[names[answer]] += 1
        shares = {
            at: Counter({k: v / counts[at] for k, v in own.items()}) for at, own in votes.items()
        }
        found.append(
            Responses(side.name, np.where(counts, totals / np.maximum(counts, 1), np.nan), shares)
        )
    return found
