"""gate init and gate freeze, and the check that a protocol is as it was frozen."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurand.api.models import open_backend
from measurand.api.planning import Location
from measurand.backends.protocol import Backend
from measurand.backends.served.address import api_of, find_address
from measurand.backends.served.line import Allowance
from measurand.errors import UsageError
from measurand.records import Result
from measurand.settings import Settings, checked
from measurand.storage import digest
from measurand.studies.gate import drafts, ledger
from measurand.studies.gate.analysis import lenient_design
from measurand.studies.gate.ledger import Contents, Experiment
from measurand.studies.gate.passes import Pass, render_passes
from measurand.studies.gate.protocol import Model, Protocol, Stage, parse_protocol
from measurand.studies.phrases import listed
from measurand.tables import read_text

MOST_NAMED = 6

log = logging.getLogger(__name__)


def gate_init(
    file: Location,
    models: Location | Sequence[Location] = (),
    *,
    template: str | None = None,
    readout: str = "first-token",
    parent: Location | None = None,
    base_url: str | None = None,
    model_version: str | None = None,
) -> Result:
    """Write a built-in protocol to `file`, to edit and then freeze.

    `parent` is an earlier, frozen protocol file. It supplies the models and the template, where
    those are not given.
    """
    path, given = _protocol_path(file), [models] if isinstance(models, str | Path) else models
    entries: list[dict[str, Any]] = [{"name": _seen_from(path, name)} for name in given]
    parent_hash, rules = None, dict[str, Any]()
    if parent is not None:
        earlier = _protocol_path(parent)
        inherited = ledger.nearest(_experiments(earlier), read_text(earlier))
        protocol = parse_protocol(earlier, inherited.contents.text)
        if template is None and protocol.name not in drafts.TEMPLATES:
            raise UsageError(
                f"{earlier} is no built-in protocol. Copy it, add the line "
                f"'parent: \"{inherited.hash}\"' and edit the copy, or name a --template."
            )
        if inherited.record("confirmation").exists():
            log.warning("The parent has used its confirmation stimuli. Put new numbers there.")
        template, parent_hash = template or protocol.name, inherited.hash
        rules = protocol.gates.model_dump() | {"selection": protocol.selection}
        entries = entries or [
            {**own.model_dump(exclude_none=True), "name": _seen_from(path, _at(earlier, own.name))}
            for own in protocol.models
        ]
    if not entries:
        raise UsageError("Name at least one model with -m.")
    served = [entry for entry in entries if api_of(entry["name"])]
    if (base_url or model_version) and not served:
        raise UsageError("--base-url and --model-version need a model such as openai:NAME.")
    for entry in served:
        # Now, so that a URL with a password in it is never written down.
        entry |= {"base_url": find_address(entry["name"], base_url, None).url} if base_url else {}
        entry |= {"model_version": model_version} if model_version else {}
    text = drafts.draft(template or "number-comparison", readout, entries, parent_hash, rules)
    protocol = parse_protocol(path, text)
    _labels(protocol)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists. Edit it, or name another file.") from None
    return Result("gate init", (), (), {"protocol": describe(path, protocol)})


def gate_freeze(
    file: Location, *, base_url: str | None = None, backends: Sequence[Backend] = ()
) -> Result:
    """Pin the hub's revisions in `file`, and hash it with the models and every prompt.

    No model is asked. `backends` stand in for the models of their names.
    """
    path = _protocol_path(file)
    text = read_text(path)
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    models = _open_models(path, protocol, Settings(base_url=base_url), backends)
    found = map(_identity, models.values())
    pins = [
        (
            f"{own.name.partition('@')[0]}@{its['revision']}" if "revision" in its else own.name,
            its.get("base_url"),
        )
        for own, its in zip(protocol.models, found, strict=True)
    ]
    if (pinned := drafts.pinned(text, pins)) != text:
        protocol = parse_protocol(path, text := pinned)
        models = dict(zip(_labels(protocol), models.values(), strict=True))
        path.write_text(text, encoding="utf-8")
    records = _records(passes)
    contents = Contents(text, _identities(models), digest(records))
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
    path = _protocol_path(file)
    text, known = read_text(path), _experiments(path)
    same = [own for own in known if own.contents.text == text]
    if not same:
        last = ledger.nearest(known, text)
        raise _changed(path, last, _edits(path, last.contents.text, text))
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    models = _open_models(path, protocol, settings, backends)
    contents = Contents(text, _identities(models), digest(_records(passes)))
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
    cells = len(protocol.stimuli)
    for levels in protocol.factors.values():
        cells *= len(levels)
    return {
        "file": str(path),
        "name": protocol.name,
        "readout": protocol.readout.name,
        "models": [" at ".join(filter(None, [own.name, own.base_url])) for own in protocol.models],
        **protocol.model_dump(include={"chat", "system", "dtype", "parent"}),
        "passes": len(protocol.stimuli) * protocol.passes_a_stimulus,
        "measurements": cells,
        "fitting_passes": len(protocol.fitting) * protocol.passes_a_stimulus,
        **(experiment.describe() if experiment else {}),
    }


def _protocol_path(file: Location) -> Path:
    if (path := Path(file).expanduser()).suffix.lower() == ".toml" or path.is_dir():
        raise UsageError(f"A protocol is a YAML file, such as protocol.yaml, and {path} is not.")
    return path


def _experiments(path: Path) -> list[Experiment]:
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
    more = [f"{len(places) - MOST_NAMED} more"] if len(places) > MOST_NAMED else []
    return f"{listed([*places[:MOST_NAMED], *more])}. {line}"


def _changed(path: Path, experiment: Experiment, what: str) -> UsageError:
    return UsageError(
        f"{path} has changed since it was frozen as {experiment.hash[:12]}: {what}. Undo the "
        f"change, or make it a new experiment with: measurand gate freeze {path}"
    )


def _at(path: Path, model: str) -> str:
    """A model's folder is named from where the protocol is."""
    return str(path.parent / model) if (path.parent / model).is_dir() else model


