"""From an audit's observations, of one model on one task, to its result."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from measurand.analysis import perplexity
from measurand.analysis.benchmark import Measured, measure
from measurand.analysis.checks import SENSITIVITIES, Check, conclude
from measurand.analysis.estimates import By, split
from measurand.core.phrases import counted
from measurand.core.records import BASELINE, Finding, Result, Status
from measurand.prompts.labels import refer_to_each_other
from measurand.studies.audit import balance
from measurand.studies.audit.confidence import calibration
from measurand.studies.audit.debias import debiased
from measurand.studies.audit.effects import Effect, churn, effects, estimates_of, leans
from measurand.studies.audit.factors import CHANCE, MOVED, PROBE, SHIFTED, is_defensible
from measurand.studies.audit.readouts import against_first_readout, mismatch_by_variant, robustness
from measurand.studies.audit.spread import score_range
from measurand.studies.audit.verdict import verdict

ADVICE = {
    "instruction": "Publish the instruction with the score, and use one for all models.",
    "format": "Publish the exact prompt, and give the range over formats with the score.",
    "noise": "The score on clean questions may not hold for what people type.",
    "options": "The answers depend on what else is offered. Publish the options.",
    "shots": "Publish the shots, or average over draws with --resample-shots.",
    "dtype": "State the precision, and compare only runs that share it.",
    "temperature": "State the temperature, and evaluate at the one you deploy.",
}


def analyse(table: pl.DataFrame, tolerances: Mapping[str, float]) -> Result:
    out = measure(table)
    task = {"model": table["model"][0], "task": table["task"][0]}
    probes, table = table.filter(factor=PROBE), table.filter(pl.col("factor") != PROBE)
    items = table["item"].unique(maintain_order=True)
    out.details |= {"range": [], "calibration": []}
    by_readout = {}
    for by, rows in split(table, "readout", by=task):
        if by["readout"] == "perplexity":
            replied = rows.filter(pl.col("status") != Status.FAILED)
            for labels, part in split(replied, "factor", "variant", by=by):
                out.estimates += perplexity.of_documents(part, labels)
        else:
            by_readout[by["readout"]] = effects(rows, items)
            _add_readout(out, rows, probes, by_readout[by["readout"]], by)
    extremes, extent = score_range(by_readout, task) if len(by_readout) > 1 else ([], [])
    out.estimates += [*extremes, *against_first_readout(table, task)]
    out.details["range"] += extent
    compared, most_robust, steadiness = robustness(by_readout, task)
    mismatches, constraining = mismatch_by_variant(table, task, tolerances["readout-mismatch"])
    variants = table.select("factor", "variant").unique(maintain_order=True).rows()
    usual = table.filter(variant=BASELINE).unique("item", maintain_order=True)
    sizes = usual["options"].list.len().unique()
    details = {
        **out.details,
        "variants": [
            {"factor": factor, "variant": name, "defensible": is_defensible(factor, name)}
            for factor, name in variants
        ],
        "most_robust": most_robust,
        "even_share": 1 / sizes[0] if len(sizes) == 1 and sizes[0] else None,
        "tolerances": dict(tolerances),
    }
    findings = (
        *conclude(out.checks, tolerances),
        *out.notes,
        *_left_in_place(usual, variants, task),
    )
    result = Result("audit", (*out.estimates, *compared, *mismatches), findings, details)
    counts = usual.drop_nulls("target")["options"].list.len()
    chance = float((1 / counts).sum() / len(counts)) if 0 < len(counts) == usual.height else None
    if steadiness and "likelihood" in by_readout and ("order", "order-1") in variants:
        steadiness += " Likelihood hides the options, so their order and labels cannot move it."
    advice = verdict(result, chance, [steadiness, constraining])
    return replace(result, details={"verdict": advice, **details})


def _add_readout(
    out: Measured, rows: pl.DataFrame, probes: pl.DataFrame, found: list[Effect], by: By
) -> None:
    def of(factor: str) -> list[Effect]:
        return [e for e in found if e.factor == factor and e.variant not in (SHIFTED, MOVED)]

    checks: list[Check] = []
    if of("order"):
        estimates, check = balance.order_bias(rows, by)
        out.estimates += [*estimates, *debiased(rows, probes, by)]
        checks.append(check)
    if any(effect.factor == "labels" for effect in found):
        estimates, both = balance.label_and_position_bias(rows, of("labels"), by)
        out.estimates += estimates
        checks += both
    for factor, code in SENSITIVITIES.items():
        if own := of(factor):
            checks.append(Check(code, by, leans(own), ADVICE[factor], churn=churn(own)))
    if by["readout"] == "first-token" and rows["target"].count():
        estimates, check, curve = calibration(rows, by)
        out.estimates += estimates
        checks.append(check)
        out.details["calibration"].append(curve)
    # Sampled answers flip whatever the variant, so their flips are no fault of its.
    out.checks += [replace(check, churn=()) for check in checks] if of(CHANCE) else checks
    extremes, extent = score_range({by["readout"]: found}, by)
    out.estimates += [*extremes, *estimates_of(found, by)]
    out.details["range"] += extent


def _left_in_place(usual: pl.DataFrame, variants: list[tuple[str, ...]], by: By) -> list[Finding]:
    fixed = sum(refer_to_each_other(tuple(options)) for options in usual["options"].to_list())
    if not fixed or {"order", "labels"}.isdisjoint(factor for factor, _ in variants):
        return []
    message = (
        f"Order and labels were kept on {fixed:,} of {counted(usual.height, 'item')}, where an "
        'option such as "all of the above" refers to the others. The checks of bias leave them out.'
    )
    return [Finding("not-reordered", "undetermined", by, message)]
