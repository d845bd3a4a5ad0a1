"""Choices with no right answer, for the studies that want the whole distribution."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from measurand.analysis.checks import TOLERANCES
from measurand.analysis.estimates import By, PerItem, estimate
from measurand.analysis.obstacles import incomplete, label_mass_finding
from measurand.analysis.served import CENSORED, of_server
from measurand.core.phrases import counted, listed
from measurand.core.records import Estimate, Finding, Status
from measurand.stats.debiasing import Floats

# A prompt that lost its opening is not the question that was meant.
USABLE = pl.col("parsed").is_not_null() & (pl.col("truncated") == 0)


def renormalised(logprobs: Sequence[float | None]) -> Floats:
    """The table stores a probability of zero as null."""
    known = np.array(logprobs, float)
    weights = np.nan_to_num(np.exp(known - np.nanmax(known)))
    return np.asarray(weights / weights.sum())


def chances(rows: pl.DataFrame, width: int) -> Floats:
    """[rows, options], in the item's own order. A written answer has it all, and no answer is NaN.

    A label that a server hid has its upper bound.
    """
    matrix = np.full((rows.height, width), math.nan)
    read = rows.select(USABLE, "answer", "logprobs").iter_rows()
    for row, (usable, answer, logprobs) in zip(matrix, read, strict=True):
        if usable and logprobs:
            row[:] = renormalised(logprobs)
        elif usable:
            row[:] = np.arange(width) == answer
    return matrix


def of_replies(rows: pl.DataFrame, by: By, advice: str) -> tuple[list[Estimate], list[Finding]]:
    """Whether the model answered at all. `advice` is for labels that hold little probability."""
    replied = rows.filter(pl.col("status") != Status.FAILED)
    measures = {"answer_rate": USABLE}
    if rows["label_mass"].count():
        # Labels out of sequence serve one check alone.
        measures["label_mass"] = pl.when(pl.col("shift") == 0).then("label_mass")
    estimates = [
        estimate(name, by, PerItem.of(replied, value).probability())
        for name, value in measures.items()
    ]
    findings = [*_missing(rows, by), *of_server(rows, by)]
    if (in_sequence := replied.filter(shift=0))["label_mass"].count():
        findings.append(label_mass_finding(in_sequence, by, advice))
    return estimates, findings


def _missing(rows: pl.DataFrame, by: By) -> Iterator[Finding]:
    of_all, failed = f"of {counted(rows.height, 'prompt')}", rows.filter(status=Status.FAILED)
    if failed.height:
        yield incomplete(f"{failed.height:,} {of_all} got no reply", failed["error"][0], by)
    lost = rows.filter(~USABLE, pl.col("status") != Status.FAILED)
    causes = Counter(
        "too long for the window" if truncated else status.replace("_", " ")
        for status, truncated in lost.select("status", "truncated").iter_rows()
    )
    if causes:
        message = (
            f"{lost.height:,} {of_all} have no answer, and are left out: "
            f"{listed([f'{count:,} {cause}' for cause, count in causes.items()])}. The rest may "
            f"not be typical.{' Raise --max-tokens.' if 'cut off' in causes else ''}"
        )
        many = lost.height > TOLERANCES["unreadable"] * rows.height
        yield Finding("unanswered", "fail" if many else "warn", by, message)
    if hidden := rows.filter(USABLE, CENSORED).height:
        message = (
            f"On {hidden:,} {of_all}, a label was not among the server's top tokens. Its upper "
            "bound stands in for its probability."
        )
        yield Finding("censored-labels", "warn", by, message)
