"""The items behind a verdict: those that failed, with why, and those that have no score."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import polars as pl

from measurand.analysis.benchmark import GRADED, NON_ANSWERS
from measurand.analysis.doubt import ENDS
from measurand.analysis.pass_rates import NOT_MADE
from measurand.analysis.pass_rates import _faults as faults_of
from measurand.core.cases import CaseItem, Outcome
from measurand.core.phrases import counted, shortened
from measurand.core.records import BASELINE, Estimate, Result, Status
from measurand.core.requirements import Requirement
from measurand.runs.checking import key_reason
from measurand.runs.observations import SCORES

LONGEST_REASON = 300
# `score` calls it "missing" where a file lacks responses.
_INCOMPLETE = ("incomplete", "missing", "unfinished", NOT_MADE)
# The estimates that a wrong item lowers.
_OF_SCORES = (
    *(column.replace("score", "accuracy") for column in SCORES),
    *ENDS,
    *("pass_at_k", "pass_hat_k", "majority_accuracy", "mean_rating"),
    *("prompt_strict", "prompt_loose", "instruction_strict", "instruction_loose"),
)
Row = Mapping[str, Any]
# Whether a row passed, if that is known, and if not, why.
Fate = tuple[bool | None, str]


class Evidence(NamedTuple):
    """`left_out` counts the items with a response that the estimate should count, and cannot."""

    items: list[CaseItem]
    left_out: int


def why_incomplete(result: Result) -> str:
    if finding := next((x for x in result.findings if x.code in _INCOMPLETE), None):
        return finding.message
    rows = _scored_rows(result)
    if rows is not None and (failed := rows.filter(status=Status.FAILED).height):
        return f"{counted(failed, 'prompt')} got no reply."
    return ""


def _scored_rows(result: Result) -> pl.DataFrame | None:
    """Those of a run that scores tasks, with its model under its label."""
    if result.record is None or "counts" not in result.details:
        return None
    rows = result.record.observations.filter(variant=BASELINE)
    label = result.record.manifest.get("label")
    return rows.with_columns(model=pl.lit(label)) if label else rows


def evidence_for(requirement: Requirement, estimate: Estimate, result: Result) -> Evidence:
    """Items are named only where they are what keeps the estimate from its bound."""
    rows, by = _scored_rows(result), estimate.by
    if rows is None or "task" not in by or by.get("factor", BASELINE) != BASELINE:
        return Evidence([], 0)
    rows = rows.filter(**{x: by[x] for x in ("model", "task", "readout") if x in by})
    failing, unknown = dict[str, str](), dict[str, str]()
    for row in _rows_in(rows, by):
        if row["status"] == Status.FAILED:
            failing[row["item"]] = _no_reply(row)
        elif fate := _fate(row, requirement, by):
            passed, reason = fate
            if passed is None:
                unknown.setdefault(row["item"], reason)
            elif not passed:
                failing.setdefault(row["item"], reason)
    reasons = unknown | {item: x for item, x in failing.items() if item not in unknown}
    items = [_item(item, reason, by) for item, reason in reasons.items()]
    return Evidence(items, len(unknown))


def item_outcomes(result: Result) -> Iterator[tuple[CaseItem, Outcome]]:
    """Each graded item once, by the readout that a requirement takes by default."""
    rows = _scored_rows(result)
    for _, part in () if rows is None else rows.group_by("model", "task", maintain_order=True):
        readout = "text" if "text" in part["readout"] else part["readout"][0]
        fates: dict[str, tuple[Outcome, str]] = {}
        for row in _rows_in(part, {}):
            so_far, _ = fates.get(row["item"], ("passed", ""))
            if row["status"] == Status.FAILED:
                fates[row["item"]] = "error", _no_reply(row)
            elif row["readout"] == readout and row["is_graded"] and so_far == "passed":
                passed, reason = _of_score(row, "score")
                outcome: Outcome = "error" if passed is None else "passed" if passed else "failed"
                fates[row["item"]] = outcome, reason
        by = part.row(0, named=True)
        yield from ((_item(item, reason, by), outcome) for item, (outcome, reason) in fates.items())


def _rows_in(rows: pl.DataFrame, by: Mapping[str, str]) -> Iterator[Row]:
    """A group that has the name of one of our labels goes by group_NAME."""
    wanted = ("model", "task", "item", "readout", "status", "error", "groups", "checks", "turns")
    stated = ("parsed", "response", "options", "answers", "answer", "target", *SCORES)
    own = {"model", "task", "readout", *(("check", "turn") if rows["checks"].count() else ())}
    groups = {written: json.loads(written) for written in rows["groups"].unique()}
    names = {name for labels in groups.values() for name in labels}
    values = {x: by.get(f"group_{x}", None if x in own else by.get(x)) for x in names}
    required = {name: value for name, value in values.items() if value is not None}.items()
    kept = [written for written, labels in groups.items() if required <= labels.items()]
    inside = rows.filter(pl.col("groups").is_in(kept))
    return inside.select(*wanted, *stated, is_graded=GRADED.fill_null(False)).iter_rows(named=True)


def _fate(row: Row, requirement: Requirement, by: Mapping[str, str]) -> Fate | None:
    name = requirement.name
    if name in NON_ANSWERS:
        is_counted = row["status"] == NON_ANSWERS[name]
        return is_counted == requirement.is_floor, f"{row['status']}: {row['response'] or ''}"
    if name == "check_pass_rate" and "check" in by:
        fate = _of_check(row, by["check"])
    elif name == "turn_pass_rate" and "turn" in by:
        fate = _of_turn(row, int(by["turn"]))
    elif name in _OF_SCORES and row["is_graded"]:
        column = name.replace("accuracy", "score")
        fate = _of_score(row, column if row.get(column) is not None else "score")
    else:
        return None
    return fate if requirement.is_floor or fate[0] is None else None


def _results(row: Row) -> list[Row]:
    results: list[Row] = json.loads(row["checks"] or "[]")
    return results


def _of_check(row: Row, check: str) -> Fate:
    results = [x for x in _results(row) if x["name"] == check]
    for passed in (False, None):
        if first := next((x for x in results if x["passed"] is passed), None):
            return passed, _fault(row, first["turn"], check, first["reason"])
    return True, ""


def _of_turn(row: Row, number: int) -> Fate:
    turns = json.loads(row["turns"]) if row["turns"] else [row]
    score = turns[number - 1]["score"] if number <= len(turns) else 1
    if score is None:
        unmade = _unmade(row, number)
        return (None, unmade) if unmade else (True, "")
    return (True, "") if score == 1 else (False, _faults(row, number) or _wrong(row, score))


def _of_score(row: Row, column: str) -> Fate:
    if (score := row[column]) is None:
        return None, _unmade(row) or "the answer could not be graded"
    return (True, "") if score == 1 else (False, _faults(row) or _wrong(row, score))


def _unmade(row: Row, turn: int | None = None) -> str:
    unmade = (x for x in _results(row) if x["passed"] is None and turn in (None, x["turn"]))
    return "; ".join(_fault(row, x["turn"], x["name"], x["reason"]) for x in unmade)


def _faults(row: Row, turn: int | None = None) -> str:
    return "; ".join(_fault(row, *x) for x in sorted(faults_of(row)) if turn in (None, x[0]))


def _fault(row: Row, turn: int, check: str, reason: str) -> str:
    return f"turn {turn}, {check}: {reason}" if row["turns"] else f"{check}: {reason}"


def _wrong(row: Row, score: float) -> str:
    stated = row["parsed"] if row["answer"] is None else row["options"][row["answer"]]
    right = next(iter(row["answers"]), None)
    right = right if row["target"] is None else row["options"][row["target"]]
    reason = key_reason(stated, right, score)
    return reason if row["status"] == Status.ANSWERED else f"{row['status']}: {reason}"


def _no_reply(row: Row) -> str:
    return f"no reply: {row['error']}"


def _item(item: str, reason: str, by: Row) -> CaseItem:
    line = shortened(" ".join(reason.split()), LONGEST_REASON)
    return CaseItem(item, line, by["task"], by.get("model", ""))
