"""Win rates or scores, and the audit of the judge."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.core.records import Result
from measurand.report import ratings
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
    return replace(
        default_view(result, by_labels(result, notes=NOTES, decimals=ratings.DECIMALS)),
        charts=lambda _: _charts(result),
        intervals="Intervals are 95%, and taken over prompts.",
    )


def _charts(result: Result) -> Iterator[Chart]:
    yield from ratings.rating_chart(result)
    for name, caption in CAPTIONS.items():
        yield from ranked_chart(result, name, caption, percent=True)
