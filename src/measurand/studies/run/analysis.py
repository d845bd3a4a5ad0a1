"""The scores, and only those checks that found something."""

from measurand.analysis.benchmark import measure, with_setup
from measurand.analysis.budget import analyse_budget, is_about_length
from measurand.analysis.checks import TOLERANCES, conclude
from measurand.analysis.copies import counting_copies_once
from measurand.analysis.noise import analyse_noise, scored_responses
from measurand.core.records import Analysis, Run
from measurand.stats.intervals import ALPHA


@counting_copies_once
def analyse(run: Run) -> Analysis:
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
    analysis = Analysis(estimates, (*findings, *notes), measured.details)
    return with_setup(analysis, run)
