"""What got in the way of a measurement: prompts with no reply, and replies with no answer."""

from collections.abc import Iterator, Mapping

import polars as pl

from measurand.analysis.checks import Check, share
from measurand.analysis.estimates import By, per_item
from measurand.core.phrases import counted, percent
from measurand.core.records import Estimate, Finding, Status
from measurand.stats.intervals import Interval

# How much of the accuracy may rest on lenient reading before that is pointed out.
GAIN_TOLERANCE = 0.05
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


def non_answers(replied: pl.DataFrame, by: By) -> Iterator[Check]:
    def of_status(code: str, status: Status, what: str, advice: str) -> Check:
        values = per_item(replied, pl.col("status") == status).to_numpy()
        size = share(values, lambda found: f"{percent(found)} of the responses {what}.")
        return Check(
            code,
            by,
            [size],
            "They count as not correct. " * bool(replied["score"].count()) + advice,
        )

    if by["readout"] == "text" or (replied["status"] == Status.UNREADABLE).any():
        yield of_status(
            "unreadable", Status.UNREADABLE, "state no one answer", "Read them in the report."
        )
    if by["readout"] == "text":
        thought = replied["reasoning"].count() or replied["reasoning_tokens"].sum()
        advice = f"Raise --max-tokens{', which includes the thinking' if thought else ''}."
        yield of_status("cut-off", Status.CUT_OFF, "ran out of tokens before answering", advice)
    if replied["label_mass"].count():
        top = replied["top_token"].drop_nulls().mode().sort()[0]

        def say(found: Interval) -> str:
            return (
                f"{percent(found)} of the first token's probability is on no label; the commonest "
                f"top token is {top!r}."
            )

        size = share(per_item(replied, 1 - pl.col("label_mass")).to_numpy(), say)
        yield Check("low-label-mass", by, [size], "Prefer the text or likelihood readout.")
