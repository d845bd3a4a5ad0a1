"""Which observations of one item belong together, and whether they give the same answer."""

from functools import cache

import polars as pl

from measurand.answers.comparing import same_answer
from measurand.core.records import BASELINE, Status
from measurand.runs.grading import OWN_GRADER
from measurand.runs.observations import SCRIPTED

# The columns that name one prompt of one model and task.
PROMPT = ["item", "variant", "order", "shift", "round", "repeat"]
# A factor that is no way to ask the question: it finds the prior for contextual calibration.
PROBE = "content-free"
# The baseline again, with another seed.
RESAMPLED = "resampled"
# The rows that differ from the baseline in nothing but the order of the options.
ROTATIONS = pl.col("factor").is_in([BASELINE, "order"])
# The rows that --full adds: a variant in another order. They serve only to measure its changes.
CROSSED = (pl.col("order") > 0) & (pl.col("shift") == 0) & (pl.col("factor") != "order")
# Programs that do the same are seldom the same text, so their grade stands for their answer.
_BY_GRADE = (
    pl.col("kind").is_in(["code", "completion"]) | pl.col("rule").eq_missing(OWN_GRADER) | SCRIPTED
)
# The answer as text. All ways of giving none are one null.
STATED = (
    pl.when(_BY_GRADE)
    .then(pl.col("score").cast(pl.String))
    .otherwise(pl.coalesce(pl.col("answer").cast(pl.String), "parsed"))
    .alias("stated")
)


def with_flips(pairs: pl.DataFrame, other: str) -> pl.DataFrame:
    """Add `flip`: whether the columns `stated` and `other` differ, by value and not by spelling."""
    flips = pairs["stated"].ne_missing(pairs[other])
    spelled = pl.col("kind").is_in(["number", "math", "text", "sequence", "reference"]) & flips
    spelled &= pl.col("stated").is_not_null() & pl.col(other).is_not_null()
    doubtful = pairs.with_row_index().filter(spelled).select("index", "kind", "stated", other)
    is_same = cache(same_answer)
    same = [index for index, *answers in doubtful.iter_rows() if is_same(*answers)]
    return pairs.with_columns(flip=flips.scatter(same, False) if same else flips)


def against_baseline(rows: pl.DataFrame, *within: str) -> pl.DataFrame:
    """The rows that got a reply, beside the baseline's answer where that is `paired` with one."""
    replied = rows.filter(pl.col("status") != Status.FAILED).with_columns(
        STATED, asked=pl.concat_str(pl.coalesce("prompt", "messages"), "script", ignore_nulls=True)
    )
    keys = [*within, "item", "repeat"]
    partners = replied.filter(ROTATIONS).select(
        *keys,
        pl.col("^(stated|answer|status|score|token_f1|asked)$").name.suffix("_was"),
        partner="order",
        paired=pl.lit(True),
    )
    pairs = replied.with_columns(partner=pl.when(CROSSED).then("order").otherwise(0)).join(
        partners, on=[*keys, "partner"], how="left", maintain_order="left"
    )
    return with_flips(pairs, "stated_was")
