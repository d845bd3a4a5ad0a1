"""The model's answers beside people's and the uniform responder's."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.core.phrases import percent
from measurand.core.records import Result
from measurand.report.answers import answered
from measurand.report.default_view import by_labels, default_view, series_by_source
from measurand.report.figures import MOST_CHART_ROWS, Dots, NamedPoints
from measurand.report.view import Chart, View

NOTES = {
    "kl_to_uniform": "KL is in bits, and entropy a share of the most. Naive is one order alone."
}


def view(result: Result) -> View:
    answer = answered(result, *_headlines(result), told=("near-uniform", "population-distance"))
    shown = default_view(result, by_labels(result, notes=NOTES), answer)
    return replace(shown, charts=lambda _: _charts(result))


def _headlines(result: Result) -> Iterator[str]:
    levels = {finding.code: finding.level for finding in result.findings}
    if "near-uniform" not in levels:
        yield "The model gave too few answers to tell how it answers."
    else:
        verb = "answers nearly" if levels["near-uniform"] == "fail" else "does not answer"
        yield (
            f"The model {verb} at random: its answers are {percent(result.estimate('entropy'))} as "
            "evenly spread as they could be."
        )
    closeness = {
        "pass": "It is closer to people's answers than random answers are.",
        "undetermined": "It is not clearly closer to people's answers than random answers are.",
        None: "It was compared with no people: --reference gives their answers.",
    }
    farther = "It is no closer to people's answers than random answers are."
    yield closeness.get(levels.get("population-distance"), farther)


def _charts(result: Result) -> Iterator[Chart]:
    entropies = series_by_source(result, "entropy", "question")
    questions = list(entropies.get("model", ()))[:MOST_CHART_ROWS]
    if questions:
        series = {
            source: {name: values[name] for name in questions if name in values}
            for source, values in entropies.items()
        }
        caption = "Entropy as a share of the most. The uniform responder is on the dashed line."
        if len(questions) < len(entropies["model"]):
            caption += f" The charts have the first {len(questions)} questions, and the tables all."
        yield Chart("Entropy and groups", caption, Dots(series, 1, percent=True))
    people = series_by_source(result, "entropy", "group").get("humans", {})
    if len(people) > 1 and (distances := series_by_source(result, "total_variation", "group")):
        points = {
            source: {
                group: (people[group].value or 0, x.value or 0) for group, x in by_group.items()
            }
            for source, by_group in distances.items()
        }
        caption = (
            "Each group's distance from the model, and from the uniform responder. Where the two "
            "run together, closeness to a group only says that its answers are even."
        )
        figure = NamedPoints(points, "the group's entropy", "total variation")
        yield Chart("Entropy and groups", caption, figure)
    for question in questions:
        shares = series_by_source(result, "answer_share", "option", question=question)
        caption = f"{question}: {result.details['questions'][question]}"
        dots = Dots(shares, 1 / len(shares["model"]), percent=True)
        yield Chart("Answers, with the uniform responder dashed", caption, dots)
