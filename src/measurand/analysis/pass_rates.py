"""How often does each named check pass, and why does it fail?"""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from measurand.analysis.doubt import AT_LEAST, AT_MOST
from measurand.analysis.estimates import ITS_CLUSTER, By, by_group, per_item, rate, split
from measurand.analysis.obstacles import incomplete
from measurand.core.phrases import counted, listed, some
from measurand.core.records import Estimate, Finding, Status
from measurand.runs.checking import CUT_OFF, JUDGE_FAILED, KEY, key_reason

# The code of the finding, and the labels of the estimates here.
NOT_MADE, LABELS = "checks-not-made", ("check", "turn")
MOST_FAILED_ITEMS = 20

_RESULT = pl.Struct(
    {
        **dict.fromkeys(("name", "type", "reason", "cause"), pl.String),
        "passed": pl.Boolean,
        "turn": pl.Int32,
    }
)
_OF_THE_ROW = (
    *("model", "task", "item", "readout", "repeat", "variant", "trial", "status", "groups"),
    "cluster",
)


def results_table(observations: pl.DataFrame) -> pl.DataFrame:
    """A row for each CheckResult. Its name is `check`, and its `scores` are JSON text."""
    kept = [name for name in _OF_THE_ROW if name in observations]
    rows = [
        (*row, *(result[field.name] for field in _RESULT.fields), json.dumps(result["scores"]))
        for *row, checks in observations.select(*kept, "checks").drop_nulls("checks").iter_rows()
        for result in json.loads(checks)
    ]
    schema = {**observations.select(kept).schema, **_RESULT.to_schema(), "scores": pl.String}
    return pl.DataFrame(rows, schema, orient="row").rename({"name": "check"})


def analyse_pass_rates(rows: pl.DataFrame, by: By, reserved: Collection[str]) -> Iterator[Estimate]:
    """A response passes a name if it passes every check of that name, in all its turns."""
    results = results_table(rows.with_columns(trial=pl.int_range(pl.len())))
    # A failure is known whatever the other results are, and a pass only if they are all known.
    responses = results.group_by("check", "item", "groups", "trial", maintain_order=True).agg(
        ITS_CLUSTER, pl.col("passed").all(ignore_nulls=False)
    )
    for labels, part in split(responses, "check", by=by):
        yield rate("check_pass_rate", labels, part, pl.col("passed"))
    for labels, group in by_group(responses, by, reserved):
        for both, part in split(group, "check", by=labels):
            yield rate("check_pass_rate", both, part, pl.col("passed"))
    if rows["turns"].count():
        turns = _turn_scores(rows.filter(pl.col("status") != Status.FAILED))
        for labels, part in split(turns.drop_nulls("score").sort("turn"), "turn", by=by):
            yield rate("turn_pass_rate", labels, part, pl.col("score"))


def _turn_scores(rows: pl.DataFrame) -> pl.DataFrame:
    scores = [
        (item, cluster, number, turn["score"])
        for item, cluster, score, turns in rows["item", "cluster", "score", "turns"].iter_rows()
        for number, turn in enumerate(json.loads(turns) if turns else [{"score": score}], start=1)
    ]
    schema = {"item": pl.String, "cluster": pl.String, "turn": pl.Int32, "score": pl.Float64}
    return pl.DataFrame(scores, schema, orient="row")


def check_counts(rows: pl.DataFrame, by: By) -> Iterator[dict[str, Any]]:
    """For each name, how its results came out, over all turns and repeats."""
    for (name,), results in results_table(rows).group_by("check", maintain_order=True):
        outcomes, unmet = Counter(results["passed"]), results.filter(pl.col("cause") != "")
        causes = Counter(unmet["cause"])
        cut_off = causes.pop(CUT_OFF, 0)
        yield {
            "by": {**by, "check": name},
            "passed": outcomes[True],
            "failed": outcomes[False],
            "cut_off": cut_off,
            "not_made": outcomes[None] - cut_off,
            "causes": dict(causes.most_common()),
        }


def first_failures(rows: pl.DataFrame, by: By) -> Iterator[dict[str, Any]]:
    """What went wrong in the first failed items, in one sample of each."""
    is_scripted = pl.col("checks").is_not_null() | pl.col("turns").is_not_null()
    failed = rows.filter(is_scripted, pl.col("score") < 1)
    firsts = failed.unique("item", keep="first", maintain_order=True).head(MOST_FAILED_ITEMS)
    for row in firsts.iter_rows(named=True):
        for turn, check, reason in sorted(_faults(row), key=lambda fault: fault[0]):
            about = {"item": row["item"], "turn": turn, "check": check, "reason": reason}
            yield {"by": dict(by), **about}


def _faults(row: Mapping[str, Any]) -> Iterator[tuple[int, str, str]]:
    results = json.loads(row["checks"] or "[]")
    for result in results:
        if result["passed"] is False or result["cause"] == CUT_OFF:
            yield result["turn"], result["name"], result["reason"]
    # A turn with a key and no check has no result.
    checked = {result["turn"] for result in results}
    for number, turn in enumerate(json.loads(row["turns"] or "[]"), start=1):
        if number not in checked and turn["score"] is not None and turn["score"] < 1:
            right = next(iter(turn["answers"]), None)
            yield number, KEY, key_reason(turn["parsed"], right, turn["score"])


def check_findings(rows: pl.DataFrame, by: By) -> Iterator[Finding]:
    results = results_table(rows)
    unknown = results.filter(pl.col("passed").is_null(), pl.col("cause") != CUT_OFF)
    if (unanswered := unknown.filter(cause=JUDGE_FAILED)).height:
        what = f"{counted(unanswered.height, 'check')} went undecided"
        yield incomplete(what, unanswered["reason"][0], by)
    if unknown.height:
        yield Finding(NOT_MADE, "warn", by, _not_made_text(rows, results, unknown))
    is_blank = ~pl.col("response").str.contains(r"\S") & pl.col("tool_calls").is_null()
    blank = rows.filter(
        pl.col("checks").is_not_null(), is_blank, pl.col("status") != Status.REFUSED
    )
    if (passing := blank.filter(score=1)).height:
        items = some([repr(item) for item in passing["item"].unique(maintain_order=True)], 3)
        message = (
            f"{counted(passing.height, 'empty response')} passed every check, as on {items}. Add "
            "a check that only an answer can pass, such as 'min-words: 1'."
        )
        yield Finding("empty-response-passes", "warn", by, message)


def _not_made_text(rows: pl.DataFrame, results: pl.DataFrame, unknown: pl.DataFrame) -> str:
    causes = Counter(cause.replace("-", " ") or "other" for cause in unknown["cause"])
    first = unknown.row(0, named=True)
    text = (
        f"{unknown.height:,} of {counted(results.height, 'check')} could not be made "
        f"({listed([f'{count:,} {cause}' for cause, count in causes.items()])}), as "
        f"{first['check']!r} on item {first['item']!r}: {first['reason'].rstrip('.')}. That is no "
        "failure of the model."
    )
    unscored = rows.filter(pl.col("checks").is_not_null(), pl.col("score").is_null()).height
    if not unscored:
        return f"{text} Those responses failed another check, so the pass rate of all stands."
    least, most = (per_item(rows, end).to_numpy().mean() for end in (AT_LEAST, AT_MOST))
    return (
        f"{text} The pass rate of all checks together leaves out {counted(unscored, 'response')} "
        f"that failed no other, so it may be too low. Quote its range, {least:.1%} to {most:.1%}."
    )