def _seen_from(path: Path, model: Location) -> str:
    if Path(model).is_absolute() or not Path(model).is_dir() or path.parent == Path():
        return str(model)
    return os.path.relpath(model, path.parent)


def _labels(protocol: Protocol) -> list[str]:
    """A model goes by its name, with the revision or the server only where that is shared."""
    short = [
        own.name if api_of(own.name) else own.name.partition("@")[0] for own in protocol.models
    ]
    uses = Counter(short)
    labels = [
        name
        if uses[name] == 1
        else " ".join(filter(None, [own.name, own.base_url, own.model_version]))
        for name, own in zip(short, protocol.models, strict=True)
    ]
    if twice := [name for name, count in Counter(labels).items() if count > 1]:
        raise UsageError(f"The protocol lists {twice[0]} twice.")
    return labels


def _open_models(
    path: Path,
    protocol: Protocol,
    settings: Settings,
    backends: Sequence[Backend],
) -> dict[str, Backend]:
    given, allowance = {own.name: own for own in backends}, Allowance(settings.max_requests)
    served = [own for own in protocol.models if api_of(own.name) and own.name not in given]
    addresses = [find_address(own.name, own.base_url or settings.base_url, None) for own in served]
    if settings.base_url:
        asked = {find_address(own.name, settings.base_url, None) for own in served}
        if asked.isdisjoint(addresses):
            raise UsageError(f"--base-url is the URL of no model in {path}. Leave it out.")
    # A vendor has a variable of its own, so in a mixed panel the key is for the other server.
    keyed = {own.url for own in addresses if not own.is_vendor} or {own.url for own in addresses}
    if settings.api_key_env and len(keyed) > 1:
        raise UsageError("--api-key-env would send one key to several servers. Split the panel.")

    def opened(model: Model) -> Backend:
        own = model.model_dump(exclude={"name"}, exclude_none=True)
        if own and model not in served:
            raise UsageError(
                f"{path}: {next(iter(own))} is for servers, and {model.name} is local."
            )
        if model in served and addresses[served.index(model)].url not in keyed:
            own["api_key_env"] = None
        fields = settings.model_dump() | {"dtype": protocol.dtype, **own}
        return open_backend(_at(path, model.name), checked(fields), allowance)

    return {
        label: given.get(model.name) or opened(model)
        for label, model in zip(_labels(protocol), protocol.models, strict=True)
    }


def _identity(backend: Backend) -> dict[str, Any]:
    """What must not change. The device may, so that a protocol can be frozen on a laptop."""
    described = backend.describe()
    kept = ("revision", "files", "base", "base_url")
    found = {name: described[name] for name in kept if described.get(name)}
    return found or {"fingerprint": backend.fingerprint}


def _identities(models: Mapping[str, Backend]) -> dict[str, Mapping[str, Any]]:
    return {name: _identity(backend) for name, backend in models.items()}
