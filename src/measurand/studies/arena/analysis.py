"""The observations are the table of votes."""

from measurand.analysis.ratings import rate_votes
from measurand.core.records import Analysis, Run


def analyse(run: Run) -> Analysis:
    return rate_votes(run.observations)
