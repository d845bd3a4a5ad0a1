"""From the passes' observations to each model's gates, and the decision."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, estimate
from measurand.analysis.obstacles import label_mass_finding
from measurand.analysis.served import CENSORED, of_server
from measurand.backends.protocol import NOT_FINITE
from measurand.core.records import Analysis, Estimate, Finding, Level, Run, Status
from measurand.stats.intervals import Interval
from measurand.stats.scales import Key, Scale
from measurand.studies.gate import statement
from measurand.studies.gate.margins import Fit, scored, with_margins
from measurand.studies.gate.protocol import Protocol, Stage, parse_protocol
from measurand.studies.gate.standing import GateOutcome, Standing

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


def analyse(run: Run) -> Analysis:
    stage: Stage = run.manifest["stage"]
    described = dict(run.manifest["protocol"])
    protocol = parse_protocol(Path(described["file"]), described.pop("text"))
    # The screen makes its fits, and the confirmation is given them.
    fits: dict[str, Fit] = dict(run.manifest.get("fitted", {}))
    models = protocol.labels if stage == "stimuli" else list(run.manifest["models"])
    estimates, standings, notes, tables = list[Estimate](), [], list[Finding](), []
    for model in models:
        passes = _in_design_order(run.observations, protocol, stage, model)
        # A decided probe keeps its margins and its fit, and not its states.
        if protocol.readout.kind == "probe" and "margin" in passes and not passes["state"].count():
            passes = scored(passes)
        else:
            passes, fit = with_margins(
                passes, protocol, None if stage == "stimuli" else fits.get(model)
            )
            if fit is not None:
                fits[model] = fit
        tables.append(passes)
        judged, by = passes.filter(factor=stage), {"model": model}
        statistics = _statistics(judged, protocol)
        labels = {**by, "task": protocol.name, "readout": protocol.readout.name}
        estimates += (estimate(key[0], _labelled(labels, *key), x) for key, x in statistics.items())
        missing = dict(Counter(passes.select(_CAUSE).to_series().drop_nulls()))
        outcomes = list(_outcomes(statistics, protocol, sum(missing.values())))
        standings.append(Standing(model, passes.height, missing, outcomes))
        if judged["label_mass"].count():
            advice = "The margin compares replies that the model would seldom give."
            notes.append(label_mass_finding(judged, by, advice))
        notes += of_server(passes, by)
    table = pl.concat(tables)
    errors = table.filter(UNFINISHED)["error"].to_list()
    chosen = None if errors else _choose(standings, protocol)
    decision = statement.decision(stage, chosen, standings, protocol, errors)
    details = {
        "protocol": described,
        "decision": None if errors else decision.code.upper(),
        "selected": chosen,
        "stage": stage,
        "corrected_factors": list(protocol.corrected_factors),
        "models": [{**asdict(standing), "eligible": standing.eligible} for standing in standings],
        "statement": statement.scope(decision.code, chosen, standings, protocol),
    }
    findings = [x for standing in standings for x in statement.of_model(standing, protocol)]
    observations = table.drop_nulls("trial")
    if not errors:
        # A record is committed, and a probe's states take tens of megabytes a model.
        observations = observations.with_columns(state=pl.lit(None, pl.String))
    return Analysis(
        estimates,
        [decision, *findings, *notes, *lenient_design(protocol, stage)],
        details,
        tables={"measurements": _measurements(table, protocol)},
        observations=observations,
        facts={"fitted": fits},
    )


def _in_design_order(
    observations: pl.DataFrame, protocol: Protocol, stage: Stage, model: str
) -> pl.DataFrame:
    """A row for each of the model's passes. One that the observations lack counts as failed."""
    keys = ["model", "factor", "item", *protocol.level_columns]
    design = [
        (model, asked, name, *levels, stimulus.ideal)
        for asked in protocol.asked_for(stage)
        for name, stimulus in protocol.of(asked).items()
        for levels in product(*protocol.levels.values())
    ]
    passes = pl.DataFrame(design, [*keys, "ideal"], orient="row").join(
        observations.drop("ideal"), on=keys, how="left", maintain_order="left", validate="1:1"
    )
    never_asked = pl.when(pl.col("status").is_null())
    return passes.select(observations.columns).with_columns(
        status=never_asked.then(pl.lit(Status.FAILED.value)).otherwise("status"),
        error=never_asked.then(pl.lit("the command stopped first")).otherwise("error"),
    )


def lenient_design(protocol: Protocol, stage: Stage) -> Iterator[Finding]:
    ideals = np.array([stimulus.ideal for stimulus in protocol.of(stage).values()])
    sign_alone = np.corrcoef(np.sign(ideals), ideals)[0, 1] if np.ptp(np.sign(ideals)) else 0
    if sign_alone >= protocol.gates.ratio_correlation:
        message = (
            f"A margin that knows only the sign correlates {sign_alone:.3f} with the ideals under "
            f"'{stage}', and would pass. Spread their magnitudes, with some near 0."
        )
        yield Finding("lenient-design", "warn", {}, message)


def _measurements(table: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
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
    statistics = {
        ("high_margin_accuracy", ""): scale.accuracy(scale.corrected, gates.high_margin),
        ("pass_accuracy", ""): scale.accuracy(scale.margins, gates.high_margin),
        **scale.statistics(np.random.default_rng(0)),
    }
    if rows["label_mass"].count():
        statistics["label_mass", ""] = scale.share(rows["label_mass"].to_numpy().reshape(shape))
    return statistics


def _labelled(by: By, name: str, of: str) -> By:
    """`of` is the sign or the factor that the statistic is of, if any."""
    label = "sign" if name == "within_sign_correlation" else "factor"
    return {**by, label: of} if of else by


def _outcomes(
    statistics: Mapping[Key, Interval], protocol: Protocol, missing: int
) -> Iterator[GateOutcome]:
    gates = protocol.gates
    thresholds = {
        ("high_margin_accuracy", ""): gates.high_margin_accuracy,
        ("signal", ""): gates.least_signal,
        ("ratio_correlation", ""): gates.ratio_correlation,
        **{("cross_correlation", name): x for name, x in gates.cross_correlation.items()},
        **{("nuisance_ratio", name): gates.nuisance_ratio for name in protocol.levels},
    }
    yield GateOutcome("missing_passes", None, missing, "=", 0, "fail" if missing else "pass")
    for (name, factor), threshold in thresholds.items():
        value, below = statistics[name, factor].value, name == "nuisance_ratio"
        met = value is not None and (value < threshold if below else value >= threshold)
        # What is missing need not be like what is there.
        level: Level = "pass" if met else "fail"
        level = "undetermined" if missing and (met or value is None) else level
        yield GateOutcome(name, factor or None, value, "<" if below else ">=", threshold, level)


def _choose(standings: Sequence[Standing], protocol: Protocol) -> str | None:
    """Ties go to the model listed first."""

    def rank(standing: Standing) -> float:
        if protocol.selection == "highest-correlation":
            return -standing.largest("ratio_correlation")
        return standing.largest("nuisance_ratio") if protocol.selection == "lowest-nuisance" else 0

    best = min((standing for standing in standings if standing.eligible), key=rank, default=None)
    return best.model if best else None
