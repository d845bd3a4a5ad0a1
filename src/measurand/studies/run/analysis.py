"""The scores, and only those checks that found something."""

from dataclasses import replace

from measurand.analysis.benchmark import measure, with_setup
from measurand.analysis.budget import analyse_budget, is_about_length
from measurand.analysis.checks import TOLERANCES, conclude
from measurand.analysis.copies import counting_copies_once
from measurand.analysis.file_scores import against_file_scores
from measurand.analysis.model_table import model_table
from measurand.analysis.noise import analyse_noise, scored_responses
from measurand.analysis.race import analyse_race
from measurand.analysis.setups import facts_of
from measurand.analysis.sides import Side
from measurand.core.records import Analysis, Run
from measurand.session.command_line import command_line
from measurand.stats.intervals import ALPHA
from measurand.stats.sequential import any_stopping_time


@counting_copies_once
def analyse(run: Run) -> Analysis:
    if not (race := run.manifest.get("settling")):
        return _analyse(run)
    with any_stopping_time():
        scores = _analyse(run)
    command = command_line(run.manifest["call"], sample=None, budget=None)
    to_go_on = f"To ask for them: {command or 'call run again with no budget or sample'}"
    is_whole = race["items"] == race["of_items"]
    verdict = analyse_race(run.observations, race, "There are none left." if is_whole else to_go_on)
    return replace(
        scores,
        estimates=[*verdict.estimates, *scores.estimates],
        findings=[*verdict.findings, *scores.findings],
        details={**scores.details, **verdict.details},
    )


def _analyse(run: Run) -> Analysis:
    measured = measure(run.observations)
    judged = zip(measured.checks, conclude(measured.checks, TOLERANCES), strict=True)
    findings = [
        finding
        for check, finding in judged
        if check.code == "readout-mismatch"
        or (check.sizes[0].interval(ALPHA).value or 0) > TOLERANCES[check.code]
    ]
    estimates, notes = measured.estimates, measured.notes
    for by, rows in scored_responses(run.observations):
        parts = [analyse_noise(by, rows)]
        if is_about_length(rows, run.manifest["setup"]):
            parts.append(analyse_budget(rows, by))
        for more_estimates, more_notes in parts:
            estimates += more_estimates
            notes += more_notes
    of_file = against_file_scores(run.observations)
    details = {**measured.details, **of_file.details}
    if run.observations["model"].n_unique() > 1 and "settling" not in run.manifest:
        details["table"] = model_table(_sides(run)).as_json()
    findings += [*notes, *of_file.findings]
    return with_setup(Analysis([*estimates, *of_file.estimates], findings, details), run)


def _sides(run: Run) -> list[Side]:
    source, facts = run.manifest["setup"].get("file", ""), facts_of(run)
    models = run.observations.group_by("model", maintain_order=True)
    return [Side(model, source, rows, facts) for (model,), rows in models]
