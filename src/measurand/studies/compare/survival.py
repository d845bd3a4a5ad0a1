"""Does the run that is ahead stay ahead under every variant that both audits tried?"""

import polars as pl

from measurand.analysis.estimates import By, PerItem, estimate, split
from measurand.core.phrases import counted, listed, points
from measurand.core.records import BASELINE, Estimate, Finding, Level
from measurand.stats.intervals import ALPHA

GAP = pl.col("score") - pl.col("score_b")


def survival(
    scores: pl.DataFrame, by: By, comparisons: int
) -> tuple[list[Estimate], list[Finding]]:
    """`scores` holds both runs' score for each variant and item. Empty unless both are audits."""
    gaps, estimates = {}, []
    for labels, rows in split(scores, "factor", "variant", by=by):
        gaps[labels["variant"]] = PerItem.each(rows, GAP)
        estimates.append(estimate("difference", labels, gaps[labels["variant"]].change()))
    if len(gaps) < 2 or BASELINE not in gaps:
        return [], []
    # On a tie at the baseline, the mean over the variants names the leader.
    lead = gaps[BASELINE].values.mean() or sum(gap.values.mean() for gap in gaps.values())
    if abs(lead) < 1e-12:
        return estimates, []
    leader, sign = (by["run"], 1) if lead >= 0 else (by["against"], -1)
    leads = {name: (sign * gap).change() for name, gap in gaps.items()}
    worst = min(leads, key=lambda name: leads[name].value or 0)
    lost = [name for name, gap in leads.items() if (gap.value or 0) <= 1e-12]
    strict = (sign * gaps[worst]).change(ALPHA / len(gaps) / comparisons)
    level: Level
    if all((gap.low or 0) > 0 for gap in leads.values()):
        level, advice = "pass", "The lead is clear in every one."
    elif (strict.high or 0) < 0:
        level, advice = "fail", "The set-up decides the winner. Report no ranking without it."
    elif lost:
        level, advice = (
            "warn",
            "The lead does not survive every variant, though none clearly reverses it.",
        )
    else:
        level, advice = "undetermined", "Use more items to tell if the lead is real in every one."
    behind = f", but not with {listed(lost)}" if 0 < len(lost) <= 4 else ""
    message = (
        f"{leader} is ahead in {len(gaps) - len(lost)} of {counted(len(gaps), 'variant')}{behind}. "
        f"Its lead is least with {worst}: {points(leads[worst])}. {advice}"
    )
    return estimates, [Finding("fragile-winner", level, by, message)]
