"""The scores, and only those checks that found something."""

from measurand.analysis.benchmark import measure, with_setup
from measurand.analysis.checks import TOLERANCES, conclude
from measurand.core.records import Analysis, Run
from measurand.stats.intervals import ALPHA


def analyse(run: Run) -> Analysis:
    measured = measure(run.observations)
    judged = zip(measured.checks, conclude(measured.checks, TOLERANCES), strict=True)
    findings = [
        finding
        for check, finding in judged
        if check.code == "readout-mismatch"
        or (check.sizes[0].interval(ALPHA).value or 0) > TOLERANCES[check.code]
    ]
    analysis = Analysis(measured.estimates, (*findings, *measured.notes), measured.details)
    return with_setup(analysis, run)
