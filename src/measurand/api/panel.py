"""A protocol's models: where they are, what they are called, and what must not change."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from measurand.backends.protocol import Backend
from measurand.backends.served.address import api_of, find_address
from measurand.backends.served.line import Allowance
from measurand.core.errors import UsageError
from measurand.core.settings import Settings, checked
from measurand.core.storage import Location
from measurand.session.models import open_backend
from measurand.studies.gate.protocol import Model, Protocol


def located(path: Path, model: str) -> str:
    """A model's folder is named from where the protocol is."""
    return str(path.parent / model) if (path.parent / model).is_dir() else model


def seen_from(path: Path, model: Location) -> str:
    if Path(model).is_absolute() or not Path(model).is_dir() or path.parent == Path():
        return str(model)
    return os.path.relpath(model, path.parent)


def labels_of(protocol: Protocol) -> list[str]:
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


def open_models(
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
        return open_backend(located(path, model.name), checked(fields), allowance)

    return {
        label: given.get(model.name) or opened(model)
        for label, model in zip(labels_of(protocol), protocol.models, strict=True)
    }


def identity(backend: Backend) -> dict[str, Any]:
    """What must not change. The device may, so that a protocol can be frozen on a laptop."""
    described = backend.describe()
    kept = ("revision", "files", "base", "base_url")
    found = {name: described[name] for name in kept if described.get(name)}
    return found or {"fingerprint": backend.fingerprint}


def identities(models: Mapping[str, Backend]) -> dict[str, Mapping[str, Any]]:
    return {name: identity(backend) for name, backend in models.items()}
