"""Each task's scores by readout, and what stands against them."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import polars as pl

from measurand.analysis.budget import Lengths
from measurand.analysis.drawn import EARLY_STOPS
from measurand.analysis.file_scores import FILE_ACCURACY
from measurand.analysis.noise import scored_responses
from measurand.core.phrases import counted, decimal, percent
from measurand.core.records import Estimate, Result
from measurand.report import check_results, scores
from measurand.report.answers import answered
from measurand.report.default_view import short_grids, worst_of_each
from measurand.report.findings import labelled, obvious_labels
from measurand.report.model_table import table_answer, table_block
from measurand.report.sampling import MOST_CURVES, MOST_IN_FULL, brief_findings, budget_chart
from measurand.report.view import Answer, Chart, ExitStatus, Grid, View

_OTHER_SCORES = {
    "mean_rating": "mean rating",
    "bits_per_byte": "bits per byte",
    "token_f1": "token F1",
    "refusal_rate": "no right answers to score by. The refusal rate is",
}
ONE_SETUP = "This is one set-up: an audit says how far the result moves with others."


def view(result: Result) -> View:
    if not (race := result.details.get("settling")):
        return _of_scores(result)
    verdict, *findings = result.findings
    estimates = tuple(x for x in result.estimates if "model" in x.by)
    shown = _of_scores(replace(result, estimates=estimates, findings=tuple(findings)))
    points = [*_score_lines(result), *filter(None, [EARLY_STOPS.get(race["stopped"])])]
    return replace(
        shown,
        answer=Answer(verdict.level, [verdict.message], {"": points}),
        intervals="Intervals are 95%, and allow for the asking having stopped at a verdict.",
        status=ExitStatus.INTERRUPTED if race["stopped"] == "interrupted" else ExitStatus.OK,
    )


def _of_scores(result: Result) -> View:
    setup, grids = result.details["setup"], scores.score_grids(result)
    # A finding gives the sources of noise in words.
    left_to_report: tuple[str, ...] = (scores.NOISE_TITLE,)
    if len(scores.named(result, "accuracy")) > MOST_IN_FULL:
        left_to_report += (scores.BY_K, scores.BY_BUDGET)
    rated = {estimate.by["task"] for estimate in scores.named(result, "mean_rating")}
    brief = [x for x in grids if _is_brief(x, left_to_report) and not _is_beside_ratings(x, rated)]
    shown = View(
        scores.title_text(setup),
        scores.setup_text(setup),
        answer=answered(result, *_score_lines(result), closing=ONE_SETUP),
        summary=[
            *short_grids(map(_unfolded, brief)),
            *check_results.in_brief(result, rated),
        ],
        checks=brief_findings(labelled(result.findings, obvious_labels(result.estimates))),
        tables=[*map(_unfolded, grids), *check_results.in_full(result)],
        charts=lambda observations: [
            *scores.accuracy_charts({"": result}),
            *_budget_charts(result, observations),
            *scores.mismatch_charts(observations),
        ],
    )
    if (table := result.details.get("table")) and table["columns"]:
        findings = labelled(result.findings, obvious_labels(result.estimates))
        return replace(
            shown,
            answer=table_answer(table),
            standings=table_block(table),
            summary=[],
            checks=worst_of_each(findings),
        )
    return shown


def _unfolded(grid: Grid) -> Grid:
    """The pass rates are what a reader of checks has come for."""
    return replace(grid, breakdown=False) if grid.title.endswith(scores.BY_CHECK) else grid


def _is_brief(grid: Grid, left_to_report: tuple[str, ...]) -> bool:
    return not grid.title.endswith(left_to_report) and f"{scores.BY_CHECK} and " not in grid.title


def _is_beside_ratings(grid: Grid, rated: Collection[str]) -> bool:
    """A task that is rated has no pass mark of its own, so its pass rates are no news."""
    estimate = next(iter(next(iter(grid.cells.values())).values()))
    return grid.breakdown and estimate.by["task"] in rated and estimate.name != "mean_rating"


def _budget_charts(result: Result, observations: pl.DataFrame) -> Iterator[Chart]:
    charted = [e.by for e in scores.named(result, "tokens_per_right_answer")]
    tasks: dict[str, dict[str, Lengths]] = {}
    for by, rows in scored_responses(observations) if charted else ():
        if by in charted:
            task = by["task"] if by["readout"] == "text" else f"{by['task']}, by {by['readout']}"
            tasks.setdefault(task, {})[by["model"]] = Lengths.of(rows)
    for task, models in islice(tasks.items(), scores.MOST_CHARTED_TASKS):
        for start in range(0, len(models), MOST_CURVES):
            yield budget_chart(dict(islice(models.items(), start, start + MOST_CURVES)), task)


def _score_lines(result: Result) -> Iterator[str]:
    """Each model's accuracy on each task, by the text readout where there is one."""
    chosen: dict[tuple[str, str], Estimate] = {}
    for estimate in scores.named(result, "accuracy"):
        key = estimate.by["model"], estimate.by["task"]
        if estimate.n and (key not in chosen or estimate.by["readout"] == "text"):
            chosen[key] = estimate
    several_models = len({model for model, _ in chosen}) > 1
    if not chosen:
        yield from _other_scores(result)
    for (model, task), estimate in chosen.items():
        subject = f"{model} on {task}" if several_models else task
        yield f"{subject}: {_score_text(result, estimate)}"


def _other_scores(result: Result) -> Iterator[str]:
    """For tasks that have no accuracy."""
    for name, words in _OTHER_SCORES.items():
        if found := [x for x in scores.named(result, name) if x.value is not None]:
            for x in found:
                yield f"{x.by['task']}: {words} {decimal(x)} on {counted(x.n, 'item')}."
            return
    yield "There is no score: no item has both a reply and a right answer or a check."


def _score_text(result: Result, accuracy: Estimate) -> str:
    by, items = accuracy.by, counted(accuracy.n, "item")
    if rating := next((e for e in scores.named(result, "mean_rating") if e.by == by), None):
        return f"mean rating {decimal(rating, 2)} of 10, on {counted(rating.n, 'conversation')}."
    if any(by.items() <= counts["by"].items() for counts in result.details.get("checks", ())):
        return f"{percent(accuracy)} of {items} pass every check.{scores.doubt_text(result, by)}"
    return (
        f"accuracy {percent(accuracy)} on {items}, by the {by['readout']} readout."
        f"{scores.doubt_text(result, by)}{_file_text(result, accuracy)}"
    )


def _file_text(result: Result, accuracy: Estimate) -> str:
    theirs = next((x for x in scores.named(result, FILE_ACCURACY) if x.by == accuracy.by), None)
    return f" The file's own scores give {percent(theirs)}." if theirs else ""
