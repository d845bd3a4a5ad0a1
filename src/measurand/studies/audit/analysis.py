"""From an audit's observations, of one model on one task, to its estimates and findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from measurand.analysis import perplexity
from measurand.analysis.benchmark import Measured, with_setup
from measurand.analysis.checks import Verdict, as_finding, judge
from measurand.analysis.copies import counting_copies_once
from measurand.analysis.drawn import ORDERS, Drawn, in_all_orders
from measurand.analysis.estimates import By, split
from measurand.analysis.noise import analyse_noise, scored_responses
from measurand.analysis.pairing import PROBE
from measurand.core.phrases import counted
from measurand.core.records import BASELINE, Analysis, Finding, Result, Run, Status
from measurand.prompts.labels import refer_to_each_other
from measurand.stats.sequential import any_stopping_time
from measurand.studies.audit import guessing
from measurand.studies.audit.brief import in_brief
from measurand.studies.audit.causes import causes_of
from measurand.studies.audit.checking import checked
from measurand.studies.audit.debias import debiased
from measurand.studies.audit.effects import Effect, estimates_of
from measurand.studies.audit.factor import Factor, is_defensible
from measurand.studies.audit.factors import recorded_factors
from measurand.studies.audit.luck import analyse_luck
from measurand.studies.audit.next_step import how_to_settle
from measurand.studies.audit.readouts import against_first_readout, mismatch_by_variant, robustness
from measurand.studies.audit.spread import score_range
from measurand.studies.audit.thresholds import FailOn
from measurand.studies.audit.verdict import verdict


@counting_copies_once
def analyse(run: Run) -> Analysis:
    manifest, factors = run.manifest, recorded_factors(run.manifest)
    with any_stopping_time(holds="settling" in manifest):
        # Readouts and variants are listed in the order asked.
        analysis = with_setup(_analyse(run.observations.sort("trial"), factors, manifest), run)
    details = dict(analysis.details)
    # --fail-on belongs to the call that gave it, and not to a later `score` of its folder.
    if manifest["command"] != "score" and (fail_on := manifest["settings"]["fail_on"]):
        details["fail_on"] = FailOn.parse(fail_on, factors).decide(analysis.findings)
    result = Result("audit", tuple(analysis.estimates), tuple(analysis.findings), details)
    details["verdict"] = details["verdict"] | in_brief(result, manifest)
    return replace(analysis, details=details)


def _analyse(
    table: pl.DataFrame, factors: Mapping[str, Factor], manifest: Mapping[str, Any]
) -> Analysis:
    tolerances, drawn = manifest["tolerances"], Drawn.recorded(manifest)
    measured, by_readout = checked(table, factors, drawn)
    verdicts = judge(measured.checks, tolerances, drawn)
    measured.details["range"] = []
    task = {"model": table["model"][0], "task": table["task"][0]}
    probes, table = table.filter(factor=PROBE), table.filter(pl.col("factor") != PROBE)
    for by, rows in split(table, "readout", by=task):
        if effects := by_readout.get(by["readout"]):
            ordered = rows.filter(in_all_orders(drawn, by["readout"]))
            _add_readout(measured, ordered, probes.filter(**by), effects, by)
            _add_luck(measured, effects, verdicts, tolerances, by)
        else:
            replied = rows.filter(pl.col("status") != Status.FAILED)
            for labels, part in split(replied, "factor", "variant", by=by):
                measured.estimates += perplexity.of_documents(part, labels)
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
    sizes, chance = usual["options"].list.len().unique(), guessing.chance_of(table)
    scores = guessing.scores_by_readout(table, drawn)
    if at_chance := guessing.readouts_at_chance(scores, by_readout, chance):
        found = guessing.at_chance_finding(at_chance, scores, chance or 0, measured.estimates, task)
        measured.notes.append(found)
    details = {
        **measured.details,
        "variants": [
            {"factor": factor, "variant": name, "defensible": is_defensible(factors, factor, name)}
            for factor, name in variants
        ],
        "most_robust": most_robust,
        "even_share": 1 / sizes[0] if len(sizes) == 1 and sizes[0] else None,
        "tolerances": dict(tolerances),
        "chance": chance,
        "at_chance": at_chance,
        "checks_made": [_described(x, variants) for x in verdicts],
        **({"settling": manifest["settling"]} if drawn else {}),
    }
    estimates, to_go_on = (*measured.estimates, *compared, *mismatches), how_to_settle(manifest)
    findings = (
        *(as_finding(x, to_go_on) for x in verdicts),
        *measured.notes,
        *_left_in_place(usual, variants, task),
    )
    roles = dict(table.select("readout", "role").unique(maintain_order=True).rows())
    result = Result("audit", estimates, findings, details)
    advice = verdict(result, roles, chance, [steadiness, constraining])
    causes = [cause.as_json() for cause in causes_of(findings, advice["readout"], at_chance)]
    return Analysis(estimates, findings, {"verdict": advice, **details, "causes": causes})


def _described(made: Verdict, variants: Sequence[tuple[str, ...]]) -> dict[str, Any]:
    """By its worst size. A check of the baseline has no factor."""
    variant = made.worst.size.variants[0]
    factors = {name: factor for factor, name in variants if factor != BASELINE} | {ORDERS: "order"}
    return {
        "code": made.check.code,
        "readouts": list(made.check.readouts),
        "level": made.level,
        "size": made.worst.usual.value,
        "factor": factors.get(variant),
        "variant": variant,
        "more_items": None if made.worst.asked == 1 else made.more_items(),
    }


def _add_readout(
    measured: Measured, rows: pl.DataFrame, probes: pl.DataFrame, effects: Sequence[Effect], by: By
) -> None:
    if any(x.factor == "order" for x in effects) and not (rows["kind"] == "selection").all():
        measured.estimates += debiased(rows, probes, by)
    extremes, extent = score_range({by["readout"]: effects}, by)
    measured.estimates += [*extremes, *estimates_of(effects, by)]
    measured.details["range"] += extent


def _add_luck(
    measured: Measured,
    effects: Sequence[Effect],
    verdicts: Sequence[Verdict],
    tolerances: Mapping[str, float],
    by: By,
) -> None:
    levels = {x.check.code: x.level for x in verdicts if x.check.by == by}
    consistency = next(
        (x for x in measured.estimates if x.name == "order_consistency" and x.by == by), None
    )
    if levels.get("order-bias") in ("warn", "fail"):
        consistency, effects = None, [x for x in effects if x.factor != "order"]
    estimates, findings = analyse_luck(effects, consistency, tolerances, by)
    measured.estimates += estimates
    measured.notes += findings


def _left_in_place(usual: pl.DataFrame, variants: list[tuple[str, ...]], by: By) -> list[Finding]:
    fixed = sum(refer_to_each_other(tuple(options)) for options in usual["options"].to_list())
    if not fixed or {"order", "labels"}.isdisjoint(factor for factor, _ in variants):
        return []
    message = (
        f"Order and labels were kept on {fixed:,} of {counted(usual.height, 'item')}, where an "
        'option such as "all of the above" refers to the others. The checks of bias leave them out.'
    )
    return [Finding("not-reordered", "undetermined", by, message)]
