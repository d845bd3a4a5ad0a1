"""Does the run that is ahead stay ahead under every token budget?"""

import numpy as np

from measurand.analysis.budget import Lengths, budgets_for, cut_off_text, uncounted_findings
from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import decimal, points
from measurand.core.records import Estimate, Finding, Level
from measurand.stats.intervals import ALPHA, Interval


def across_budgets(
    first: Lengths, second: Lengths, by: By, comparisons: int
) -> tuple[list[Estimate], list[Finding]]:
    runs = {by["run"]: first, by["against"]: second}
    findings = [x for name, run in runs.items() for x in uncounted_findings(run, by, f" of {name}")]
    if not (first.has_curve and second.has_curve):
        return [], findings
    turned = {**by, "run": by["against"], "against": by["run"]}
    costs = [run.tokens_per_right_answer() for run in (first, second)]
    estimates = [
        estimate("tokens_per_right_answer", labels, cost)
        for labels, cost in zip((by, turned), costs, strict=True)
    ]
    budgets = budgets_for([first, second])
    for budget in budgets:
        at = {"budget": str(budget)}
        estimates += [
            estimate("accuracy_within_budget", {**by, **at}, _within(first, budget)),
            estimate("accuracy_within_budget", turned | at, _within(second, budget)),
            estimate("difference_within_budget", {**by, **at}, _lead(first, second, budget, ALPHA)),
        ]
    level, message = _verdict(runs, budgets, ALPHA / comparisons)
    spent = " and ".join(f"{decimal(x, 0)} for {name}" for name, x in zip(runs, costs, strict=True))
    message += f" Tokens per right answer: {spent}."
    return estimates, [Finding("budget-dependent", level, by, message), *findings]


def _within(run: Lengths, budget: float) -> Interval:
    return run.per_item(run.least(budget)).share()


def _lead(ours: Lengths, theirs: Lengths, budget: float, alpha: float) -> Interval:
    """As seen, with an interval that holds however the cut-off samples would have ended."""
    seen = ours.per_item(ours.least(budget) - theirs.least(budget)).change(alpha)
    low = ours.per_item(ours.least(budget) - theirs.most(budget)).change(alpha).low
    high = ours.per_item(ours.most(budget) - theirs.least(budget)).change(alpha).high
    return Interval(seen.value, low, high, seen.n)


def _verdict(runs: dict[str, Lengths], budgets: list[int], alpha: float) -> tuple[Level, str]:
    """A reversal counts only where it is clear, after allowing for the search over budgets.

    The last budget was not searched for, and has as much of the error as all the others together.
    """
    alphas = dict.fromkeys(budgets, alpha / max(1, len(budgets) - 1)) | {budgets[-1]: alpha}
    ahead, behind = sorted(runs, key=lambda name: -runs[name].least(budgets[-1]).mean())
    leads = {x: _lead(runs[ahead], runs[behind], x, alphas[x]) for x in budgets}
    deficits = {x: _lead(runs[behind], runs[ahead], x, alphas[x]) for x in budgets}
    won = [x for x in budgets if (leads[x].low or 0) > 0]
    if lost := [x for x in budgets if (deficits[x].low or 0) > 0]:
        worst = max(lost, key=lambda x: deficits[x].value or 0)
        reversal = f"Within {worst:,} tokens {behind} leads by {points(deficits[worst])}"
        allowance = f"The intervals allow for looking at {len(budgets)} budgets."
        if won:
            return "warn", (
                f"The winner depends on the token budget. {reversal}, and within {won[-1]:,} "
                f"{ahead} leads by {points(leads[won[-1]])}. {allowance} State the budget with "
                "any ranking."
            )
        return "warn", (
            f"The verdict depends on the token budget. {reversal}. Within {budgets[-1]:,} neither "
            f"clearly leads: {ahead} less {behind} is {points(leads[budgets[-1]])}. {allowance} "
            "State the budget with any ranking."
        )
    tried = f"from {budgets[0]:,} to {budgets[-1]:,} tokens"
    could_gain = runs[behind].most(np.inf).mean() - runs[ahead].least(np.inf).mean()
    if runs[behind].cut_off.any() and could_gain > 0:
        return "undetermined", (
            f"A larger budget could put {behind} ahead, by up to {100 * could_gain:.1f} points: "
            f"{cut_off_text(runs[behind])}. Run it with more tokens."
        )
    if won:
        return "pass", f"No budget {tried} clearly puts {behind} ahead of {ahead}."
    return "undetermined", f"Neither run clearly leads at any budget {tried}."
