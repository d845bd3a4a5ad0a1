"""From the passes' margins to each model's gates, and the decision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np
import polars as pl

from measurand.analysis.checks import TOLERANCES
from measurand.analysis.estimates import By, estimate, split
from measurand.analysis.served import CENSORED, of_server
from measurand.backends.protocol import NOT_FINITE
from measurand.core.records import Estimate, Finding, Level, Result, Status
from measurand.stats.intervals import Interval
from measurand.stats.scales import Key, Scale
from measurand.studies.gate import statement
from measurand.studies.gate.protocol import Protocol, Stage
from measurand.studies.gate.standing import Check, Standing

# A pass that asking again could mend. Logits that are not finite belong to the model.
UNFINISHED = (pl.col("status") == Status.FAILED) & (pl.col("error") != NOT_FINITE.error)
_CAUSE = (
    pl.when(pl.col("margin").is_not_null())
    .then(None)
    .when(UNFINISHED)
    .then(pl.lit("failed"))
    .when(CENSORED)
    .then(pl.lit("censored"))
    .when(pl.col("truncated") > 0)
    .then(pl.lit("truncated"))
    .when(pl.col("status").is_in([Status.ANSWERED, Status.FAILED]))
    .then(pl.lit("not finite"))
    .otherwise(pl.col("status").str.replace("_", " "))
)


def analyse(table: pl.DataFrame, protocol: Protocol, stage: Stage) -> Result:
    """`table` holds each model's passes of `stage` in their order, and any fitting passes."""
    estimates, standings, notes = list[Estimate](), [], list[Finding]()
    for model, own in split(table, "model"):
        rows = own.filter(factor=stage)
        by = {**model, "task": protocol.name, "readout": protocol.readout.name}
        found = _statistics(rows, protocol)
        estimates += [estimate(name, _labelled(by, name, of), i) for (name, of), i in found.items()]
        causes = own.select(cause=_CAUSE).drop_nulls().group_by("cause", maintain_order=True).len()
        missing = dict(causes.rows())
        checks = list(_checks(found, protocol, sum(missing.values())))
        standings.append(Standing(model["model"], own.height, missing, checks))
        notes += [*_off_label(rows, model), *of_server(own, model)]
    failed = table.filter(UNFINISHED)
    chosen = None if failed.height else _choose(standings, protocol)
    decision = statement.decision(stage, chosen, standings, protocol, failed["error"].to_list())
    details = {
        "decision": decision.code.upper() if decision.code != "incomplete" else None,
        "selected": chosen,
        "stage": stage,
        "corrected_factors": list(protocol.corrected_factors),
        "models": [{**asdict(own), "eligible": own.eligible} for own in standings],
        "statement": statement.scope(decision.code, chosen, standings, protocol),
    }
    findings = [finding for own in standings for finding in statement.of_model(own, protocol)]
    notes += lenient_design(protocol, stage)
    return Result("gate", tuple(estimates), (decision, *findings, *notes), details)


def lenient_design(protocol: Protocol, stage: Stage) -> Iterator[Finding]:
    ideals = np.array([one.ideal for one in protocol.of(stage).values()])
    sign_alone = np.corrcoef(np.sign(ideals), ideals)[0, 1] if np.ptp(np.sign(ideals)) else 0
    if sign_alone >= protocol.gates.ratio_correlation:
        message = (
            f"A margin that knows only the sign correlates {sign_alone:.3f} with the ideals under "
            f"'{stage}', and would pass. Spread their magnitudes, with some near 0."
        )
        yield Finding("lenient-design", "warn", {}, message)


def measurements(table: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
    """The corrected margins. One is null if any of its passes has none."""
    keys = ["model", "stage", "item", "ideal", *(f"level_{name}" for name in protocol.factors)]
    margin = pl.when(pl.col("margin").null_count() == 0).then(pl.col("margin").mean())
    staged = table.rename({"factor": "stage"})
    return staged.group_by(keys, maintain_order=True).agg(margin=margin, passes=pl.len())


def _statistics(rows: pl.DataFrame, protocol: Protocol) -> dict[Key, Interval]:
    shape, gates = (-1, *map(len, protocol.levels.values())), protocol.gates
    scale = Scale(
        rows["margin"].to_numpy().reshape(shape),
        rows["ideal"].to_numpy()[:: protocol.passes_a_stimulus],
        list(protocol.factors),
        list(protocol.corrected_factors),
        gates.least_signal,
    )
    found = {
        ("high_margin_accuracy", ""): scale.accuracy(scale.corrected, gates.high_margin),
        ("pass_accuracy", ""): scale.accuracy(scale.margins, gates.high_margin),
        **scale.statistics(np.random.default_rng(0)),
    }
    if rows["label_mass"].count():
        found["label_mass", ""] = scale.share(rows["label_mass"].to_numpy().reshape(shape))
    return found


def _off_label(rows: pl.DataFrame, by: By) -> Iterator[Finding]:
    mass = rows.select(pl.mean("label_mass")).item()
    if mass is not None and 1 - mass > TOLERANCES["low-label-mass"]:
        message = (
            f"The two labels hold {mass:.1%} of the first token's probability, and the commonest "
            f"top token is {rows['top_token'].drop_nulls().mode().sort()[0]!r}. The margin "
            "compares replies that the model would seldom give."
        )
        yield Finding("low-label-mass", "warn", by, message)


def _labelled(by: By, name: str, of: str) -> By:
    return {**by, "sign" if name == "within_sign_correlation" else "factor": of} if of else by


def _checks(found: Mapping[Key, Interval], protocol: Protocol, missing: int) -> Iterator[Check]:
    gates = protocol.gates
    thresholds = {
        ("high_margin_accuracy", ""): gates.high_margin_accuracy,
        ("signal", ""): gates.least_signal,
        ("ratio_correlation", ""): gates.ratio_correlation,
        **{("cross_correlation", name): x for name, x in gates.cross_correlation.items()},
        **{("nuisance_ratio", name): gates.nuisance_ratio for name in protocol.levels},
    }
    yield Check("missing_passes", None, missing, "=", 0, "fail" if missing else "pass")
    for (name, factor), threshold in thresholds.items():
        value, below = found[name, factor].value, name == "nuisance_ratio"
        met = value is not None and (value < threshold if below else value >= threshold)
        # What is missing need not be like what is there.
        level: Level = "pass" if met else "fail"
        level = "undetermined" if missing and (met or value is None) else level
        yield Check(name, factor or None, value, "<" if below else ">=", threshold, level)


def _choose(standings: Sequence[Standing], protocol: Protocol) -> str | None:
    """Ties go to the model listed first."""

    def rank(own: Standing) -> float:
        if protocol.selection == "highest-correlation":
            return -own.largest("ratio_correlation")
        return own.largest("nuisance_ratio") if protocol.selection == "lowest-nuisance" else 0

    best = min((own for own in standings if own.eligible), key=rank, default=None)
    return best.model if best else None
