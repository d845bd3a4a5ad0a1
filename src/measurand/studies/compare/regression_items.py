"""The items that got worse: where each now goes wrong, and what both runs said there."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from measurand.core.phrases import shortened
from measurand.core.records import Status
from measurand.runs.checking import CUT_OFF
from measurand.studies.compare.regression_pairs import CHANGE, IS_WORSE, Pair

LONGEST_RESPONSE = 120
_SHOWN = ("task", "item", "readout", "trial", "score", "status")
_SAID = ("response", "parsed", "checks", "turns")
Row = Mapping[str, Any]


def worse_items(pair: Pair) -> Iterator[dict[str, Any]]:
    """Each once, with the largest drops first. One that failed before may fail a further check."""
    worse = pl.concat(
        rows.filter(IS_WORSE)
        .sort(~pl.col("is_main"), CHANGE, maintain_order=True)
        .select("task", "item", "readout", "task_b", "item_b", "readout_b")
        for rows in (pair.scores, pair.checks)
    ).unique(["task", "item"], keep="first", maintain_order=True)
    worse = worse.join(pair.scores, on=worse.columns, maintain_order="left")
    ours, theirs = (
        {
            (row["task"], row["item"], row["readout"], row["trial"]): row
            for row in side.table.join(worse, left_on="item", right_on=item, how="semi")
            .select(*_SHOWN, *_SAID)
            .iter_rows(named=True)
        }
        for side, item in ((pair.baseline, "item"), (pair.new, "item_b"))
    )
    for row in worse.iter_rows(named=True):
        old, new = (
            [
                rows[row[f"task{b}"], row[f"item{b}"], row[f"readout{b}"], trial]
                for trial in row[f"trials{b}"][: row["samples"]]
            ]
            for rows, b in ((ours, ""), (theirs, "_b"))
        )
        best, worst = max(old, key=_merit), min(new, key=_merit)
        turn, check, reason = _first_new_fault(best, worst)
        yield {
            **{name: row[name] for name in ("task", "item", "readout")},
            "score_before": row["score"],
            "score_now": row["score_b"],
            "turn": turn,
            "check": check,
            "reason": reason,
            "before": _said(best, turn),
            "now": _said(worst, turn),
        }


def _merit(row: Row) -> tuple[float, int]:
    return row["score"], -len(_faults(row))


def _faults(row: Row) -> dict[tuple[int, str], str]:
    return {
        (result["turn"], result["name"]): result["reason"]
        for result in json.loads(row["checks"] or "[]")
        if result["passed"] is False or result["cause"] == CUT_OFF
    }


def _first_new_fault(old: Row, new: Row) -> tuple[int | None, str | None, str]:
    """Its turn, its check and the reason, as far as the item has those."""
    known = _faults(old)
    faults: list[tuple[int, str | None, str]] = [
        (*where, reason) for where, reason in _faults(new).items() if where not in known
    ]
    turns = zip(*(json.loads(row["turns"] or "[]") for row in (old, new)), strict=False)
    for number, (before, now) in enumerate(turns, start=1):
        if None not in (before["score"], now["score"]) and now["score"] < before["score"]:
            faults.append((number, None, _obstacle(now)))
    if not faults:
        return None, None, _obstacle(new)
    turn, check, reason = min(faults, key=lambda fault: fault[0])
    return turn if new["turns"] else None, check, reason


def _obstacle(row: Row) -> str:
    return "" if row["status"] in (Status.ANSWERED, None) else row["status"].replace("_", " ")


def _said(row: Row, turn: int | None) -> str | None:
    turns = json.loads(row["turns"] or "[]")
    reply = turns[turn - 1] if turn and turn <= len(turns) else row
    if (text := reply["response"]) is None:
        return reply["parsed"] and shortened(reply["parsed"], LONGEST_RESPONSE)
    text = " ".join(text.split())
    # A long response's answer is usually past the part that is shown.
    if len(text) > LONGEST_RESPONSE and reply["parsed"] and reply["parsed"] != reply["response"]:
        return f"{shortened(text, LONGEST_RESPONSE)} (read as {shortened(reply['parsed'], 30)})"
    return shortened(text, LONGEST_RESPONSE)
