"""Win rates or scores, and the audit of the judge."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from measurand.core.phrases import decimal
from measurand.core.records import Result, Run
from measurand.report import ratings
from measurand.report.answers import answered, leaders
from measurand.report.default_view import by_labels, default_view, ranked_chart
from measurand.report.view import Chart, View

NOTES = {
    "length_controlled_win_rate": "The length-controlled rate is not AlpacaEval's official figure.",
    **ratings.NOTES,
}
CAPTIONS = {
    "win_rate": "Win rates, with 95% intervals.",
    "length_controlled_win_rate": "Win rates at equal length, and not AlpacaEval's official ones.",
}


def view(result: Result) -> View:
    grids = by_labels(result, notes=NOTES, decimals=ratings.DECIMALS)
    return replace(
        default_view(result, grids, answered(result, *_headlines(result))),
        charts=lambda _: _charts(result),
        items=_items,
        intervals="Intervals are 95%, and taken over prompts.",
    )


def _items(run: Run) -> pl.DataFrame:
    """A pair's options are its models."""
    table = run.observations
    if not {"model_a", "options"} <= set(table.columns):
        return table
    named = pl.concat_list("model_a", "model_b", pl.col("options").list.slice(2))
    return table.with_columns(options=named)


def _headlines(result: Result) -> list[str]:
    baseline = result.details.get("baseline")
    lines = [
        *leaders(result, "win_rate", f"Win rate against {baseline or 'the others'}"),
        *leaders(result, "rubric_score", "The judge's mean score", partial(decimal, places=2)),
        *leaders(result, "accuracy", "Right, by the judge"),
        *leaders(result, "agreement", "Agreement with people"),
    ]
    return lines or ["The judge gave no verdict that says which model is preferred."]


def _charts(result: Result) -> Iterator[Chart]:
    yield from ratings.rating_chart(result)
    for name, caption in CAPTIONS.items():
        yield from ranked_chart(result, name, caption, percent=True)
