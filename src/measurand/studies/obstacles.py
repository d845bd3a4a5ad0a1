"""Findings that appear only when something got in the way of a measurement."""

from collections.abc import Iterator, Mapping

import polars as pl

from measurand.records import Estimate, Finding, Status
from measurand.studies.estimates import By, counted, percent, verdict

# Shares of the answers that may be unread, and of the probability that may miss the labels.
UNREAD_TOLERANCE = 0.10
OFF_LABEL_TOLERANCE = 0.50
# How much of the accuracy may rest on lenient reading before that is pointed out.
GAIN_TOLERANCE = 0.05


def obstacles(
    rows: pl.DataFrame, by: By, tally: Mapping[str, int], headline: Mapping[str, Estimate]
) -> Iterator[Finding]:
    of_all = f"of {counted(rows.height, 'prompt')}"
    if failed := tally["failed"]:
        cause = rows.filter(status=Status.FAILED)["error"][0].rstrip(".")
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
        if (found := headline.get(name)) and (found.value or 0) > UNREAD_TOLERANCE:
            level = verdict(found.value, found.low, found.high, UNREAD_TOLERANCE)
            message = f"{percent(found)} of the responses {advice}; they count as not correct."
            yield Finding(code, level, by, message)
    if (gain := headline.get("extraction_gain")) and (gain.low or 0) > GAIN_TOLERANCE:
        message = (
            f"Accuracy is {percent(headline['accuracy'])} as we read the responses, and "
            f"{percent(headline['accuracy_strict'])} if only the bare answer counts. "
            "A harness that reads otherwise will give another score."
        )
        yield Finding("extraction-dependent", "warn", by, message)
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
