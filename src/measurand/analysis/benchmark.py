"""How does the model score, by each way of reading it?"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from measurand.analysis import pass_rates, perplexity
from measurand.analysis.attempts import analyse_attempts
from measurand.analysis.checks import Check
from measurand.analysis.clusters import describe_clusters
from measurand.analysis.corrections import with_corrections
from measurand.analysis.doubt import certainty_counts, doubts, score_range
from measurand.analysis.drawn import Drawn
from measurand.analysis.estimates import CLUSTER, By, PerItem, by_group, estimate, rate, split
from measurand.analysis.ifeval import analyse_instructions
from measurand.analysis.languages import unknown_languages
from measurand.analysis.mismatch import analyse_mismatch
from measurand.analysis.mt_bench import analyse_ratings
from measurand.analysis.obstacles import non_answers, obstacles
from measurand.analysis.overlap import analyse_overlap
from measurand.analysis.repeats import analyse_repeats
from measurand.analysis.served import CENSORED, censoring, of_server
from measurand.analysis.setups import with_observed
from measurand.analysis.translations import against_english, as_problems
from measurand.core.records import BASELINE, Analysis, Estimate, Finding, Run, Status
from measurand.runs.grading import ALREADY_GRADED, FILE_GRADE, OWN_GRADER
from measurand.runs.observations import SCORES
from measurand.tasks.builtin import simpleqa

NON_ANSWERS = {
    "refusal_rate": Status.REFUSED,
    "unreadable_rate": Status.UNREADABLE,
    "cut_off_rate": Status.CUT_OFF,
}
# The labels of our own estimates, which a user's group of the same name must not pass for.
RESERVED_LABELS = ("model", "task", "readout")
# Rows that have a score, or would have had one but for a failure.
GRADED = (
    pl.col("score").is_not_null()
    | pl.col("target").is_not_null()
    | (pl.col("kind") == "code")
    | pl.col("script").str.json_path_match("$..checks").is_not_null()
    | ((pl.col("answers").list.len() > 0) & (pl.col("kind") != "reference"))
)
_TOP = pl.col("logprobs").list.drop_nulls().list.sort(descending=True).list
# The earliest option then wins, unless a server's bounds made the tie.
_IS_TIED = (_TOP.get(0, null_on_oob=True) == _TOP.get(1, null_on_oob=True)) & ~CENSORED.fill_null(
    False
)
_READ_BY_RULES = (
    GRADED
    & (pl.col("role") == "response")
    & ~pl.col("kind").is_in(["code", "reference"])
    & ~pl.col("rule").is_in([OWN_GRADER, *ALREADY_GRADED])
)


@dataclass
class Measured:
    """A study's parts, before its checks are judged together. `notes` have no tolerance."""

    estimates: list[Estimate] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


def with_setup(analysis: Analysis, run: Run) -> Analysis:
    """Add what stands beside any score on a task: its set-up, and any corrected keys."""
    if "corrections" in run.tables:
        analysis = with_corrections(analysis, run.observations, run.tables["corrections"])
    setup = with_observed(run.manifest["setup"], run.observations)
    details, facts = {"setup": setup, **analysis.details}, {**analysis.facts, "setup": setup}
    return replace(analysis, details=details, facts=facts)


