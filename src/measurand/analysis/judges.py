"""A judge's verdicts and what stands against them, wherever a judge is used."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from measurand.analysis.estimates import By
from measurand.analysis.obstacles import incomplete
from measurand.core.phrases import counted, listed
from measurand.core.records import Finding, Status
from measurand.readouts.verdict import scale_of
from measurand.runs.judge_prompts import SCALES, Mode

# With less of the first token on the labels, the judge was about to write something else.
LEAST_LABEL_MASS = 0.1


def with_verdicts(observations: pl.DataFrame, mode: Mode) -> pl.DataFrame:
    """Add each reply's `value` from 0 to 1, and as `pick` that of its likeliest label alone.

    For a pair they are its first response's share of the win, in either order. Both are null if
    there is no verdict, or the judge was not shown the whole prompt.
    """
    scale = [value for _, _, value in SCALES[mode]]
    read = observations.select(
        "status", "truncated", "answer", "parsed", "fields", "logprobs", "censored", "label_mass"
    )
    verdicts = [_verdict(row, scale) for row in read.iter_rows(named=True)]
    schema = {"value": pl.Float64, "pick": pl.Float64}
    return observations.with_columns(pl.DataFrame(verdicts, schema, orient="row"))


def _verdict(row: Mapping[str, Any], scale: Sequence[float]) -> tuple[float | None, float | None]:
    if row["status"] != Status.ANSWERED or row["truncated"] or row["parsed"] is None:
        return None, None
    if row["answer"] is None:
        share = scale_of(json.loads(row["fields"])).share(float(row["parsed"]))
        return share, share
    pick, logprobs = scale[row["answer"]], row["logprobs"]
    if logprobs is None:
        return pick, pick
    if (row["label_mass"] or 0) < LEAST_LABEL_MASS:
        return None, None
    censored = row["censored"] or [False] * len(logprobs)
    # The table holds minus infinity as null.
    chances = [
        0 if is_censored or logprob is None else math.exp(logprob)
        for logprob, is_censored in zip(logprobs, censored, strict=True)
    ]
    return sum(chance * scale[option] for option, chance in enumerate(chances)) / sum(chances), pick


def missing_verdicts(replies: pl.DataFrame) -> Iterator[Finding]:
    """`replies` come from `with_verdicts`."""
    failed = pl.col("status") == Status.FAILED
    if errors := replies.filter(failed)["error"].fill_null("").to_list():
        yield incomplete(
            f"The judge gave no reply to {counted(len(errors), 'prompt')}", errors[0], {}
        )
    unread = replies.filter(~failed, pl.col("value").is_null())
    if causes := Counter(map(_cause, unread["status"], unread["truncated"])):
        parts = listed([f"{count:,} {cause}" for cause, count in causes.items()])
        message = (
            f"Of the judge's {replies.height:,} replies, these give no verdict: {parts}. They are "
            "left out, and count as no tie or loss."
        )
        yield Finding("no-verdict", "warn", {}, message)


def _cause(status: str, truncated: int) -> str:
    if truncated:
        return "too long for its window"
    if status == Status.ANSWERED:
        return "with too little probability on the labels"
    return status.replace("_", " ")


def judges_itself(by: By, models: list[str]) -> Iterator[Finding]:
    def bare(name: str) -> str:
        last = name.partition(" (")[0].partition("@")[0].rstrip("/").rpartition("/")[2]
        return re.sub(r"^(?:openai|openai-responses|anthropic):", "", last.casefold())

    if same := [model for model in models if bare(model) == bare(by["judge"])]:
        message = (
            f"The judge is a model under test, {listed(same)}, and judges tend to favour their own "
            "responses. Use another."
        )
        yield Finding("judge-is-contestant", "warn", dict(by), message)
