"""gate freeze, and the check that a protocol is as it was frozen."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from measurand.api.panel import identities, identity, labels_of, open_models
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.phrases import listed, some
from measurand.core.records import Result
from measurand.core.settings import Settings
from measurand.core.storage import Location
from measurand.files.sources import path_of
from measurand.files.tables import read_text
from measurand.studies.gate import drafts, ledger
from measurand.studies.gate.analysis import lenient_design
from measurand.studies.gate.ledger import Contents, Experiment
from measurand.studies.gate.passes import Pass, render_passes
from measurand.studies.gate.protocol import Protocol, Stage, parse_protocol

MOST_NAMED = 6

log = logging.getLogger(__name__)


def gate_freeze(
    file: Location, *, base_url: str | None = None, backends: Sequence[Backend] = ()
) -> Result:
    """Pin the hub's revisions in `file`, and hash it with the models and every prompt.

    No model is asked. `backends` stand in for the models of their names.
    """
    path = protocol_path(file)
    text = read_text(path)
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    models = open_models(path, protocol, Settings(base_url=base_url), backends)
    found = map(identity, models.values())
    pins = [
        (
            f"{own.name.partition('@')[0]}@{its['revision']}" if "revision" in its else own.name,
            its.get("base_url"),
        )
        for own, its in zip(protocol.models, found, strict=True)
    ]
    if (pinned := drafts.pinned(text, pins)) != text:
        protocol = parse_protocol(path, text := pinned)
        models = dict(zip(labels_of(protocol), models.values(), strict=True))
        path.write_text(text, encoding="utf-8")
    records = _records(passes)
    contents = Contents(text, identities(models), digest(records))
    earlier = ledger.experiments(path)
    known = next((own for own in earlier if own.contents == contents), None)
    if not known:
        require_unseen(earlier, passes)
    for stage in ("stimuli", "confirmation"):
        for caution in lenient_design(protocol, stage):
            log.warning("%s", caution.message)
    experiment = known or ledger.add(path, contents, protocol.parent, records)
    details = {"protocol": describe(path, protocol, experiment), "new": known is None}
    return Result("gate freeze", (), (), details)


def require_unseen(others: Sequence[Experiment], passes: Mapping[Stage, Sequence[Pass]]) -> None:
    if seen := ledger.shown_before(others, _records(passes)):
        raise UsageError(
            f"The experiment {seen.hash[:12]} has already asked these confirmation prompts, so "
            "they are no longer unseen. Put new stimuli under 'confirmation', and freeze that."
        )


@dataclass(frozen=True)
class Frozen:
    """A protocol that is as it was frozen. `models` go by the names that results give them."""

    path: Path
    protocol: Protocol
    experiment: Experiment
    passes: Mapping[Stage, Sequence[Pass]]
    models: Mapping[str, Backend]


def open_frozen(file: Location, settings: Settings, backends: Sequence[Backend]) -> Frozen:
    path = protocol_path(file)
    text, known = read_text(path), frozen_experiments(path)
    same = [own for own in known if own.contents.text == text]
    if not same:
        last = ledger.nearest(known, text)
        raise _changed(path, last, _edits(path, last.contents.text, text))
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    models = open_models(path, protocol, settings, backends)
    contents = Contents(text, identities(models), digest(_records(passes)))
    for experiment in same:
        if experiment.contents == contents:
            return Frozen(path, protocol, experiment, passes, models)
    was = same[-1].contents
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
        "models": [" at ".join(filter(None, [own.name, own.base_url])) for own in protocol.models],
        **protocol.model_dump(include={"chat", "system", "dtype", "parent"}),
        "passes": len(protocol.stimuli) * protocol.passes_a_stimulus,
        "measurements": len(protocol.stimuli) * prod(map(len, protocol.factors.values())),
        "fitting_passes": len(protocol.fitting) * protocol.passes_a_stimulus,
        **(experiment.describe() if experiment else {}),
    }


def protocol_path(file: Location) -> Path:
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
    return [one.record() for own in passes.values() for one in own]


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