def measure(
    table: pl.DataFrame, reserved: Collection[str] = (), drawn: Drawn | None = None
) -> Measured:
    """Estimates are of the baseline, but for the mismatch, which takes in any other orders.

    `reserved` are the further labels that the study's own estimates have.
    """
    measured = Measured(details={"counts": []})
    is_scripted = table["checks"].count() or table["turns"].count()
    reserved = [*RESERVED_LABELS, *reserved, *(pass_rates.LABELS if is_scripted else ())]
    for task, task_rows in split(table, "model", "task"):
        mismatch, checks = analyse_mismatch(task_rows, task, drawn)
        measured.checks += checks
        measured.notes += of_server(task_rows, task)
        _add_clusters(measured, task_rows, task)
        for by, asked in split(task_rows, "readout", by=task):
            baseline = asked.filter(variant=BASELINE)
            rows = as_problems(baseline)
            replied = rows.filter(pl.col("status") != Status.FAILED)
            if asked["role"][0] == "document":
                estimates = list(perplexity.of_documents(replied, by))
                if replied.height:
                    extent, warning = perplexity.described(replied, by)
                    measured.details.setdefault("perplexity", []).append(extent)
                    measured.notes.append(warning)
            else:
                estimates = [*_of_answers(rows, replied, by), *_by_group(rows, by, reserved)]
                estimates += against_english(baseline, by)
                measured.checks += non_answers(replied, by, asked["role"][0], task_rows["readout"])
            measured.estimates += estimates
            measured.notes += unknown_languages(rows.filter(_READ_BY_RULES), by)
            tally = {status.value: int((asked["status"] == status).sum()) for status in Status}
            tally["truncated"] = int((asked["truncated"] > 0).sum())
            tally["straddled"] = int(asked["straddled"].sum())
            tally["tied"] = int(asked.select(_IS_TIED.sum()).item())
            tally["censored"] = int(asked.select(CENSORED.sum()).item())
            tally |= certainty_counts(asked)
            measured.details["counts"].append({"by": by, "prompts": asked.height, **tally})
            measured.notes += censoring(asked, by)
            headline = {e.name: e for e in estimates if e.by == by}
            measured.notes += [*obstacles(asked, by, tally, headline), *doubts(rows, by, headline)]
            if rows["checks"].count() or rows["turns"].count():
                _add_checks(measured, rows, by, reserved)
        measured.estimates += mismatch
    return measured


def _add_clusters(measured: Measured, rows: pl.DataFrame, by: By) -> None:
    replied = rows.filter(pl.col("status") != Status.FAILED, variant=BASELINE)
    counts, findings = describe_clusters(as_problems(replied), by)
    if counts:
        measured.details.setdefault("clusters", []).extend(counts)
    measured.notes += findings


def _add_checks(measured: Measured, rows: pl.DataFrame, by: By, reserved: Collection[str]) -> None:
    measured.estimates += pass_rates.analyse_pass_rates(rows, by, reserved)
    measured.notes += pass_rates.check_findings(rows, by)
    measured.details.setdefault("checks", []).extend(pass_rates.check_counts(rows, by))
    measured.details.setdefault("failures", []).extend(pass_rates.first_failures(rows, by))


def _of_answers(rows: pl.DataFrame, replied: pl.DataFrame, by: By) -> Iterator[Estimate]:
    if rows.select(GRADED.any()).item():
        yield rate("accuracy", by, rows, pl.col("score"))
    yield from score_range(rows, by)
    if by["task"] == simpleqa.NAME and "response" in rows["role"] and rows["score"].count():
        yield from analyse_attempts(rows, by)
    yield from analyse_instructions(rows, by)
    yield from analyse_ratings(rows, by)
    for column in SCORES[1:]:
        if rows[column].count():
            yield rate(column.replace("score", "accuracy"), by, rows, pl.col(column))
    if rows["score_strict"].count():
        gains = PerItem.of(rows, pl.col("score") - pl.col("score_strict"))
        yield estimate("extraction_gain", by, gains.change())
    yield from analyse_repeats(rows, by)
    is_read = ~pl.col("rule").is_in(ALREADY_GRADED).fill_null(False)
    if (rows["role"] == "response").any():
        yield from analyse_overlap(replied.filter(is_read), by)
    if (completions := replied.filter(kind="completion")).height:
        yield perplexity.of_completions(completions, by)
    for name, status in NON_ANSWERS.items():
        # A file's grades do not say how its wrong samples failed.
        if FILE_GRADE not in replied["rule"] or status in replied["status"]:
            yield rate(name, by, replied, pl.col("status") == status)
    if rows["label_mass"].count():
        yield rate("label_mass", by, replied, pl.col("label_mass"))


def _by_group(rows: pl.DataFrame, by: By, reserved: Collection[str]) -> Iterator[Estimate]:
    """A group's mean is over its items, so larger subjects weigh more, as in lm-eval."""
    measures = {"accuracy": pl.col("score")} if rows.select(GRADED.any()).item() else {}
    if rows["score_norm"].count():
        measures["accuracy_norm"] = pl.col("score_norm")
    if (rows["kind"] == "refusal").any():
        measures["refusal_rate"] = pl.col("status").replace(Status.FAILED, None) == Status.REFUSED
    slim = rows.select("item", "groups", CLUSTER, **measures)
    for labels, part in by_group(slim, by, reserved):
        yield from (rate(name, labels, part, pl.col(name)) for name in measures)
