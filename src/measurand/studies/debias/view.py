"""Each group's corrected mean, and what the judge was worth."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.core.phrases import counted, decimal, percent
from measurand.core.records import Result
from measurand.report.answers import answered, leaders
from measurand.report.default_view import MOST_SUMMARY_ROWS, by_labels, default_view, ranked_chart
from measurand.report.findings import worst_level
from measurand.report.view import Answer, TextTable, View

NOTES = {
    "more_labels_needed": "More labels are those that --margin takes, or else half the interval. "
    "Undefined means that labelling every row is too few."
}
DECIMALS = {"effective_labels": 0, "more_labels_needed": 0}
CAPTION = "The humans' mean, estimated with the judge's help."
MARKS_CAPTION = "Accuracy, corrected by your marks."
DISAGREEMENT = ("id", "model", "task", "item", "certainty")


def view(result: Result) -> View:
    if "marks" in result.details:
        return _of_marks(result)
    headlines = leaders(
        result, "debiased_mean", "People's mean, by the judge and their labels", decimal
    )
    answer = answered(
        result, *headlines or ["There are too few human labels to correct the judge."]
    )
    return replace(
        default_view(result, by_labels(result, notes=NOTES, decimals=DECIMALS), answer),
        charts=lambda _: ranked_chart(result, "debiased_mean", CAPTION, percent=False),
        intervals="Intervals are 95%, and taken over rows.",
    )


def _of_marks(result: Result) -> View:
    notes = {"reader_agreement": "Agreement and both errors are shares of the marked responses."}
    sections = dict.fromkeys(("accuracy", "debiased_accuracy"), "Accuracy")
    shown = default_view(result, by_labels(result, notes=notes, sections=sections))
    rows = [
        [*(row[name] for name in DISAGREEMENT), "right" if row["marked_right"] else "wrong"]
        for row in result.details["disagreements"]
    ]
    listed = TextTable("Where the reader disagrees with you", [*DISAGREEMENT, "your mark"], rows)
    level = worst_level(result.findings) if result.findings else "pass"
    return replace(
        shown,
        answer=Answer(level, list(_marks_lines(result))),
        tables=[*shown.tables, listed] if rows else shown.tables,
        charts=lambda _: ranked_chart(result, "debiased_accuracy", MARKS_CAPTION, percent=True),
    )


def _marks_lines(result: Result) -> Iterator[str]:
    marks = [row["marked_right"] for row in result.details["disagreements"]]
    yield (
        f"The reader agrees with {percent(result.estimate('reader_agreement'))} of "
        f"{counted(result.details['marks'], 'mark')}. It missed "
        f"{counted(marks.count(True), 'right answer')}, and accepted "
        f"{counted(marks.count(False), 'wrong one')}."
    )
    corrected = [e for e in result.estimates if e.name == "debiased_accuracy"]
    for estimate in corrected if len(corrected) <= MOST_SUMMARY_ROWS else ():
        yield (
            f"{estimate.by['model']} on {estimate.by['task']}: {percent(estimate)} by your marks, "
            f"and {percent(result.estimate('accuracy', **estimate.by))} by the reader."
        )
