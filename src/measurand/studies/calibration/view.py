"""How good the scores are: overall, as decisions, and by group."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.core.records import Result
from measurand.report.default_view import by_labels, default_view, series_by_source
from measurand.report.figures import Dots, Histograms, Reliability
from measurand.report.view import Chart, View

DECISIONS = ("accuracy", "balanced_accuracy", "tpr", "fpr", "precision", "positive_rate")
SECTIONS = {
    **dict.fromkeys((*DECISIONS, "threshold"), "Decisions"),
    **{f"{name}_{way}": "Between groups" for name in DECISIONS for way in ("gap", "ratio")},
    **dict.fromkeys(("equalised_odds_gap", "signed_error_gap"), "Between groups"),
}
NOTES = {
    "ece_null": "ece_null is what scores that are exactly right would give on this many rows.",
    "threshold": "The fitted column decides each row by a threshold fitted on other rows.",
}


def view(result: Result) -> View:
    grids = by_labels(result, notes=NOTES, sections=SECTIONS)
    return replace(default_view(result, grids), charts=lambda _: _charts(result))


def _charts(result: Result) -> Iterator[Chart]:
    yield Chart("Scores", "Scores by outcome.", Histograms(result.details["histogram"]))
    for curve in result.details.get("calibration", ()):
        caption = (
            f"Reliability of {curve['of']}. Calibrated scores lie on the dashed line, and larger "
            "dots hold more rows."
        )
        yield Chart("Scores", caption, Reliability(curve["bins"], "score", "share positive"))
    for errors in series_by_source(result, "signed_error", "group").values():
        caption = "Mean score less the share positive, in each group."
        yield Chart("Groups", caption, Dots({"scores": errors}, 0))
