"""From the judge's replies to a table of verdicts, and from that to estimates and findings."""

import json
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from measurand.analysis.benchmark import Measured
from measurand.analysis.checks import conclude
from measurand.analysis.estimates import estimate, split
from measurand.analysis.judges import judges_itself, missing_verdicts, with_verdicts
from measurand.answers.scales import Scale
from measurand.core.records import Analysis, Run
from measurand.readouts.verdict import scale_of
from measurand.runs.judge_prompts import Mode
from measurand.stats.intervals import bounded_mean, mean_difference
from measurand.stats.prediction_powered import correlation
from measurand.studies.judge import audit
from measurand.studies.judge.audit import HUMAN, TOLERANCES, VERDICT, per_prompt
from measurand.studies.judge.verdicts import as_table, has_names, models_of
from measurand.studies.judge.win_rates import win_rates


def analyse(run: Run) -> Analysis:
    """The observations are a judge's replies to the `cases`, or else the saved verdicts."""
    observations = run.observations.sort("trial")
    if "asking" not in run.manifest:
        return _of_pairs(observations.drop("trial"), run)
    mode, judge = run.manifest["asking"]["mode"], run.manifest["model"]["name"]
    replies = with_verdicts(observations, mode).rename({"item": "prompt_id"})
    cases = run.tables["cases"].with_columns(judge=pl.lit(judge))
    if mode == "pairwise":
        analysis = _of_pairs(_pair_verdicts(cases, replies), run)
    else:
        scale = scale_of(json.loads(replies["fields"][0])) if mode == "rubric" else Scale(0, 1)
        analysis = _of_singles(_single_verdicts(cases, replies, scale), mode, scale)
    return replace(analysis, findings=[*missing_verdicts(replies), *analysis.findings])


def _pair_verdicts(cases: pl.DataFrame, replies: pl.DataFrame) -> pl.DataFrame:
    pair = ["prompt_id", "model_a", "model_b"]
    for order, name in enumerate(("first", "second")):
        columns = {name: "pick", f"{name}_value": "value"}
        in_order = replies.filter(order=order).select(*pair, **columns)
        cases = cases.join(in_order, on=pair, how="left", validate="1:1", maintain_order="left")
    verdict = (cases["first_value"] + cases["second_value"]) / 2
    return as_table({**cases.to_dict(), "verdict": verdict, "orders": 2})


def _single_verdicts(cases: pl.DataFrame, replies: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    least, span = scale.low, scale.high - scale.low
    values = replies.select("prompt_id", model="task", verdict=least + span * pl.col("value"))
    keys = ["prompt_id", "model"]
    return cases.join(values, on=keys, how="left", validate="1:1", maintain_order="left")


def _of_pairs(table: pl.DataFrame, run: Run) -> Analysis:
    baseline, family = run.manifest["baseline"], run.manifest["family"]
    difficulty: Mapping[str, float] | None = None
    if "difficulty" in run.tables:
        difficulty = dict(run.tables["difficulty"].iter_rows())
    measured, tallies = Measured(), []
    groups = [name for name in table.columns if name.startswith("by_")]
    for labels, rows in split(table, "judge", *groups):
        by = {name.removeprefix("by_"): value for name, value in labels.items()}
        if has_names(rows):
            rates, cautions = win_rates(rows, by, baseline, difficulty)
            measured.estimates += rates
            measured.notes += [*cautions, *judges_itself(by, models_of(rows))]
        audit.add_pair_audit(measured, rows, by, family)
        tallies.append({"by": by, **audit.counts(rows)})
    shown_baseline = baseline if has_names(table) else None
    details = {"mode": "pairwise", "baseline": shown_baseline, "pairs": tallies}
    findings = [*conclude(measured.checks, TOLERANCES), *measured.notes]
    return Analysis(measured.estimates, findings, details, tables={"verdicts": table})


def _of_singles(table: pl.DataFrame, mode: Mode, scale: Scale) -> Analysis:
    """`table` has `judge`, `prompt_id`, `model`, `verdict`, `human` and `chars`."""
    by, measured = {"judge": table["judge"][0]}, Measured()
    estimates, least, span = measured.estimates, scale.low, scale.high - scale.low
    name = "rubric_score" if mode == "rubric" else "accuracy"
    for labels, rows in split(table, "model"):
        mean = bounded_mean((per_prompt(rows, VERDICT) - least) / span)
        estimates.append(estimate(name, {**labels, **by}, mean.mapped(lambda x: least + span * x)))
    audit.add_no_verdict_rate(measured, table, by, "responses")
    judged, both = table.drop_nulls("verdict"), table.drop_nulls(["verdict", "human"])
    lengths = correlation(judged["chars"].to_numpy(), judged["verdict"].to_numpy())
    estimates.append(estimate("length_correlation", by, lengths))
    if both.height:
        gap = VERDICT - HUMAN
        # Half a point on a scale of 1 to 5, and as much of any other.
        near = span / 8 if mode == "rubric" else 0.5
        excess = mean_difference(per_prompt(both, gap / span)).mapped(lambda x: span * x)
        estimates += [
            estimate("agreement", by, bounded_mean(per_prompt(both, gap.abs() < near))),
            estimate("correlation", by, correlation(*both.select("verdict", "human").to_numpy().T)),
            estimate("leniency", by, excess),
        ]
    models = table["model"].unique(maintain_order=True).to_list()
    findings = [*conclude(measured.checks, TOLERANCES), *judges_itself(by, models)]
    tally = {"by": by, "responses": table.height, "without_verdict": table.height - judged.height}
    details = {"mode": mode, "pairs": [tally]}
    return Analysis(estimates, findings, details, tables={"verdicts": table})
