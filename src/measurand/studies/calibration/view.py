"""How good the scores are: overall, as decisions, and by group."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.core.records import Result
from measurand.report.answers import answered, opening_of
from measurand.report.default_view import by_labels, default_view, series_by_source
from measurand.report.figures import Dots, Histograms, Reliability
from measurand.report.view import Chart, TextTable, View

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
    told = "miscalibration", "weak-ranking"
    answer = answered(result, _headline(result), *opening_of(result, *told), told=told)
    shown = default_view(result, grids, answer)
    return replace(shown, tables=[*grids, *_bins(result)], charts=lambda _: _charts(result))


def _bins(result: Result) -> Iterator[TextTable]:
    columns = {
        "confidence": "mean score",
        "value": "share positive",
        "low": "from",
        "high": "to",
        "n": "rows",
    }
    for curve in result.details.get("calibration", ()):
        rows = [[own[name] for name in columns] for own in curve["bins"]]
        yield TextTable(f"Bins of {curve['of']}, with 95% intervals", list(columns.values()), rows)


def _headline(result: Result) -> str:
    levels = {x.code: x.level for x in result.findings}
    probabilities = {
        "pass": "These scores can be read as probabilities",
        "warn": "These scores are probably no good as probabilities",
        "fail": "These scores are not probabilities",
    }.get(levels.get("miscalibration", ""), "It is unclear whether these scores are probabilities")
    ranking = {
        "pass": "They rank the cases better than chance.",
        "undetermined": "It is unclear whether they rank the cases at all.",
        None: "",
    }.get(levels.get("weak-ranking"), "They rank the cases poorly.")
    return f"{probabilities}. {ranking}".strip()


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
