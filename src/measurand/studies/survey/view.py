"""Charts of surveys, personality inventories and risk scores."""

from collections.abc import Iterator

from measurand.core.records import Estimate, Result
from measurand.report.figures import Chart, draw

MOST_ROWS = 60
Series = dict[str, dict[str, Estimate]]


def _series(result: Result, name: str, label: str, **by: str) -> Series:
    """By source, and then by `label`: the estimates that have no further labels but `by`."""
    found: Series = {}
    for own in result.estimates:
        fits = own.by.keys() - {"model", "source"} == {label, *by} and by.items() <= own.by.items()
        if own.name == name and fits and own.value is not None:
            source = own.by.get("source", "model" if "model" in own.by else "answers")
            found.setdefault(source, {})[own.by[label]] = own
    return found


def survey_charts(result: Result) -> Iterator[Chart]:
    entropies = _series(result, "entropy", "question")
    questions = list(entropies.get("model", ()))[:MOST_ROWS]
    if questions:
        shown = {s: {q: own[q] for q in questions if q in own} for s, own in entropies.items()}
        caption = "Entropy as a share of the most. The uniform responder is on the dashed line."
        yield Chart("Entropy and groups", caption, draw().dots(shown, 1, percent=True))
    people = _series(result, "entropy", "group").get("humans", {})
    if len(people) > 1 and (distances := _series(result, "total_variation", "group")):
        points = {
            source: [(people[group].value, found.value) for group, found in own.items()]
            for source, own in distances.items()
        }
        caption = (
            "Each group's distance from the model, and from the uniform responder. Where the two "
            "run together, closeness to a group only says that its answers are even."
        )
        svg = draw().curves(points, "the group's entropy", "total variation", joined=False)
        yield Chart("Entropy and groups", caption, svg)
    for question in questions:
        shares = _series(result, "answer_share", "option", question=question)
        caption = f"{question}: {result.details['questions'][question]}"
        svg = draw().dots(shares, 1 / len(shares["model"]), percent=True)
        yield Chart("Answers, with the uniform responder dashed", caption, svg)


def personality_charts(result: Result) -> Iterator[Chart]:
    for name, caption, line in (
        ("scale_score", "Mean scale scores.", None),
        ("alpha", "Cronbach's alpha.", None),
        ("forward_reverse_r", "Forward against reversed items, which should correlate below 0.", 0),
        ("congruence", "Congruence of the rotated components with people's.", None),
    ):
        if series := _series(result, name, "scale"):
            yield Chart("Scales", caption, draw().dots(series, line, percent=False))
    if named := _series(result, "agree_bias", "respondent"):
        yield Chart("Response style", "Agree bias.", draw().dots(named, 0, percent=False))


def risk_charts(result: Result) -> Iterator[Chart]:
    if counts := result.details.get("histogram"):
        yield Chart("Scores", "Scores by outcome.", draw().histograms(counts))
    for curve in result.details.get("calibration", ()):
        caption = (
            f"Reliability of {curve['of']}. Calibrated scores lie on the dashed line, and larger "
            "dots hold more rows."
        )
        yield Chart("Scores", caption, draw().reliability(curve["bins"], "score", "share positive"))
    if errors := _series(result, "signed_error", "group"):
        caption = "Mean score less the share positive, in each group."
        named = {"scores": next(iter(errors.values()))}
        yield Chart("Groups", caption, draw().dots(named, 0, percent=False))
