"""Whether scores rank, whether they are probabilities, and whether that holds in each group."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, each
from measurand.core.phrases import decimal
from measurand.core.records import Analysis, Finding, Level, Run
from measurand.stats import risk
from measurand.stats.calibration import null_errors, reliability
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, Interval, bounded_mean, mean
from measurand.studies.calibration.groups import by_group

# For the calibration error.
TOLERANCE = 0.05
# A fit needs this many rows of each outcome.
LEAST_EACH = 10
HISTOGRAM_BINS = 20


def analyse(run: Run) -> Analysis:
    rows = run.observations.sort("row")
    analysis = assess(rows, {}, run.manifest["threshold"], run.manifest["seed"])
    if absent := rows.height - rows.drop_nulls(["score", "label"]).height:
        message = (
            f"{absent:,} of {rows.height:,} rows lack a score or an outcome, and are left out."
        )
        missing = Finding("missing", "warn", {}, message)
        return replace(analysis, findings=[*analysis.findings, missing])
    return analysis


def assess(
    rows: pl.DataFrame, by: By, threshold: float, seed: int, baselines: Sequence[str] = ()
) -> Analysis:
    """`rows` has a score, a label and a group, each of which may be null, and the `baselines`."""
    rng, all_scores = np.random.default_rng(seed), rows["score"].to_numpy()
    overall = {"mean_probability": mean(all_scores, within=(0, 1))}
    rows = rows.drop_nulls(["score", "label"])
    if rows.is_empty():
        message = "No row has both a score and an outcome, so nothing says how good the scores are."
        finding = Finding("miscalibration", "undetermined", by, message)
        details: dict[str, Any] = {"histogram": {"scores": _histogram(all_scores)}}
        return Analysis(list(each(overall, by)), [finding], details)
    scores, labels = rows["score"].to_numpy(), rows["label"].to_numpy()
    quality, null = risk.quality(scores, labels, rng), null_errors(scores, rng=rng)
    low, high = np.quantile(null, [ALPHA / 2, 1 - ALPHA / 2]).tolist()
    as_large = (1 + (null >= (quality["ece"].value or 0) - 1e-12).sum()) / (1 + len(null))
    quality |= overall | {
        "base_rate": bounded_mean(labels),
        "ece_null": Interval(float(np.median(null)), low, high, len(scores)),
        "p_value_ece": Interval(float(as_large), None, None, len(scores)),
    }
    by_source = {"": quality | risk.decisions(scores >= threshold, labels)}
    curves = [_curve("the scores", scores, labels)]
    outcomes = {"negative": scores[labels == 0], "positive": scores[labels == 1]}
    details = {"threshold": threshold, "histogram": {k: _histogram(v) for k, v in outcomes.items()}}
    if min(map(len, outcomes.values())) >= LEAST_EACH:
        recalibrated, decided = _cross_fitted(scores, labels, rng)
        by_source["recalibrated"] = risk.quality(recalibrated, labels, rng)
        # Each fold has its own map, so an AUC over them all would not be that of any one.
        del by_source["recalibrated"]["auc"]
        by_source["fitted"] = risk.decisions(decided, labels)
        by_source["fitted"]["threshold"] = risk.best_threshold(scores, labels, rng)
        curves.append(_curve("the scores after recalibration on other rows", recalibrated, labels))
        intercept, slope = risk.fit_platt(scores, labels)
        details["recalibration"] = {"intercept": intercept, "slope": slope}
    for name in baselines:
        baseline = rows[name].to_numpy()
        by_source[name] = risk.quality(baseline, labels, rng)
        by_source[name] |= risk.decisions(baseline >= threshold, labels)
    estimates = [
        estimate
        for source, measured in by_source.items()
        for estimate in each(measured, {**by, "source": source} if source else by)
    ]
    findings = [_calibration(quality, by), _ranking(quality["auc"], by), _skill(by_source, by)]
    if rows["group"].count():
        group_estimates, group_gap = by_group(scores, labels, rows["group"], by, threshold, rng)
        estimates += group_estimates
        findings.append(group_gap)
    return Analysis(estimates, findings, details | {"calibration": curves})


def _cross_fitted(
    scores: Floats, labels: Floats, rng: np.random.Generator
) -> tuple[Floats, risk.Mask]:
    """Each row's recalibrated score and its decision, by fits on the other folds."""
    recalibrated, decided = np.zeros(len(scores)), np.zeros(len(scores), bool)
    for held in risk.folds(labels, rng):
        seen = scores[~held], labels[~held]
        recalibrated[held] = risk.apply_platt(scores[held], *risk.fit_platt(*seen))
        decided[held] = scores[held] >= (risk.best_threshold(*seen).value or 0)
    return recalibrated, decided


def _histogram(scores: Floats) -> Any:
    return np.histogram(scores[~np.isnan(scores)], HISTOGRAM_BINS, (0, 1))[0].tolist()


def _curve(name: str, scores: Floats, labels: Floats) -> dict[str, Any]:
    bins = [{"confidence": b.confidence, **asdict(b.outcome)} for b in reliability(scores, labels)]
    return {"of": name, "bins": bins}


def _calibration(quality: Mapping[str, Interval], by: By) -> Finding:
    ece = quality["ece"]
    level: Level = "undetermined"
    message = (
        f"The calibration error is {decimal(ece)}, where exact probabilities would give "
        f"{decimal(quality['ece_null'])}. "
    )
    if (ece.high or 0) <= TOLERANCE:
        level, message = "pass", f"{message}That is within the tolerance of {TOLERANCE}."
    elif (ece.value or 0) > TOLERANCE and (quality["p_value_ece"].value or 0) < ALPHA:
        level = "fail" if (ece.low or 0) > TOLERANCE else "warn"
        message += "Do not read the scores as probabilities until they are recalibrated."
    else:
        message += f"Use more rows to tell if that is within {TOLERANCE}."
    return Finding("miscalibration", level, by, message)


def _ranking(auc: Interval, by: By) -> Finding:
    code = "weak-ranking"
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


def _skill(by_source: Mapping[str, Mapping[str, Interval]], by: By) -> Finding:
    skill, code = by_source[""]["brier_skill"], "low-skill"
    if skill.low is None or skill.high is None:
        return Finding(code, "undetermined", by, "Skill needs rows with each outcome.")
    level: Level = "pass" if skill.low > 0 else "fail" if skill.high <= 1e-9 else "undetermined"
    message = f"Brier skill is {decimal(skill)}, where giving every row the base rate has 0."
    for name in ("recalibrated", "logistic", "boosted"):
        if name in by_source:
            message += f" {name.capitalize()}: {by_source[name]['brier_skill'].value:z.3f}."
    if level == "fail":
        message += " The base rate serves as well."
    return Finding(code, level, by, message)
