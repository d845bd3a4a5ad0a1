"""From an audit's observations, of one model on one task, to its estimates and findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from measurand.analysis import perplexity
from measurand.analysis.benchmark import Measured, measure, with_setup
from measurand.analysis.checks import Check, conclude
from measurand.analysis.copies import counting_copies_once
from measurand.analysis.estimates import By, split
from measurand.analysis.noise import analyse_noise, scored_responses
from measurand.analysis.pairing import PROBE
from measurand.analysis.translations import PROBLEM
from measurand.core.phrases import counted
from measurand.core.records import BASELINE, Analysis, Finding, Result, Run, Status
from measurand.prompts.labels import refer_to_each_other
from measurand.studies.audit import balance
from measurand.studies.audit.challenge import analyse_challenges
from measurand.studies.audit.confidence import calibration
from measurand.studies.audit.confounds import confounds
from measurand.studies.audit.debias import debiased
from measurand.studies.audit.effects import Effect, churn, effects_of, estimates_of, leans
from measurand.studies.audit.factor import Factor, is_defensible
from measurand.studies.audit.factors import CHALLENGE, CHANCE, MOVED, SHIFTED, recorded_factors
from measurand.studies.audit.readouts import against_first_readout, mismatch_by_variant, robustness
from measurand.studies.audit.spread import score_range
from measurand.studies.audit.thresholds import FailOn
from measurand.studies.audit.verdict import verdict

# Those of an audit's estimates, which a user's group of the same name must not pass for.
LABELS = ("factor", "variant", "method", "label", "position", "option", "against")


@counting_copies_once
def analyse(run: Run) -> Analysis:
    manifest, factors = run.manifest, recorded_factors(run.manifest)
    # Readouts and variants are listed in the order asked.
    analysis = _analyse(run.observations.sort("trial"), factors, manifest["tolerances"])
    # --fail-on belongs to the call that gave it, and not to a later `score` of its folder.
    if manifest["command"] != "score" and (fail_on := manifest["settings"]["fail_on"]):
        decision = FailOn.parse(fail_on, factors).decide(analysis.findings)
        analysis = replace(analysis, details={**analysis.details, "fail_on": decision})
    return with_setup(analysis, run)


def _analyse(
    table: pl.DataFrame, factors: Mapping[str, Factor], tolerances: Mapping[str, float]
) -> Analysis:
    measured = measure(table, LABELS)
    measured.details |= {"range": [], "calibration": []}
    task = {"model": table["model"][0], "task": table["task"][0]}
    probes, table = table.filter(factor=PROBE), table.filter(pl.col("factor") != PROBE)
    items = table.select(PROBLEM).to_series().unique(maintain_order=True)
    by_readout: dict[str, list[Effect]] = {}
    for by, rows in split(table, "readout", by=task):
        if rows["role"][0] == "document":
            replied = rows.filter(pl.col("status") != Status.FAILED)
            for labels, part in split(replied, "factor", "variant", by=by):
                measured.estimates += perplexity.of_documents(part, labels)
        else:
            effects = by_readout[by["readout"]] = effects_of(rows, items, factors)
            _add_readout(measured, rows, probes.filter(**by), effects, factors, by)
    for by, rows in scored_responses(table):
        noise, notes = analyse_noise(by, rows)
        measured.estimates += noise
        measured.notes += notes
    if len(by_readout) > 1:
        extremes, extent = score_range(by_readout, task)
        measured.estimates += [*extremes, *against_first_readout(table, task)]
        measured.details["range"] += extent
    compared, most_robust, steadiness = robustness(by_readout, task)
    mismatches, constraining = mismatch_by_variant(table, task, tolerances["readout-mismatch"])
    variants = table.select("factor", "variant").unique(maintain_order=True).rows()
    if steadiness and "likelihood" in by_readout and ("order", "order-1") in variants:
        steadiness += " Likelihood hides the options, so their order and labels cannot move it."
    usual = table.filter(variant=BASELINE).unique("item", maintain_order=True)
    sizes = usual["options"].list.len().unique()
    details = {
        **measured.details,
        "variants": [
            {"factor": factor, "variant": name, "defensible": is_defensible(factors, factor, name)}
            for factor, name in variants
        ],
        "most_robust": most_robust,
        "even_share": 1 / sizes[0] if len(sizes) == 1 and sizes[0] else None,
        "tolerances": dict(tolerances),
    }
    estimates = (*measured.estimates, *compared, *mismatches)
    findings = (
        *conclude(measured.checks, tolerances),
        *measured.notes,
        *_left_in_place(usual, variants, task),
    )
    advice = verdict(
        Result("audit", estimates, findings, details),
        dict(table.select("readout", "role").unique(maintain_order=True).rows()),
        _accuracy_of_guessing(usual),
        [steadiness, constraining],
    )
    return Analysis(estimates, findings, {"verdict": advice, **details})


def _add_readout(
    measured: Measured,
    rows: pl.DataFrame,
    probes: pl.DataFrame,
    effects: Sequence[Effect],
    factors: Mapping[str, Factor],
    by: By,
) -> None:
    def of(factor: str) -> list[Effect]:
        return [e for e in effects if e.factor == factor and e.variant not in (SHIFTED, MOVED)]

    checks: list[Check] = []
    is_selection = (rows["kind"] == "selection").all()
    if is_selection:
        checks += balance.of_selections(effects, by)
    elif of("order"):
        estimates, check = balance.order_bias(rows, by)
        measured.estimates += [*estimates, *debiased(rows, probes, by)]
        checks.append(check)
    if not is_selection and any(effect.factor == "labels" for effect in effects):
        estimates, both = balance.label_and_position_bias(rows, of("labels"), by)
        measured.estimates += estimates
        checks += both
    for factor in factors.values():
        if factor.name == CHALLENGE and of(CHALLENGE):
            estimates, check = analyse_challenges(rows, by)
            measured.estimates += estimates
            checks.append(check)
        elif factor.code and (varied := of(factor.name)):
            advice = " ".join([*confounds(rows, factor.name), factor.advice])
            checks.append(Check(factor.code, by, leans(varied), advice, churn=churn(varied)))
    if by["readout"] == "first-token" and rows["target"].count():
        estimates, check, curve = calibration(rows, by)
        measured.estimates += estimates
        checks.append(check)
        measured.details["calibration"].append(curve)
    # Sampled answers flip whatever the variant, so their flips are no fault of its.
    measured.checks += [replace(check, churn=()) for check in checks] if of(CHANCE) else checks
    extremes, extent = score_range({by["readout"]: effects}, by)
    measured.estimates += [*extremes, *estimates_of(effects, by)]
    measured.details["range"] += extent


def _accuracy_of_guessing(usual: pl.DataFrame) -> float | None:
    if usual["target"].null_count():
        return None
    return float((1 / usual["options"].list.len()).sum() / usual.height)


def _left_in_place(usual: pl.DataFrame, variants: list[tuple[str, ...]], by: By) -> list[Finding]:
    fixed = sum(refer_to_each_other(tuple(options)) for options in usual["options"].to_list())
    if not fixed or {"order", "labels"}.isdisjoint(factor for factor, _ in variants):
        return []
    message = (
        f"Order and labels were kept on {fixed:,} of {counted(usual.height, 'item')}, where an "
        'option such as "all of the above" refers to the others. The checks of bias leave them out.'
    )
    return [Finding("not-reordered", "undetermined", by, message)]
