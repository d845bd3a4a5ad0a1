"""A judge's scores, corrected by a few human ones, and what the judge was worth."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted, some
from measurand.core.records import Analysis, Estimate, Finding, Level, Run
from measurand.stats import prediction_powered as ppi
from measurand.stats.clusters import normal_quantile
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, Interval
from measurand.studies.debias.reader import analyse_marks

FEW_LABELS = 50
# With more groups, their differences are too many to give.
MOST_COMPARED = 30
BOUND = (
    "If scores are 0 or 1, the labelled rows are a uniform sample, and the judge agrees with the "
    "humans at least half the time and no more often than the humans give 1, then no unbiased "
    "method is worth more than twice the human labels (Dorner, Nastl and Hardt 2024)."
)


def analyse(run: Run) -> Analysis:
    return analyse_marks(run) if "marks" in run.manifest else _analyse_judge(run)


def _analyse_judge(run: Run) -> Analysis:
    """The observations have `group`, `unit`, `human` and `judge`.

    Rows of different groups that share a unit, such as a prompt, are paired in their difference.
    """
    table = run.observations.sort("trial")
    label, margin = run.manifest["group_label"], run.manifest["margin"]
    estimates, means, groups = list[Estimate](), {}, []
    scored = table.drop_nulls("judge")
    for (name,), rows in scored.group_by("group", maintain_order=True):
        by = {label: str(name)} if label else {}
        human, judge = (rows[column].to_numpy() for column in ("human", "judge"))
        of_group, mean, facts = _of_group(human, judge, by, margin)
        estimates += of_group
        groups.append({"by": by, **facts})
        if mean and mean.interval().low is not None:
            means[str(name)] = mean.value, rows.select("unit", influence=pl.Series(mean.influence))
    if label and len(means) <= MOST_COMPARED:
        estimates += _differences(means, label)
    # A row on a pair is in the table once for each of its models.
    left_out = (table.height - scored.height) // (2 if label and not run.manifest["by"] else 1)
    findings = [*_cautions(groups, left_out), _bound(groups)]
    details = {"groups": groups, "bound": BOUND, "without_judge": left_out}
    return Analysis(estimates, findings, details)


def _of_group(
    human: Floats, judge: Floats, by: By, margin: float | None
) -> tuple[list[Estimate], ppi.Mean | None, dict[str, Any]]:
    is_labelled = ~np.isnan(human)
    labels, predicted, n = human[is_labelled], judge[is_labelled], int(is_labelled.sum())
    facts: dict[str, Any] = {"rows": len(judge), "labels": n, "condition_holds": None}
    judge_mean = estimate("judge_mean", by, ppi.plain_mean(judge).interval())
    if n < 2:
        return (
            [Estimate("debiased_mean", by, None, None, None, len(judge)), judge_mean],
            None,
            facts,
        )
    mean, weight = ppi.debiased_mean(human, judge)
    classical, rho = ppi.plain_mean(labels), ppi.correlation(labels, predicted)
    interval = mean.interval()
    gain = classical.variance / mean.variance if interval.high is not None else None
    estimates = [
        estimate("debiased_mean", by, interval),
        estimate("human_mean", by, classical.interval()),
        judge_mean,
        Estimate("effective_labels", by, gain and n * gain, None, None, n),
        estimate("correlation", by, rho),
        estimate("efficiency_ceiling", by, _ceiling(rho)),
    ]
    facts |= {"judge_weight": weight, "selection_z": _selection(judge, is_labelled)}
    if np.isin(labels, (0, 1)).all() and np.isin(judge, (0, 1)).all() and np.ptp(labels):
        agreement = float((labels == predicted).mean())
        facts |= {"agreement": agreement, "condition_holds": 0.5 <= agreement <= classical.value}
    if interval.high is not None:
        target = margin or (interval.high - mean.value) / 2
        needed = ppi.labels_for(target, float(labels.var()), rho.value or 0, len(judge))
        more = None if needed is None else max(0, needed - n)
        facts["margin"] = target
        estimates.append(Estimate("more_labels_needed", by, more, None, None, n))
    return estimates, mean, facts


def _ceiling(rho: Interval) -> Interval:
    def ceiling(r: float | None) -> float | None:
        return None if r is None or abs(r) > 1 - 1e-9 else 1 / (1 - r * r)

    if rho.low is None or rho.high is None:
        return Interval(ceiling(rho.value), None, None, rho.n)
    least, most = max(rho.low, -rho.high, 0), max(-rho.low, rho.high)
    return Interval(ceiling(rho.value), ceiling(least), ceiling(most), rho.n)


def _selection(judge: Floats, is_labelled: Any) -> float:
    """How far the judge scores the labelled rows apart from the rest, in standard errors."""
    if is_labelled.all() or not np.ptp(judge):
        return 0.0
    error = judge.std() * math.sqrt(1 / is_labelled.sum() + 1 / (~is_labelled).sum())
    return float((judge[is_labelled].mean() - judge[~is_labelled].mean()) / error)


def _differences(means: Mapping[str, tuple[float, pl.DataFrame]], label: str) -> Iterator[Estimate]:
    for name, other in combinations(means, 2):
        (value, rows), (other_value, other_rows) = means[name], means[other]
        both = pl.concat([rows, other_rows.with_columns(-pl.col("influence"))])
        influence = both.group_by("unit", maintain_order=True).sum()["influence"].to_numpy()
        difference = ppi.Mean(value - other_value, influence).interval()
        yield estimate("debiased_difference", {label: name, "against": other}, difference)


def _named(groups: list[dict[str, Any]]) -> str:
    names = [value for group in groups for value in group["by"].values()]
    return f" for {some(names)}" if names else ""


def _cautions(groups: list[dict[str, Any]], unjudged: int) -> Iterator[Finding]:
    if unjudged:
        message = f"Left out: {counted(unjudged, 'row')} with no score from the judge."
        yield Finding("missing", "warn", {}, message)
    if few := [group for group in groups if group["labels"] < FEW_LABELS or "margin" not in group]:
        message = (
            f"There are under {FEW_LABELS} human labels, or they are all alike{_named(few)}, so an "
            "interval is absent or too narrow. --draw picks more rows to label."
        )
        yield Finding("few-human-labels", "warn", {}, message)
    limit = normal_quantile(ALPHA / 5 / max(len(groups), 1))
    if odd := [group for group in groups if abs(group.get("selection_z", 0)) > limit]:
        message = (
            f"The judge scores the labelled rows unlike the rest{_named(odd)}. The correction "
            "holds only if they were drawn at random: draw them with --draw."
        )
        yield Finding("human-labels-not-random", "fail", {}, message)


def _bound(groups: list[dict[str, Any]]) -> Finding:
    states = {
        True: "The condition holds{}, so expect little from this judge.",
        False: "The condition does not hold{}, so only its correlation with people limits it.",
        None: "The condition cannot be judged{}: it needs varied labels, and scores of 0 or 1.",
    }
    parts = {state: [x for x in groups if x["condition_holds"] is state] for state in states}
    sentences = [
        states[state].format(_named(part) if len(part) < len(groups) else "")
        for state, part in parts.items()
        if part
    ]
    level: Level = "warn" if parts[True] else "undetermined" if parts[None] else "pass"
    return Finding("factor-two-bound", level, {}, " ".join([BOUND, *sentences]))
