"""gate run and gate confirm: ask a frozen protocol's passes, and write the decision once."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from measurand.analysis.served import of_server
from measurand.api.collecting import few_collections
from measurand.api.freezing import Frozen, describe, open_frozen, require_unseen
from measurand.session.reach import lack_for
from measurand.api.saving import save
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.options import GateOptions, parse_settings
from measurand.core.records import Finding, Result
from measurand.core.settings import Settings
from measurand.core.storage import Location
from measurand.report.progress import announce
from measurand.runs import folder
from measurand.runs.chat_layouts import find_frames
from measurand.runs.observations import tabulate
from measurand.session.models import cautions, running
from measurand.studies.gate import analysis, ledger, margins
from measurand.studies.gate.passes import trial_of
from measurand.studies.gate.protocol import Stage

log = logging.getLogger(__name__)


@few_collections()
def gate_run(
    file: Location,
    *,
    out: Location | None = None,
    backends: Sequence[Backend] = (),
    **options: Unpack[GateOptions],
) -> Result:
    """Screen a frozen protocol's models. `details["decision"]` is SELECTED or NO-ELIGIBLE-MODEL.

    The record is written once, beside the protocol, and `out` gets a copy.
    """
    settings = parse_settings(options, GateOptions)
    frozen = open_frozen(file, settings, backends)
    return _decided(frozen, "stimuli", frozen.models, None, settings, out)


@few_collections()
def gate_confirm(
    file: Location,
    *,
    out: Location | None = None,
    backends: Sequence[Backend] = (),
    **options: Unpack[GateOptions],
) -> Result:
    """Hold the selected model to the same gates on unseen stimuli: CONFIRMED or NOT-CONFIRMED."""
    settings = parse_settings(options, GateOptions)
    frozen = open_frozen(file, settings, backends)
    if not frozen.experiment.record("stimuli").exists():
        raise UsageError(
            f"The experiment {frozen.experiment.hash[:12]} has no decision yet, and an earlier "
            f"one's does not count. Run: measurand gate run {frozen.path}"
        )
    manifest, table = _read_record(frozen, "stimuli")
    # From the passes, so that an edited result.json selects nothing.
    chosen = analysis.analyse(table, frozen.protocol, "stimuli").details["selected"]
    if chosen is None:
        raise UsageError(
            "The decision was NO-ELIGIBLE-MODEL, so there is nothing to confirm, and the "
            "confirmation stimuli stay unseen. Another readout or prompt is a new experiment."
        )
    others = [own for own in ledger.experiments(frozen.path) if own != frozen.experiment]
    if not frozen.experiment.record("confirmation").exists():
        require_unseen(others, frozen.passes)
    models = {chosen: frozen.models[chosen]}
    return _decided(frozen, "confirmation", models, manifest["fitted"], settings, out)


def _decided(
    frozen: Frozen,
    stage: Stage,
    models: Mapping[str, Backend],
    fitted: Mapping[str, margins.Fit] | None,
    settings: Settings,
    out: Location | None,
) -> Result:
    record, protocol = frozen.experiment.record(stage), frozen.protocol
    if out is not None:
        folder.prepare(Path(out))
    if record.exists():
        log.warning("This was decided before, so no model is asked. The record is %s.", record)
        again = analysis.analyse(_read_record(frozen, stage)[1], protocol, stage)
        if folder.read_result(record).findings[0].code != again.findings[0].code:
            raise UsageError(f"{record} states another decision than its passes give. Restore it.")
    else:
        folder.prepare(ledger.ledger_of(frozen.path))
        manifest, table, result = _measure(frozen, stage, models, fitted, settings)
        extra = {folder.MEASUREMENTS: analysis.measurements(table, protocol)}
        if result.details["decision"] is None:
            default = folder.default_folder("gate", protocol.name, manifest["id"])
            return save(manifest, table, replace(result, run=Path(out or default)), extra)
        with ledger.written_once(record) as draft:
            save(manifest, table, replace(result, run=record), extra, into=draft)
    (manifest, table), result = _read_record(frozen, stage), folder.read_result(record)
    if out is None:
        return result
    extra = {folder.MEASUREMENTS: analysis.measurements(table, protocol)}
    return save(manifest, table, replace(result, run=Path(out)), extra)


def _read_record(frozen: Frozen, stage: Stage) -> tuple[dict[str, Any], pl.DataFrame]:
    record = frozen.experiment.record(stage)
    manifest, table = folder.read_run(record)
    own = manifest.get("protocol", {}).get("hash"), manifest.get("stage")
    if own != (frozen.experiment.hash, stage):
        raise UsageError(f"{record} is the record of something else, and does not count here.")
    return manifest, table


def _measure(
    frozen: Frozen,
    stage: Stage,
    models: Mapping[str, Backend],
    fitted: Mapping[str, margins.Fit] | None,
    settings: Settings,
) -> tuple[dict[str, Any], pl.DataFrame, Result]:
    """With `fitted` None, the fitting passes are asked too."""
    protocol = frozen.protocol
    fitting = frozen.passes["fitting"] if fitted is None else []
    passes = [*fitting, *frozen.passes[stage]]
    trials, fits = [trial_of(one, protocol) for one in passes], dict(fitted or {})
    for name, backend in models.items():
        if protocol.chat and not backend.has_chat_template:
            raise UsageError(
                f"{name} has no chat template. It needs a protocol with 'chat: false'."
            )
        if lack := lack_for(trials[0], backend):
            raise UsageError(
                f"{name} offers no {lack.what}, which this protocol needs. Use a local model, or a "
                "protocol with another readout, such as 'measurand gate init --readout number'."
            )
    tables, work, frames, notes = [], {}, {}, list[Finding]()
    for name, backend in models.items():
        announce(f"{name}: {len(trials):,} passes.")
        with running(backend, settings) as runner:
            readings = runner.read(trials)
            frames[name] = find_frames([passes[0].context], runner)
            work[name] = runner.work()
        backend.release()
        notes += cautions(backend, model=name)
        if fitting:
            fits[name] = margins.fit(protocol, fitting, readings[: len(fitting)])
        values = {
            "raw_margin": margins.raw_margins(protocol, passes, readings),
            "margin": margins.final_margins(protocol, fits.get(name, {}), passes, readings),
        }
        columns = [pl.Series(column, own).fill_nan(None) for column, own in values.items()]
        tables.append(tabulate(repeat(name), trials, readings).with_columns(columns))
    right = pl.when(pl.col("ideal") != 0).then(pl.col("margin") * pl.col("ideal") > 0)
    table = pl.concat(tables).with_columns(score=right.cast(pl.Float64))
    found = analysis.analyse(table, protocol, stage)
    if stage == "confirmation":
        screen = _read_record(frozen, "stimuli")[1].filter(pl.col("model").is_in(list(models)))
        across = of_server(
            pl.concat([screen, table], how="diagonal_relaxed"), {"stage": "screen and confirmation"}
        )
        notes += (finding for finding in across if finding.code == "server-changed")
    described = describe(frozen.path, protocol, frozen.experiment)
    command = "gate run" if stage == "stimuli" else "gate confirm"
    manifest = folder.new_manifest(
        {
            "command": command,
            "study": "gate",
            "stage": stage,
            "protocol": {**described, "text": frozen.experiment.contents.text},
            "models": {name: dict(backend.describe()) for name, backend in models.items()},
            "fitted": fits,
            "frames": frames,
        }
    )
    details = {"protocol": described, **found.details, "work": work}
    return manifest, table, Result(command, found.estimates, (*found.findings, *notes), details)
