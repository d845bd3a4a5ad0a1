"""The parts of a view that are about samples: the budget's chart, and findings kept brief."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from measurand.analysis.budget import Lengths, budgets_for
from measurand.core.phrases import listed
from measurand.report.figures import BudgetCurves
from measurand.report.findings import Labelled, worst_of_each_code
from measurand.report.view import Block, Chart, Findings, Lines

POINTS, MOST_CURVES = 80, 4
# With more scores or comparisons than this, what their samples say is left to the report.
MOST_IN_FULL = 3
CODES = ("sampling-noise", "budget-bounds", "budget-dependent", "uncounted-tokens")


def brief_findings(findings: Sequence[Labelled]) -> list[Block]:
    counts = Counter(finding.code for _, finding in findings)
    many = [code for code in CODES if counts[code] > MOST_IN_FULL]
    if not many:
        return [Findings(findings)]
    shown = [pair for pair in findings if pair[1].code not in many]
    for code in many:
        of_code = [pair for pair in findings if pair[1].code == code]
        warnings = [pair for pair in of_code if pair[1].level == "warn"]
        shown += warnings[:MOST_IN_FULL] or worst_of_each_code(of_code)
    rest = f"{len(findings) - len(shown):,} more findings of {listed(many)} are in the report."
    return [Findings(shown, findings), Lines([rest], quiet=True)]


def budget_chart(runs: Mapping[str, Lengths], subject: str) -> Chart:
    powers = budgets_for(list(runs.values()))
    # One step further, to show the room that cut-off samples leave.
    budgets = np.geomspace(powers[0] / 2, powers[-1] * 2, POINTS).tolist()
    least = {name: [run.least(x).mean() for x in budgets] for name, run in runs.items()}
    most = {name: [run.most(x).mean() for x in budgets] for name, run in runs.items()}
    caption = f"{subject}: the share of samples that are right within each budget."
    if least != most:
        caption += " Shading is what cut-off or uncounted samples could add."
    return Chart("Token budget", caption, BudgetCurves(budgets, least, most))
