"""Whether scores rank, whether they are probabilities, and whether that holds in each group."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, each
from measurand.core.phrases import decimal
from measurand.core.records import Finding, Level, Result
from measurand.stats import risk
from measurand.stats.calibration import null_errors, reliability
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, Interval, bounded_mean, mean
from measurand.studies.risk.groups import by_group

# For the calibration error.
TOLERANCE = 0.05
# A fit needs this many rows of each outcome.
LEAST_EACH = 10
HISTOGRAM_BINS = 20


def analyse(
    command: str,
    scores: Floats,
    labels: Floats,
    groups: pl.Series | None,
    by: By,
    *,
    threshold: float,
    seed: int,
    others: Mapping[str, Floats] | None = None,
) -> Result:
    """NaN is a missing score or label. `others` are baselines for the rows that have both."""
    rng, both = np.random.default_rng(seed), ~np.isnan(scores + labels)
    overall = {"mean_probability": mean(scores, within=(0, 1))}
    if not both.any():
        message = "No row has both a score and an outcome, so nothing says how good the scores are."
        finding = Finding("miscalibration", "undetermined", by, message)
        details: dict[str, Any] = {"histogram": {"scores": _histogram(scores)}}
        return Result(command, tuple(each(overall, by)), (finding,), details)
    scores, labels = scores[both], labels[both]
    own, null = risk.quality(scores, labels, rng), null_errors(scores, rng=rng)
    low, high = np.quantile(null, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    as_large = (1 + (null >= (own["ece"].value or 0) - 1e-12).sum()) / (1 + len(null))
    own |= overall | {
        "base_rate": bounded_mean(labels),
        "ece_null": Interval(float(np.median(null)), low, high, len(scores)),
        "p_value_ece": Interval(float(as_large), None, None, len(scores)),
    }
    columns = {"": own | risk.decisions(scores >= threshold, labels)}
    curves = {"the scores": scores}
    outcomes = {"negative": scores[labels == 0], "positive": scores[labels == 1]}
    details = {"threshold": threshold, "histogram": {k: _histogram(v) for k, v in outcomes.items()}}
    if min(map(len, outcomes.values())) >= LEAST_EACH:
        remade, decided = np.zeros(len(scores)), np.zeros(len(scores), bool)
        for held in risk.folds(labels, rng):
            seen = scores[~held], labels[~held]
            remade[held] = risk.apply_platt(scores[held], *risk.fit_platt(*seen))
            decided[held] = scores[held] >= (risk.best_threshold(*seen).value or 0)
        # Each fold has its own map, so an AUC over them all would not be that of any one.
        columns["recalibrated"] = {
            k: v for k, v in risk.quality(remade, labels, rng).items() if k != "auc"
        }
        columns["fitted"] = risk.decisions(decided, labels)
        columns["fitted"]["threshold"] = risk.best_threshold(scores, labels, rng)
        curves["the scores after recalibration on other rows"] = remade
        intercept, slope = risk.fit_platt(scores, labels)
        details["recalibration"] = {"intercept": intercept, "slope": slope}
    for name, theirs in (others or {}).items():
        columns[name] = risk.quality(theirs, labels, rng) | risk.decisions(
            theirs >= threshold, labels
        )
    estimates = [
        found
        for source, measured in columns.items()
        for found in each(measured, {**by, "source": source} if source else by)
    ]
    findings = [_calibration(own, by), _ranking(own, by), _skill(columns, by)]
    if groups is not None:
        more, said = by_group(scores, labels, groups.filter(both), by, threshold, rng)
        estimates, findings = [*estimates, *more], [*findings, said]
    details["calibration"] = [_curve(name, own, labels) for name, own in curves.items()]
    return Result(command, tuple(estimates), tuple(findings), details)


def _histogram(scores: Floats) -> Any:
    return np.histogram(scores[~np.isnan(scores)], HISTOGRAM_BINS, (0, 1))[0].tolist()


def _curve(name: str, scores: Floats, labels: Floats) -> dict[str, Any]:
    bins = [{"confidence": b.confidence, **asdict(b.outcome)} for b in reliability(scores, labels)]
    return {"of": name, "bins": bins}


def _calibration(own: Mapping[str, Interval], by: By) -> Finding:
    ece, level = own["ece"], "undetermined"
    message = (
        f"The calibration error is {decimal(ece)}, where exact probabilities would give "
        f"{decimal(own['ece_null'])}. "
    )
    if (ece.high or 0) <= TOLERANCE:
        level, message = "pass", f"{message}That is within the tolerance of {TOLERANCE}."
    elif (ece.value or 0) > TOLERANCE and (own["p_value_ece"].value or 0) < ALPHA:
        level = "fail" if (ece.low or 0) > TOLERANCE else "warn"
        message += "Do not read the scores as probabilities until they are recalibrated."
    else:
        message += f"Use more rows to tell if that is within {TOLERANCE}."
    return Finding("miscalibration", level, by, message)  # type: ignore[arg-type]


def _ranking(own: Mapping[str, Interval], by: By) -> Finding:
    auc, code = own["auc"], "weak-ranking"
    if auc.value is None:
        return Finding(code, "undetermined", by, "Every row has the same outcome.")
    message = f"The AUC is {decimal(auc)}, where chance is 0.5."
    if (auc.low or 0) > 0.5 or (auc.value == 1 and auc.n >= 2 * LEAST_EACH):
        return Finding(code, "pass", by, message)
    if (auc.high or 1) < 0.5 or (auc.value == 0 and auc.n >= 2 * LEAST_EACH):
        return Finding(code, "fail", by, f"{message} Check that the right outcome counts as yes.")
    if (auc.high or 1) < 0.5 + TOLERANCE:
        return Finding(code, "fail", by, f"{message} Higher scores do not mark the positive rows.")
    return Finding(
        code, "undetermined", by, f"{message} Use more rows to tell if they rank at all."
    )


def _skill(columns: Mapping[str, Mapping[str, Interval]], by: By) -> Finding:
    skill, code = columns[""]["brier_skill"], "low-skill"
    if skill.low is None or skill.high is None:
        return Finding(code, "undetermined", by, "Skill needs rows with each outcome.")
    level: Level = "pass" if skill.low > 0 else "fail" if skill.high <= 1e-9 else "undetermined"
    message = f"Brier skill is {decimal(skill)}, where giving every row the base rate has 0."
    for name in ("recalibrated", "logistic", "boosted"):
        if name in columns:
            message += f" {name.capitalize()}: {columns[name]['brier_skill'].value:z.3f}."
    return Finding(code, level, by, message + " The base rate serves as well." * (level == "fail"))
