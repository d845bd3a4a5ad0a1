"""gate init and gate freeze, and the check that a protocol is as it was frozen."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurand.api.models import open_backend
from measurand.api.planning import Location
from measurand.backends.protocol import Backend
from measurand.backends.served.address import api_of
from measurand.backends.served.line import Allowance
from measurand.errors import UsageError
from measurand.records import Result
from measurand.settings import Settings, checked
from measurand.storage import digest
from measurand.studies.gate import drafts, ledger
from measurand.studies.gate.ledger import Contents, Experiment
from measurand.studies.gate.passes import Pass, render_passes
from measurand.studies.gate.protocol import Model, Protocol, Stage, parse_protocol
from measurand.studies.phrases import listed
from measurand.tables import read_text

MOST_NAMED = 6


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
    server = {"base_url": base_url, "model_version": model_version}
    server = {name: value for name, value in server.items() if value}
    if server and not any(map(api_of, given)):
        raise UsageError("--base-url and --model-version need a model such as openai:NAME.")
    entries = [{"name": _seen_from(path, m), **(server if api_of(m) else {})} for m in given]
    for entry in entries:
        if api_of(entry["name"]):
            # Now, so that a URL with a password in it is never written down.
            open_backend(str(entry["name"]), Settings(base_url=base_url), Allowance(0))
    parent_hash = None
    if parent is not None:
        *_, inherited = _experiments(earlier := _protocol_path(parent))
        protocol = parse_protocol(earlier, inherited.contents.text)
        if template is None and protocol.name not in drafts.TEMPLATES:
            raise UsageError(
                f"{earlier} is no built-in protocol. Copy it, add the line "
                f"'parent: \"{inherited.hash}\"' and edit the copy, or name a --template."
            )
        template, parent_hash = template or protocol.name, inherited.hash
        entries = entries or [
            {**own.model_dump(exclude_none=True), "name": _seen_from(path, _at(earlier, own.name))}
            for own in protocol.models
        ]
    if not entries:
        raise UsageError("Name at least one model with -m.")
    text = drafts.draft(template or "number-comparison", readout, entries, parent_hash)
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
    text = read_text(path, "utf-8")
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    models = _open_models(path, protocol, Settings(base_url=base_url), backends)
    names = [
        f"{own.name.partition('@')[0]}@{revision}"
        if (revision := _identity(backend).get("revision"))
        else own.name
        for own, backend in zip(protocol.models, models.values(), strict=True)
    ]
    if (pinned := drafts.pinned(text, names)) != text:
        protocol = parse_protocol(path, text := pinned)
        models = dict(zip(_labels(protocol), models.values(), strict=True))
        path.write_text(text, encoding="utf-8")
    records = _records(passes)
    contents = Contents(text, _identities(models), digest(records))
    known = next((own for own in ledger.experiments(path) if own.contents == contents), None)
    experiment = known or ledger.add(path, contents, protocol.parent, records)
    details = {"protocol": describe(path, protocol, experiment), "new": known is None}
    return Result("gate freeze", (), (), details)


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
    text, known = read_text(path, "utf-8"), _experiments(path)
    same = [own for own in known if own.contents.text == text]
    if not same:
        raise _changed(path, known[-1], _edits(path, known[-1].contents.text, text))
    protocol = parse_protocol(path, text)
    passes = _passes(path, protocol)
    urls = {name: own.get("base_url") for name, own in same[-1].contents.models.items()}
    models = _open_models(path, protocol, settings, backends, urls)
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
        "models": [own.name for own in protocol.models],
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
    urls: Mapping[str, str | None] | None = None,
) -> dict[str, Backend]:
    """`urls` are those that were frozen, for servers that the file and the flags leave open."""
    given, allowance = {own.name: own for own in backends}, Allowance(settings.max_requests)
    served = {own.base_url for own in protocol.models if api_of(own.name)}
    if settings.api_key_env and len(served - {None}) > 1:
        raise UsageError("--api-key-env would send one key to several servers. Split the panel.")

    def opened(model: Model, label: str) -> Backend:
        own = model.model_dump(exclude={"name"}, exclude_none=True)
        if own and not api_of(model.name):
            raise UsageError(
                f"{path}: {next(iter(own))} is for servers, and {model.name} is local."
            )
        if url := model.base_url or settings.base_url or (urls or {}).get(label):
            own["base_url"] = url
        fields = settings.model_dump() | {"dtype": protocol.dtype, **own}
        if served - {None} and not model.base_url:
            # The key is for the server that the file names, and the vendor has its own.
            fields["api_key_env"] = None
        return open_backend(_at(path, model.name), checked(fields), allowance)

    return {
        label: given.get(model.name) or opened(model, label)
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
