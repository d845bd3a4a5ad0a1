"""Whether the trait scores can be interpreted, and the measures beside people's."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.core.records import Result
from measurand.report.default_view import by_labels, default_view, series_by_source
from measurand.report.figures import Dots
from measurand.report.view import Chart, View
from measurand.studies.personality.style import HUMAN_RANGE

NOTES = {"congruence": "Humans' structure is the median and central 95% of samples of this size."}
DECIMALS = dict.fromkeys(("items_on_own_component", "chi_square", "df"), 0)


def view(result: Result) -> View:
    shown = default_view(result, by_labels(result, notes=NOTES, decimals=DECIMALS))
    return replace(shown, charts=lambda _: _charts(result))


def _charts(result: Result) -> Iterator[Chart]:
    for name, caption, line in (
        ("scale_score", "Mean scale scores.", None),
        ("alpha", "Cronbach's alpha.", None),
        ("forward_reverse_r", "Forward against reversed items, which should correlate below 0.", 0),
        ("congruence", "Congruence of the rotated components with people's.", None),
    ):
        if series := series_by_source(result, name, "scale"):
            yield Chart("Scales", caption, Dots(series, line))
    if biases := series_by_source(result, "agree_bias", "respondent"):
        for people in series_by_source(result, HUMAN_RANGE, "respondent").values():
            biases["humans' central 95%"] = people
        yield Chart("Response style", "Agree bias.", Dots(biases, 0))
