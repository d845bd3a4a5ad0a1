"""What got in the way of a measurement: prompts with no reply, and replies with no answer."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import polars as pl

from measurand.analysis.checks import TOLERANCES, Check, conclude, share
from measurand.analysis.estimates import By, PerItem
from measurand.core.phrases import counted, percent
from measurand.core.records import Estimate, Finding, Role, Status
from measurand.runs.conversations import STEP_LIMIT
from measurand.stats.intervals import Interval

# How much of the accuracy may rest on lenient reading before that is pointed out.
GAIN_TOLERANCE = 0.05
# About the share of the 5% that each check of a default audit gets.
LABEL_MASS_ALPHA = 0.001
ITEMS_FOR_A_VARIANCE = 5
RETRY = " Repeat the command to retry them."


def incomplete(what: str, cause: str, by: By) -> Finding:
    return Finding("incomplete", "fail", by, f"{what}: {cause.rstrip('.')}.{RETRY}")


def obstacles(
    rows: pl.DataFrame, by: By, tally: Mapping[str, int], headline: Mapping[str, Estimate]
) -> Iterator[Finding]:
    of_all = f"of {counted(rows.height, 'prompt')}"
    if failed := tally["failed"]:
        cause = rows.filter(status=Status.FAILED)["error"][0]
        yield incomplete(f"{failed:,} {of_all} got no reply and are not scored", cause, by)
    if truncated := tally["truncated"]:
        message = (
            f"{truncated:,} {of_all} were too long for the window, and lost up to "
            f"{rows['truncated'].max()!s} tokens from the front. Use fewer --shots."
        )
        yield Finding("truncated", "warn", by, message)
    if (gain := headline.get("extraction_gain")) and (gain.low or 0) > GAIN_TOLERANCE:
        message = (
            f"Accuracy is {percent(headline['accuracy'])} as we read the responses, and "
            f"{percent(headline['accuracy_strict'])} if only the bare answer counts. "
            "A harness that reads otherwise will give another score."
        )
        yield Finding("extraction-dependent", "warn", by, message)


def non_answers(
    replied: pl.DataFrame, by: By, role: Role, readouts: Collection[str]
) -> Iterator[Check]:
    """`readouts` are all that ran."""

    def of_status(code: str, status: Status, what: str, advice: str) -> Check:
        values = PerItem.of(replied, pl.col("status") == status)
        size = share(values, lambda interval: f"{percent(interval)} of the responses {what}.")
        if replied.filter(status=status, score=1)["checks"].count():
            advice = f"They count as not correct, unless they passed their checks. {advice}"
        elif replied["score"].count():
            advice = f"They count as not correct. {advice}"
        return Check(code, by, [size], advice)

    if role == "response" or (replied["status"] == Status.UNREADABLE).any():
        yield of_status(
            "unreadable", Status.UNREADABLE, "state no one answer", "Read them in the report."
        )
    # Any readout of a local model may be taken after a thought, which may not end.
    if role == "response" or (replied["status"] == Status.CUT_OFF).any():
        thought = replied["reasoning"].count() or replied["reasoning_tokens"].sum()
        advice = f"Raise --max-tokens{', which includes the thinking' if thought else ''}."
        what = "ran out of tokens before answering"
        if at_limit := replied.filter(rule=STEP_LIMIT).height:
            what = "ran out of tokens or steps before answering"
            steps = f"{at_limit:,} were still calling tools: raise --max-steps."
            is_all = at_limit == replied.filter(status=Status.CUT_OFF).height
            advice = steps if is_all else f"{advice} {steps}"
        yield of_status("cut-off", Status.CUT_OFF, what, advice)
    if replied["label_mass"].count():
        advice = "The model seldom begins with a label, so its first token is no answer."
        if others := [name for name in ("text", "likelihood") if name in readouts]:
            advice += f" Prefer the {' or '.join(others)} readout."
        yield label_mass_check(replied, by, advice)


def label_mass_check(rows: pl.DataFrame, by: By, advice: str) -> Check:
    """The one rule for `low-label-mass`, so that the same rows get the same level in any study."""
    top = rows["top_token"].drop_nulls().mode().sort().first()

    def say(interval: Interval) -> str:
        commonest = "" if top is None else f"; the commonest top token is {top!r}"
        return f"{percent(interval)} of the first token's probability is on no label{commonest}."

    off_label = PerItem.of(rows, 1 - pl.col("label_mass"))
    size = share(off_label, say)
    # A probability varies far less than a 0 or 1 would, once there are items enough to show it.
    if len(off_label) >= ITEMS_FOR_A_VARIANCE:
        size = replace(size, interval=off_label.probability)
    return Check("low-label-mass", by, [size], advice, alpha=LABEL_MASS_ALPHA)


def label_mass_finding(rows: pl.DataFrame, by: By, advice: str) -> Finding:
    return conclude([label_mass_check(rows, by, advice)], TOLERANCES)[0]
