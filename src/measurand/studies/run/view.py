"""Each task's scores by readout, and what stands against them."""

from collections.abc import Iterator

from measurand.core.phrases import counted, percent
from measurand.core.records import Estimate, Result
from measurand.report import scores
from measurand.report.default_view import short_grids
from measurand.report.findings import labelled, obvious_labels, tally_text, worst_level
from measurand.report.view import Answer, Findings, View

ONE_SETUP = "This is one set-up: an audit says how far the result moves with others."


def view(result: Result) -> View:
    setup, grids = result.details["setup"], scores.score_grids(result)
    caveat = f"{tally_text(result.findings)} {ONE_SETUP}"
    return View(
        scores.title_text(setup),
        scores.setup_text(setup),
        answer=Answer(worst_level(result.findings), list(_score_lines(result)), {"": [caveat]}),
        summary=short_grids(grids),
        checks=[Findings(labelled(result.findings, obvious_labels(result.estimates)))],
        tables=grids,
        charts=lambda observations: [
            *scores.accuracy_charts({"": result}),
            *scores.mismatch_charts(observations),
        ],
    )


def _score_lines(result: Result) -> Iterator[str]:
    """Each model's accuracy on each task, by the text readout where there is one."""
    chosen: dict[tuple[str, str], Estimate] = {}
    for estimate in scores.named(result, "accuracy"):
        key = estimate.by["model"], estimate.by["task"]
        if estimate.n and (key not in chosen or estimate.by["readout"] == "text"):
            chosen[key] = estimate
    several_models = len({model for model, _ in chosen}) > 1
    for (model, task), estimate in chosen.items():
        subject = f"{model} on {task}" if several_models else task
        yield (
            f"{subject}: accuracy {percent(estimate)} on {counted(estimate.n, 'item')}, by the "
            f"{estimate.by['readout']} readout."
        )
