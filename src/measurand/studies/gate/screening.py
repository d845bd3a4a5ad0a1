"""gate run and gate confirm: ask a frozen protocol's passes, and write the decision once."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from measurand.analysis.served import of_server
from measurand.core.errors import UsageError
from measurand.core.records import Result, Run
from measurand.runs import folder
from measurand.session import saving
from measurand.session.asked_model import Model
from measurand.session.session import Session
from measurand.studies.gate import ledger
from measurand.studies.gate.analysis import analyse
from measurand.studies.gate.freezing import Frozen, describe, open_frozen, require_unseen
from measurand.studies.gate.passes import trial_of
from measurand.studies.gate.protocol import Stage
from measurand.studies.gate.view import subtitle, title

COMMANDS = {"stimuli": "gate run", "confirmation": "gate confirm"}

log = logging.getLogger(__name__)


def screen(session: Session, file: object, stand_ins: Sequence[object]) -> Result:
    frozen = open_frozen(session, file, stand_ins)
    if _is_settled(session, frozen, "stimuli"):
        return _decided_before(session, frozen, "stimuli")
    _ask(session, frozen, "stimuli", frozen.protocol.labels)
    return _decide(session, frozen, "stimuli")


def confirm(session: Session, file: object, stand_ins: Sequence[object]) -> Result:
    frozen = open_frozen(session, file, stand_ins)
    screened = _read_record(frozen, "stimuli")
    # From the passes, so that an edited result.json selects nothing.
    analysis = analyse(screened)
    if (selected := analysis.details["selected"]) is None:
        raise UsageError(
            "The decision was NO-ELIGIBLE-MODEL, so there is nothing to confirm, and the "
            "confirmation stimuli stay unseen. Another readout or prompt is a new experiment."
        )
    if _is_settled(session, frozen, "confirmation"):
        return _decided_before(session, frozen, "confirmation")
    if not session.is_repeat:
        others = [x for x in ledger.experiments(frozen.path) if x != frozen.experiment]
        require_unseen(others, frozen.passes)
    # A dry run's output goes to logs, and to whoever is tuning the prompt.
    session.preview_items = 0
    session.record(fitted=analysis.facts["fitted"])
    (confirmation,) = _ask(session, frozen, "confirmation", [selected])
    both = [screened.observations.filter(model=selected), confirmation]
    across = of_server(
        pl.concat(both, how="diagonal_relaxed"), {"stage": "screen and confirmation"}
    )
    session.note(*(finding for finding in across if finding.code == "server-changed"))
    return _decide(session, frozen, "confirmation")


def _is_settled(session: Session, frozen: Frozen, stage: Stage) -> bool:
    """Whether the record answers the command. A repeat asks again, but only what has a record."""
    if session.is_repeat:
        # Otherwise it would be a look at the replies that leaves no trace in the ledger.
        _read_record(frozen, stage)
        return False
    return frozen.experiment.record(stage).exists()


def _ask(
    session: Session, frozen: Frozen, stage: Stage, labels: Sequence[str]
) -> list[pl.DataFrame]:
    protocol = frozen.protocol
    if not (session.dry_run or session.is_repeat):
        folder.prepare(ledger.ledger_of(frozen.path))
    trials = [
        trial_of(pass_, protocol)
        for asked in protocol.asked_for(stage)
        for pass_ in frozen.passes[asked]
    ]
    panel = [_open(session, frozen, label) for label in labels]
    for model in panel:
        if lack := model.lack(trials[0]):
            raise UsageError(
                f"{model.name} offers no {lack.what}, which this protocol needs. Use a local "
                "model, or another readout, such as 'measurand gate init --readout number'."
            )
    described = describe(frozen.path, protocol, frozen.experiment)
    session.record(stage=stage, protocol={**described, "text": frozen.experiment.contents.text})
    session.describe(protocol.name, subtitle(described), title=title(described, stage))
    plan = [f"{label}: {len(trials):,} passes." for label in labels]
    tables = session.ask_each([(model, trials) for model in panel], plan=plan)
    session.details["work"] = {model.name: model.work for model in panel}
    return tables


def _open(session: Session, frozen: Frozen, label: str) -> Model:
    backend, chat = frozen.backends[label], frozen.protocol.chat
    if chat and not backend.has_chat_template:
        raise UsageError(f"{label} has no chat template. It needs a protocol with 'chat: false'.")
    settings = session.settings.model_copy(update={"chat": chat})
    return session.open(backend, settings=settings, label=label)


def _decide(session: Session, frozen: Frozen, stage: Stage) -> Result:
    if session.is_repeat:
        return session.finish()
    with session.safeguard():
        result = session.finish(save=False)
        if result.details["decision"] is None:
            assert result.record is not None
            return _saved(session, result, session.destination(result.record))
        record = frozen.experiment.record(stage)
        with ledger.written_once(record) as draft:
            saving.save(session.study, replace(result, run=record), into=draft)
    # Read back, since another process may have written the record first.
    return _recorded_result(session, frozen, stage)


def _decided_before(session: Session, frozen: Frozen, stage: Stage) -> Result:
    record = frozen.experiment.record(stage)
    log.warning("This was decided before, so no model is asked. The record is %s.", record)
    by_passes, stated = analyse(_read_record(frozen, stage)), folder.read_result(record)
    if by_passes.findings[0].code != stated.findings[0].code or any(
        by_passes.details[key] != stated.details.get(key) for key in ("decision", "selected")
    ):
        raise UsageError(f"{record} states another decision than its passes give. Restore it.")
    return _recorded_result(session, frozen, stage)


def _recorded_result(session: Session, frozen: Frozen, stage: Stage) -> Result:
    stored = folder.read_result(frozen.experiment.record(stage))
    result = replace(stored, study=session.study, record=_read_record(frozen, stage))
    if session.out is None or session.dry_run:
        return result
    return _saved(session, result, session.out)


def _saved(session: Session, result: Result, destination: Path) -> Result:
    return saving.save(session.study, replace(result, run=destination))


def _read_record(frozen: Frozen, stage: Stage) -> Run:
    experiment, record = frozen.experiment, frozen.experiment.record(stage)
    if not record.exists():
        raise UsageError(
            f"The experiment {experiment.hash[:12]} has no decision yet, and an earlier one's does "
            f"not count. Run: measurand {COMMANDS[stage]} {frozen.path}"
        )
    run = folder.read_run(record)
    manifest = run.manifest
    made_by = manifest.get("command"), manifest.get("protocol", {}).get("hash")
    if made_by != (COMMANDS[stage], experiment.hash):
        raise UsageError(f"{record} is the record of something else, and does not count here.")
    return run
