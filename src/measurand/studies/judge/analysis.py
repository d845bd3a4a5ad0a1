"""From a table of verdicts to the result: on pairs, or on single responses."""

from collections.abc import Iterator, Mapping

import polars as pl

from measurand.analysis.judges import judges_itself
from measurand.analysis.checks import Check, conclude, share
from measurand.analysis.estimates import By, estimate, split
from measurand.core.phrases import listed, percent
from measurand.core.records import Estimate, Finding, Result
from measurand.stats.intervals import ALPHA, Interval, bounded_mean, mean_difference
from measurand.stats.prediction_powered import correlation
from measurand.runs.judge_prompts import Mode
from measurand.studies.judge.audit import TOLERANCES, audit, counts, per_prompt
from measurand.studies.judge.win_rates import win_rates


def of_pairs(
    table: pl.DataFrame,
    *,
    baseline: str | None,
    family: str | None = None,
    difficulty: Mapping[str, float] | None = None,
) -> Result:
    estimates, checks, notes, tallies = list[Estimate](), list[Check](), list[Finding](), []
    groups = [name for name in table.columns if name.startswith("by_")]
    named = False
    for labels, rows in split(table, "judge", *groups):
        by = {name.removeprefix("by_"): value for name, value in labels.items()}
        models = pl.concat([rows["model_a"], rows["model_b"]]).unique(maintain_order=True).to_list()
        # Outputs with no names are no contestants.
        if set(models) != {"output_1", "output_2"}:
            named = True
            rates, cautions = win_rates(rows, by, baseline, difficulty)
            estimates += rates
            notes += [*cautions, *judges_itself(by, models)]
        checked = audit(rows, by, family)
        estimates += checked.estimates
        checks += checked.checks
        notes += checked.notes
        tallies.append({"by": by, **counts(rows)})
    details = {"mode": "pairwise", "baseline": baseline if named else None, "pairs": tallies}
    return Result("judge", tuple(estimates), (*conclude(checks, TOLERANCES), *notes), details)


def of_singles(table: pl.DataFrame, mode: Mode) -> Result:
    """`table` has `judge`, `prompt_id`, `model`, `verdict`, `human` and `chars`.

    A rubric's verdicts run from 1 to 5, and those against a reference from 0 to 1.
    """
    by, estimates = {"judge": table["judge"][0]}, list[Estimate]()
    least, span = (1, 4) if mode == "rubric" else (0, 1)
    for labels, rows in split(table, "model"):
        found = bounded_mean((per_prompt(rows, pl.col("verdict")) - least) / span)
        name = "rubric_score" if mode == "rubric" else "accuracy"
        estimates.append(estimate(name, {**labels, **by}, _stretched(found, least, span)))
    lost = share(
        per_prompt(table, pl.col("verdict").is_null()),
        lambda found: f"{percent(found)} of the responses lack a verdict.",
    )
    estimates.append(estimate("no_verdict_rate", by, lost.interval(ALPHA)))
    judged, both = table.drop_nulls("verdict"), table.drop_nulls(["verdict", "human"])
    lengths = correlation(judged["chars"].to_numpy(), judged["verdict"].to_numpy())
    estimates.append(estimate("length_correlation", by, lengths))
    if both.height:
        gap = pl.col("verdict") - pl.col("human")
        excess = _stretched(mean_difference(per_prompt(both, gap / span)), 0, span)
        estimates += [
            estimate("agreement", by, bounded_mean(per_prompt(both, gap.abs() < 0.5))),
            estimate("correlation", by, correlation(*both.select("verdict", "human").to_numpy().T)),
            estimate("leniency", by, excess),
        ]
    check = Check("unreadable", by, [lost], "They are left out, and need not be like the rest.")
    models = table["model"].unique(maintain_order=True).to_list()
    findings = (*conclude([check], TOLERANCES), *judges_itself(by, models))
    tally = {"by": by, "responses": table.height, "without_verdict": table.height - judged.height}
    return Result("judge", tuple(estimates), findings, {"mode": mode, "pairs": [tally]})


def _stretched(found: Interval, least: float, span: float) -> Interval:
    value, low, high = (
        None if x is None else least + span * x for x in (found.value, found.low, found.high)
    )
    return Interval(value, low, high, found.n)
