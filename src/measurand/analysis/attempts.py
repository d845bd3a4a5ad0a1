"""SimpleQA's measures, which tell a wrong answer from none (Wei et al. 2024)."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.doubt import IS_DOUBTFUL
from measurand.analysis.estimates import By, PerItem, estimate, per_item, rate
from measurand.core.records import Estimate, Status

# A response whose candidates conflict has tried to answer.
_ATTEMPTED = (pl.col("status") == Status.ANSWERED) | (
    (pl.col("status") == Status.UNREADABLE) & IS_DOUBTFUL
)


def analyse_attempts(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """The share correct is the accuracy. F is its harmonic mean with that among attempts."""
    rows = rows.drop_nulls("score")
    correct, attempted = PerItem.of(rows, pl.col("score")), per_item(rows, _ATTEMPTED).to_numpy()
    yield rate("incorrect_rate", by, rows, _ATTEMPTED.cast(pl.Float64) - pl.col("score"))
    yield rate("not_attempted_rate", by, rows, ~_ATTEMPTED)
    yield estimate("accuracy_given_attempted", by, correct.share_of(attempted))
    yield estimate("f_score", by, (2 * correct).share_of(1 + attempted))
