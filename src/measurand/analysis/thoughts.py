"""Which observations had a thought."""

import polars as pl

from measurand.answers.thinking import split_thought


def _have_inline_thoughts(responses: pl.Series) -> pl.Series:
    return pl.Series([bool(x and split_thought(x).thought) for x in responses], dtype=pl.Boolean)


# A server may only count a thought, and a function may leave one in its text.
THOUGHT = (
    (pl.col("reasoning").fill_null("").str.strip_chars() != "")
    | (pl.col("reasoning_tokens").fill_null(0) > 0)
    | pl.col("response").map_batches(_have_inline_thoughts, pl.Boolean, is_elementwise=True)
)
