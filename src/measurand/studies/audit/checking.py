"""An audit's checks: all that a look between two rounds needs, and where its analysis begins."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from measurand.analysis.benchmark import Measured, measure
from measurand.analysis.checks import Check, Verdict, judge
from measurand.analysis.copies import find_copies, merge_copies
from measurand.analysis.drawn import Drawn
from measurand.analysis.estimates import By, split
from measurand.analysis.pairing import PROBE
from measurand.analysis.translations import PROBLEM
from measurand.core.records import Run
from measurand.stats.sequential import any_stopping_time
from measurand.studies.audit import balance, guessing
from measurand.studies.audit.challenge import analyse_challenges
from measurand.studies.audit.confidence import calibration
from measurand.studies.audit.confounds import confounds
from measurand.studies.audit.effects import Effect, effects_of, leans
from measurand.studies.audit.factor import Factor
from measurand.studies.audit.factors import CHALLENGE, MOVED, SHIFTED

# Those of an audit's estimates, which a user's group of the same name must not pass for.
LABELS = ("factor", "variant", "method", "label", "position", "option", "against")


def checked(
    table: pl.DataFrame, factors: Mapping[str, Factor], drawn: Drawn | None
) -> tuple[Measured, dict[str, list[Effect]]]:
    """The checks with the estimates that come with them, and each readout's effects."""
    measured = measure(table, LABELS, drawn)
    measured.details["calibration"] = []
    task = {"model": table["model"][0], "task": table["task"][0]}
    table = table.filter(pl.col("factor") != PROBE, pl.col("role") != "document")
    items = table.select(PROBLEM).to_series().unique(maintain_order=True)
    by_readout, readouts = {}, table["readout"].unique().to_list()
    for by, rows in split(table, "readout", by=task):
        effects = by_readout[by["readout"]] = effects_of(rows, items, factors)
        _add_checks(measured, rows, effects, factors, by, readouts)
    return measured, by_readout


def open_to_settling(
    tasks: Sequence[Mapping[str, Any]],
    factors: Mapping[str, Factor],
    tolerances: Mapping[str, float],
    table: pl.DataFrame,
    drawn: Drawn,
) -> list[Verdict]:
    """The verdicts, less the open ones of a readout by which the model surely only guesses."""
    copies, _ = find_copies(Run({"tasks": tasks}, table))
    table = merge_copies(table, copies) if copies.height else table
    with any_stopping_time():
        measured, by_readout = checked(table, factors, drawn)
        scores, chance = guessing.scores_by_readout(table, drawn), guessing.chance_of(table)
        moot = guessing.readouts_at_chance(scores, by_readout, chance, guessing.SURELY)
    return [
        verdict
        for verdict in judge(measured.checks, tolerances, drawn)
        if verdict.level in ("pass", "fail") or not set(verdict.check.readouts) <= set(moot)
    ]


def _add_checks(
    measured: Measured,
    rows: pl.DataFrame,
    effects: Sequence[Effect],
    factors: Mapping[str, Factor],
    by: By,
    readouts: Sequence[str],
) -> None:
    def of(factor: str) -> list[Effect]:
        return [e for e in effects if e.factor == factor and e.variant not in (SHIFTED, MOVED)]

    checks = measured.checks
    is_selection = (rows["kind"] == "selection").all()
    if is_selection:
        checks += balance.of_selections(effects, by)
    elif of("order"):
        estimates, check = balance.order_bias(rows, by)
        measured.estimates += estimates
        checks.append(check)
    if not is_selection and any(effect.factor == "labels" for effect in effects):
        estimates, both = balance.label_and_position_bias(rows, of("labels"), by, readouts)
        measured.estimates += estimates
        checks += both
    for factor in factors.values():
        if factor.name == CHALLENGE and of(CHALLENGE):
            estimates, check = analyse_challenges(rows, by)
            measured.estimates += estimates
            checks.append(check)
        elif factor.code and (varied := of(factor.name)):
            advice = " ".join([*confounds(rows, factor.name), factor.advice])
            checks.append(Check(factor.code, by, leans(varied), advice))
    if by["readout"] == "first-token" and rows["target"].count():
        estimates, check, curve = calibration(rows, by)
        measured.estimates += estimates
        checks.append(check)
        measured.details["calibration"].append(curve)
