"""MT-Bench's score: a judge's mean rating of the turns, with the conversation as the unit."""

import json
from collections.abc import Iterator

import polars as pl

from measurand.analysis.estimates import ITS_CLUSTER, By, PerItem, estimate, rate, split
from measurand.analysis.pass_rates import results_table
from measurand.core.records import Estimate
from measurand.tasks.builtin.mt_bench import RATING, SCALE

_RATING = pl.col("scores").str.json_path_match("$.rating").cast(pl.Float64)
_CATEGORY = pl.col("groups").str.json_path_match("$.category")


def analyse_ratings(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """A turn with no readable verdict is left out of the means, as the authors leave it out."""
    scripts = rows["script"]
    if scripts.is_empty() or not all(map(_is_rated, scripts)):
        return
    turns = (
        results_table(rows).filter(check=RATING).with_columns(rating=_RATING, category=_CATEGORY)
    )
    yield _mean_rating(turns, by)
    yield rate("unrated_rate", by, turns, pl.col("rating").is_null())
    for label in ("turn", "category"):
        if turns[label].n_unique() > 1:
            for labels, part in split(turns.drop_nulls(label).sort(label), label, by=by):
                yield _mean_rating(part, labels)


def _is_rated(script: str | None) -> bool:
    return any(
        check.get("name") == RATING and check.get("options", {}).get("scale") == list(SCALE)
        for check in json.loads(script or "{}").get("checks", ())
    )


def _mean_rating(turns: pl.DataFrame, by: By) -> Estimate:
    low, high = SCALE
    shares = (pl.col("rating") - low) / (high - low)
    # A conversation weighs as its rated turns do, however often it was sampled.
    each_turn = turns.drop_nulls("rating").group_by("item", "turn", maintain_order=True)
    items = each_turn.agg(ITS_CLUSTER, share=shares.mean()).group_by("item", maintain_order=True)
    totals = items.agg(ITS_CLUSTER, pl.col("share").sum(), pl.len())
    interval = PerItem.each(totals, pl.col("share")).share_of(totals["len"])
    return estimate("mean_rating", by, interval.mapped(lambda share: low + share * (high - low)))
