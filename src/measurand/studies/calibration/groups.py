"""Whether scores and decisions are alike across groups."""

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, each
from measurand.core.phrases import counted, points
from measurand.core.records import Estimate, Finding, Level
from measurand.stats import risk
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, Interval, mean

# For the gap in signed error.
TOLERANCE = 0.05
# Groups with less of the rows are left out. Of many even ones, a count decides.
LEAST_SHARE, LEAST_ROWS = 0.04, 100


def by_group(
    scores: Floats,
    labels: Floats,
    groups: pl.Series,
    by: By,
    threshold: float,
    rng: np.random.Generator,
) -> tuple[list[Estimate], Finding]:
    sizes = groups.alias("name").value_counts().sort("count", "name", descending=[True, False])
    least = LEAST_SHARE * len(scores)
    if (sizes["count"] >= least).sum() < 2:
        least = min(LEAST_ROWS, least)
    names = sizes.filter(pl.col("count") >= least)["name"].to_list()
    members = [(groups == name).to_numpy() for name in names]

    def measured(rows: risk.Mask, alpha: float) -> dict[str, Interval]:
        signed = mean(scores[rows] - labels[rows], alpha=alpha, within=(-1, 1))
        decisions = risk.decisions(scores[rows] >= threshold, labels[rows], alpha)
        return {"signed_error": signed} | decisions

    separate, estimates = [measured(rows, ALPHA) for rows in members], list[Estimate]()
    for name, rows, rates in zip(names, members, separate, strict=True):
        quality = risk.quality(scores[rows], labels[rows], rng)
        estimates += each({k: quality[k] for k in ("auc", "ece")} | rates, {**by, "group": name})
    small = sizes.height - len(names)
    aside = f" Left out as too small: {counted(small, 'group')}." if small else ""
    if len(names) < 2:
        message = f"There are no two groups.{aside}"
        return estimates, Finding("group-gap", "undetermined", by, message)
    joint, between = [measured(rows, ALPHA / len(names)) for rows in members], dict[str, Interval]()
    for name in separate[0]:
        gap, ratio = risk.spread([x[name] for x in separate], [x[name] for x in joint])
        between[f"{name}_gap"] = gap
        if name != "signed_error":
            between[f"{name}_ratio"] = ratio
    odds: Floats = np.array(
        [[g.value, g.low, g.high] for g in (between["tpr_gap"], between["fpr_gap"])], float
    )
    if not np.isnan(odds).any():
        value, low, high = odds.max(axis=0).tolist()
        between["equalised_odds_gap"] = Interval(value, low, high, between["accuracy_gap"].n)
    gap = between["signed_error_gap"]
    lowest, *_, highest = np.argsort([rates["signed_error"].value or 0 for rates in separate])
    message = (
        f"Against their outcomes, the scores of {names[highest]!r} lie {points(gap)} "
        f"above those of {names[lowest]!r}. "
    )
    level: Level = "undetermined"
    if gap.high is not None and gap.high <= TOLERANCE:
        level, message = "pass", f"{message}That is within {100 * TOLERANCE:g} points."
    elif (gap.low or 0) > 0 and (gap.value or 0) > TOLERANCE:
        level = "fail" if (gap.low or 0) > TOLERANCE else "warn"
        message += "One score does not mean one risk in every group."
    else:
        message += f"Use more rows to tell if that is within {100 * TOLERANCE:g} points."
    return [*estimates, *each(between, by)], Finding("group-gap", level, by, message + aside)
