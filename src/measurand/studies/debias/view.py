"""Each group's corrected mean, and what the judge was worth."""

from dataclasses import replace

from measurand.core.records import Result
from measurand.report.default_view import by_labels, default_view, ranked_chart
from measurand.report.view import View

NOTES = {
    "more_labels_needed": "More labels are those that --margin takes, or else half the interval. "
    "Undefined means that labelling every row is too few."
}
DECIMALS = {"effective_labels": 0, "more_labels_needed": 0}
CAPTION = "The humans' mean, estimated with the judge's help."


def view(result: Result) -> View:
    return replace(
        default_view(result, by_labels(result, notes=NOTES, decimals=DECIMALS)),
        charts=lambda _: ranked_chart(result, "debiased_mean", CAPTION, percent=False),
        intervals="Intervals are 95%, and taken over rows.",
    )
