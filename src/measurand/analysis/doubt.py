"""How far a score could move if the readings that the rules are unsure of went the other way."""

from collections.abc import Iterator, Mapping

import polars as pl

from measurand.analysis.estimates import By, rate
from measurand.core.phrases import counted, listed
from measurand.core.records import Certainty, Estimate, Finding, Status
from measurand.runs.grading import ALREADY_GRADED, OWN_GRADER, TIMED_OUT
from measurand.runs.matcher import MATCHER

# The code of the finding, and the names of the range's ends.
IN_DOUBT = "score-in-doubt"
ENDS = ("accuracy_at_least", "accuracy_at_most")
# A narrower range is not worth a finding, however many items there are.
NOTABLE_RANGE = 0.01

IS_TIMED_OUT = pl.col("outcome").eq_missing(TIMED_OUT)
IS_DOUBTFUL = pl.col("certainty").eq_missing(Certainty.DOUBTFUL.value)
# The rows whose score could be anything. An empty response cannot be right, however it is read.
IS_UNSETTLED = (
    (IS_DOUBTFUL | (pl.col("status") == Status.UNREADABLE))
    & (pl.col("role") == "response")
    & (pl.col("score").is_not_null() | IS_TIMED_OUT)
    & pl.col("response").str.contains(r"\S")
    & ~pl.col("rule").is_in([MATCHER, *ALREADY_GRADED]).fill_null(False)
).fill_null(False)
# A check could not be made, and none failed.
IS_UNCHECKED = pl.col("checks").is_not_null() & pl.col("score").is_null()
AT_LEAST = pl.when(IS_UNSETTLED | IS_UNCHECKED).then(0.0).otherwise("score")
AT_MOST = pl.when(IS_UNSETTLED | IS_UNCHECKED).then(1.0).otherwise("score")


def score_range(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """The accuracy if every unsettled reading is wrong, and if every one is right."""
    is_read = (pl.col("role") == "response") & ~pl.col("rule").is_in(ALREADY_GRADED).fill_null(
        False
    )
    if rows.select((is_read & AT_LEAST.is_not_null()).any()).item():
        for name, score in zip(ENDS, (AT_LEAST, AT_MOST), strict=True):
            yield rate(name, by, rows, score)
    if rows["certainty"].count():
        yield rate("doubtful_rate", by, rows.filter(pl.col("status") != Status.FAILED), IS_DOUBTFUL)


def certainty_counts(rows: pl.DataFrame) -> dict[str, int]:
    counts = {x.value: (pl.col("certainty") == x.value).sum() for x in Certainty}
    counts |= {"timed_out": IS_TIMED_OUT.sum(), "matched": (pl.col("rule") == MATCHER).sum()}
    return rows.select(**counts).row(0, named=True)


def doubts(rows: pl.DataFrame, by: By, headline: Mapping[str, Estimate]) -> Iterator[Finding]:
    """The range matters once it is wider than the accuracy's margin of error."""
    if timed_out := rows.filter(IS_TIMED_OUT).height:
        message = (
            f"{counted(timed_out, 'answer')} could not be compared with the key in time. The "
            "accuracy leaves them out, and its range counts them both ways. Read them in the "
            "report, or let --matcher MODEL decide them."
        )
        yield Finding("timed-out", "warn", by, message)
    if ENDS[0] not in headline or "accuracy" not in headline:
        return
    least, most = (headline[name].value or 0 for name in ENDS)
    accuracy = headline["accuracy"]
    margin = ((accuracy.high or 0) - (accuracy.low or 0)) / 2
    unsettled = rows.filter(IS_UNSETTLED)
    if most - least <= max(margin, NOTABLE_RANGE) or unsettled.is_empty():
        return
    unreadable = unsettled.filter(status=Status.UNREADABLE).height
    advice = "Read them in the report"
    if unsettled.filter(
        pl.col("rule").ne_missing(OWN_GRADER), ~pl.col("kind").is_in(["code", "reference"])
    ).height:
        advice += ", let --matcher MODEL decide them, or ask for the answer in a fixed form"
    counts = {"doubtful": unsettled.height - unreadable, "unreadable": unreadable}
    seen = listed([f"{count:,} {name}" for name, count in counts.items() if count])
    message = (
        f"The readings in doubt ({seen}, of {rows.height:,}) leave the accuracy anywhere from "
        f"{least:.1%} to {most:.1%}, which its interval does not allow for. {advice}."
    )
    yield Finding(IN_DOUBT, "warn", by, message)
