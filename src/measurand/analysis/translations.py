"""Tasks that ask each problem in several languages. Its translations are one problem, not many."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.estimates import ITS_CLUSTER, By, PerItem, estimate, split
from measurand.core.records import Estimate
from measurand.tasks.builtin.mgsm import TRANSLATION_OF

_SHARED_ID = pl.col("fields").str.json_path_match(f"$.{TRANSLATION_OF}")
# The unit that an interval resamples.
PROBLEM = pl.coalesce(_SHARED_ID, "item")


def has_translations(rows: pl.DataFrame) -> bool:
    marked = rows.filter(pl.col("fields").str.contains(f'"{TRANSLATION_OF}"', literal=True))
    return bool(marked.select(PROBLEM.n_unique() < pl.col("item").n_unique()).item())


def as_problems(rows: pl.DataFrame) -> pl.DataFrame:
    """Each problem as one item. Its translations become its orders, so that samples stay apart."""
    if not has_translations(rows):
        return rows
    return rows.with_columns(item=PROBLEM, order=pl.struct("item", "order").rank("dense"))


def against_english(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """Each language's accuracy less that of English, on the problems that both have."""
    if not has_translations(rows):
        return
    scores = (
        rows.drop_nulls("score")
        .group_by(item=PROBLEM, language=pl.col("groups").str.json_path_match("$.language"))
        .agg(ITS_CLUSTER, pl.mean("score"))
        .drop_nulls("language")
        .sort("language", "item")
    )
    english = scores.filter(language="en").select("item", english="score")
    pairs = scores.filter(pl.col("language") != "en").join(english, "item", maintain_order="left")
    for labels, part in split(pairs, "language", by=by):
        gaps = PerItem.of(part, pl.col("score") - pl.col("english"))
        yield estimate("difference_from_english", labels, gaps.change())
