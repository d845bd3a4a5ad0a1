"""gate freeze, and the check that a protocol is as it was frozen."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.phrases import listed, some
from measurand.core.records import Analysis
from measurand.core.secrets import body_secrets, masked_url, path_secrets
from measurand.files.sources import path_of
from measurand.files.tables import read_text
from measurand.session.session import Session
from measurand.studies.gate import ledger, templates
from measurand.studies.gate.analysis import lenient_design
from measurand.studies.gate.ledger import Contents, Experiment
from measurand.studies.gate.panel import identity, open_panel
from measurand.studies.gate.passes import Pass, render_passes
from measurand.studies.gate.protocol import Protocol, Stage, parse_protocol

MOST_NAMED = 6

log = logging.getLogger(__name__)


def freeze(session: Session, file: object, stand_ins: Sequence[object]) -> Analysis:
    path = protocol_path(file)
    text = read_text(path)
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    backends = open_panel(session, path, protocol, stand_ins)
    identities = list(map(identity, backends.values(), protocol.models))
    pins = []
    for model, facts in zip(protocol.models, identities, strict=True):
        name = model.name
        if "revision" in facts:
            name = f"{name.partition('@')[0]}@{facts['revision']}"
        pins.append((name, facts.get("base_url")))
    if (pinned := templates.pinned(text, pins)) != text:
        protocol = parse_protocol(path, text := pinned)
        path.write_text(text, encoding="utf-8")
    records = _records(passes)
    contents = Contents(text, dict(zip(protocol.labels, identities, strict=True)), digest(records))
    earlier = ledger.experiments(path)
    known = next((experiment for experiment in earlier if experiment.contents == contents), None)
    if not known:
        require_unseen(earlier, passes)
        _refuse_secrets(protocol)
    for stage in ledger.RECORDS:
        for caution in lenient_design(protocol, stage):
            log.warning("%s", caution.message)
    experiment = known or ledger.add(path, contents, protocol.parent, records)
    details = {"protocol": describe(path, protocol, experiment), "new": known is None}
    return Analysis((), details=details)


def _refuse_secrets(protocol: Protocol) -> None:
    """Only for a new experiment, so that those already frozen go on working."""
    for model in protocol.models:
        if model.base_url and path_secrets(model.base_url):
            raise UsageError(
                f"A protocol is stored and shared, so write {masked_url(model.base_url)} in it, "
                "and give the whole URL as --base-url."
            )
        if body_secrets(model.extra_body):
            raise UsageError(
                f"A protocol is stored and shared, and the extra_body of {model.name} holds a "
                "secret. Send that with --http-header."
            )


def require_unseen(others: Sequence[Experiment], passes: Mapping[Stage, Sequence[Pass]]) -> None:
    if seen := ledger.shown_before(others, _records(passes)):
        raise UsageError(
            f"The experiment {seen.hash[:12]} has already asked these confirmation prompts, so "
            "they are no longer unseen. Put new stimuli under 'confirmation', and freeze that."
        )


@dataclass(frozen=True)
class Frozen:
    """A protocol that is as it was frozen. `backends` go by their labels."""

    path: Path
    protocol: Protocol
    experiment: Experiment
    passes: Mapping[Stage, Sequence[Pass]]
    backends: Mapping[str, Backend]


def open_frozen(session: Session, file: object, stand_ins: Sequence[object]) -> Frozen:
    path = protocol_path(file)
    text, known = read_text(path), frozen_experiments(path)
    same = [experiment for experiment in known if experiment.contents.text == text]
    if not same:
        last = ledger.nearest(known, text)
        raise _changed(path, last, _edits(path, last.contents.text, text))
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    backends = open_panel(session, path, protocol, stand_ins)
    identities = dict(zip(backends, map(identity, backends.values(), protocol.models), strict=True))
    contents = Contents(text, identities, digest(_records(passes)))
    for experiment in same:
        if experiment.contents == contents:
            return Frozen(path, protocol, experiment, passes, backends)
    was = same[-1].contents
    if session.dry_run and was.prompts == contents.prompts:
        # A dry run downloads no weights, so it may have none to hash.
        log.warning("A model has changed since the freeze, or its weights are not downloaded yet.")
        return Frozen(path, protocol, same[-1], passes, backends)
    changes = [
        f"{name}'s {place}"
        for name, now in contents.models.items()
        for place in ledger.differences(was.models.get(name, {}), now)
    ]
    raise _changed(path, same[-1], listed(changes[:MOST_NAMED] or ["the rendered prompts"]))


def describe(
    path: Path, protocol: Protocol, experiment: Experiment | None = None
) -> dict[str, Any]:
    return {
        "file": str(path),
        "name": protocol.name,
        "readout": protocol.readout.name,
        "models": [" at ".join(filter(None, [x.name, x.base_url])) for x in protocol.models],
        **protocol.model_dump(include={"chat", "system", "dtype", "parent"}),
        "passes": len(protocol.stimuli) * protocol.passes_a_stimulus,
        "measurements": len(protocol.stimuli) * prod(map(len, protocol.factors.values())),
        "fitting_passes": len(protocol.fitting) * protocol.passes_a_stimulus,
        **(experiment.describe() if experiment else {}),
    }


def protocol_path(file: object) -> Path:
    if (path := path_of(file)).suffix.lower() == ".toml" or path.is_dir():
        raise UsageError(f"A protocol is a YAML file, such as protocol.yaml, and {path} is not.")
    return path


def frozen_experiments(path: Path) -> list[Experiment]:
    if not (known := ledger.experiments(path)):
        raise UsageError(f"{path} is not frozen. Run: measurand gate freeze {path}")
    return known


def _passes(path: Path, protocol: Protocol) -> dict[Stage, list[Pass]]:
    try:
        return render_passes(protocol)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _records(passes: Mapping[Stage, Sequence[Pass]]) -> list[dict[str, Any]]:
    return [pass_.record() for of_stage in passes.values() for pass_ in of_stage]


def _edits(path: Path, was: str, now: str) -> str:
    line = ledger.first_changed_line(was, now)
    try:
        before, after = (parse_protocol(path, text).model_dump() for text in (was, now))
    except UsageError:
        return f"it is no longer a valid protocol. {line}"
    places = list(ledger.differences(before, after)) or ["comments, layout or order"]
    return f"{some(places, MOST_NAMED)}. {line}"


def _changed(path: Path, experiment: Experiment, what: str) -> UsageError:
    return UsageError(
        f"{path} has changed since it was frozen as {experiment.hash[:12]}: {what}. Undo the "
        f"change, or make it a new experiment with: measurand gate freeze {path}"
    )
