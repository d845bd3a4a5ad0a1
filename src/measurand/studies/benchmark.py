"""How does the model score, by each way of reading it?"""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from measurand.prompts.render import Variant
from measurand.records import Estimate, Finding, Result, Status
from measurand.studies.estimates import By, counted, percent, rate, split, verdict
from measurand.studies.mismatch import analyse_mismatch
from measurand.tasks.task import Task

NON_ANSWERS = {
    "refusal_rate": Status.REFUSED,
    "unreadable_rate": Status.UNREADABLE,
    "cut_off_rate": Status.CUT_OFF,
}
# Shares of the answers that may be unread, and of the probability that may miss the labels.
UNREAD_TOLERANCE = 0.10
OFF_LABEL_TOLERANCE = 0.50


def variants(task: Task, base: Variant) -> list[Variant]:
    return [base]


def analyse(table: pl.DataFrame) -> Result:
    estimates: list[Estimate] = []
    findings: list[Finding] = []
    counts: list[dict[str, Any]] = []
    for task, task_rows in split(table, "model", "task"):
        notes: list[Finding] = []
        for by, rows in split(task_rows, "readout", by=task):
            replied = rows.filter(pl.col("status") != Status.FAILED)
            headline = {found.name: found for found in _headline(rows, replied, by)}
            estimates += [*headline.values(), *_by_group(rows, by)]
            tally = {status.value: int((rows["status"] == status).sum()) for status in Status}
            tally["truncated"] = int((rows["truncated"] > 0).sum())
            tally["straddled"] = int(rows["straddled"].sum())
            counts.append({"by": by, "prompts": rows.height, **tally})
            notes += _notes(rows, by, tally, headline)
        mismatch, verdicts = analyse_mismatch(task_rows, task)
        estimates += mismatch
        findings += [*verdicts, *notes]
    return Result("run", tuple(estimates), tuple(findings), {"counts": counts})


def _accuracies(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    if rows["target"].is_not_null().any():
        yield rate("accuracy", by, rows, pl.col("score"))
        if by["readout"] == "likelihood":
            yield rate("accuracy_norm", by, rows, pl.col("score_norm"))


def _headline(rows: pl.DataFrame, replied: pl.DataFrame, by: By) -> Iterator[Estimate]:
    yield from _accuracies(rows, by)
    for name, status in NON_ANSWERS.items():
        yield rate(name, by, replied, pl.col("status") == status)
    if by["readout"] == "first-token":
        yield rate("label_mass", by, replied, pl.col("label_mass"))


def _by_group(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """A group's mean is over its items, so larger subjects weigh more, as in lm-eval."""
    slim = rows.select("item", "groups", "target", "score", "score_norm")
    parts: dict[str, dict[str, list[pl.DataFrame]]] = {}
    for (groups,), part in slim.group_by("groups", maintain_order=True):
        for name, value in json.loads(groups).items():
            parts.setdefault(name, {}).setdefault(value, []).append(part)
    for name, values in parts.items():
        if len(values) > 1:
            for value in sorted(values):
                yield from _accuracies(pl.concat(values[value]), {**by, name: value})


def _notes(
    rows: pl.DataFrame, by: By, tally: dict[str, int], headline: dict[str, Estimate]
) -> Iterator[Finding]:
    """Findings that appear only when something got in the way of the measurement."""
    of_all = f"of {counted(rows.height, 'prompt')}"
    if failed := tally["failed"]:
        cause = rows["error"].drop_nulls()[0].rstrip(".")
        message = f"{failed:,} {of_all} got no reply and are not scored: {cause}."
        yield Finding("incomplete", "fail", by, f"{message} Repeat the command to retry them.")
    if truncated := tally["truncated"]:
        message = (
            f"{truncated:,} {of_all} were too long for the window, and lost up to "
            f"{rows['truncated'].max()!s} tokens from the front. Use fewer --shots."
        )
        yield Finding("truncated", "warn", by, message)
    for code, name, advice in (
        ("unreadable", "unreadable_rate", "state no one answer. Read them in the report"),
        ("cut-off", "cut_off_rate", "ran out of tokens before answering. Raise --max-tokens"),
    ):
        found = headline[name]
        if (found.value or 0) > UNREAD_TOLERANCE:
            level = verdict(found.value, found.low, found.high, UNREAD_TOLERANCE)
            message = f"{percent(found)} of the responses {advice}; they count as not correct."
            yield Finding(code, level, by, message)
    mass = headline.get("label_mass")
    if mass and mass.value is not None and mass.value < 1 - OFF_LABEL_TOLERANCE:
        assert mass.low is not None and mass.high is not None
        level = verdict(1 - mass.value, 1 - mass.high, 1 - mass.low, OFF_LABEL_TOLERANCE)
        top = rows["top_token"].drop_nulls().mode().sort()[0]
        message = (
            f"The labels hold only {percent(mass)} of the first token's probability; the "
            f"commonest top token is {top!r}. Prefer the text or likelihood readout."
        )
        yield Finding("low-label-mass", level, by, message)
