"""Open a protocol's models, and say what must not change about each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from measurand.backends.kinds import ModelKind, kind_of
from measurand.backends.protocol import Backend
from measurand.backends.served.address import api_of, find_address
from measurand.core.errors import UsageError
from measurand.core.secrets import path_secrets
from measurand.core.settings import Settings, checked
from measurand.files.sources import as_list
from measurand.session import models
from measurand.session.parameters import is_path
from measurand.session.session import Session
from measurand.studies.gate.protocol import ModelEntry, Protocol


def located(path: Path, model: str) -> str:
    """A model's folder is named relative to the protocol at `path`."""
    return str(path.parent / model) if (path.parent / model).is_dir() else model


def open_panel(
    session: Session, path: Path, protocol: Protocol, stand_ins: Sequence[object]
) -> dict[str, Backend]:
    """By label. No weights load, and no server is called."""
    settings = session.settings
    in_memory = {_name_of(model): model for model in as_list(stand_ins)}
    for name, model in in_memory.items():
        if not isinstance(model, Backend) and all(x.name != name for x in protocol.models):
            raise UsageError(f"{path} lists no model {name!r}. {_how_to_list(name)}")
    served = [x for x in protocol.models if api_of(x.name) and x.name not in in_memory]
    addresses = [find_address(x.name, _url_of(x, settings), None) for x in served]
    if settings.base_url:
        named = {find_address(entry.name, settings.base_url, None) for entry in served}
        if named.isdisjoint(addresses):
            raise UsageError(f"--base-url is the URL of no model in {path}. Leave it out.")
    # A vendor has a variable of its own, so in a mixed panel the key is for the other server.
    keyed = {x.url for x in addresses if not x.is_vendor} or {x.url for x in addresses}
    if settings.api_key_env and len(keyed) > 1:
        raise UsageError("--api-key-env would send one key to several servers. Split the panel.")
    if settings.http_header and len(keyed) > 1:
        raise UsageError("--http-header would go to several servers. Split the panel.")

    def opened(entry: ModelEntry) -> Backend:
        fields = entry.model_dump(exclude={"name"}, exclude_none=True)
        model = in_memory.get(entry.name, located(path, entry.name))
        if entry.name in in_memory:
            if not (isinstance(model, Backend) or entry.model_version):
                raise UsageError(
                    f"{entry.name} is in memory, so only a version can freeze it. "
                    f"{_how_to_list(entry.name)}"
                )
        elif entry in served:
            fields["base_url"] = _url_of(entry, settings)
            if addresses[served.index(entry)].url not in keyed:
                fields |= {"api_key_env": None, "http_header": None}
        elif kind_of(model) == ModelKind.FUNCTION:
            raise UsageError(
                f"{path} names the function {model}, and a protocol never causes an import. List "
                "it by its own name, and pass it in Python, as backends=[function]."
            )
        elif fields:
            raise UsageError(f"{path}: {next(iter(fields))} is for servers, and {model} is local.")
        merged = checked(Settings, dict(settings) | {"dtype": protocol.dtype} | fields)
        backend = models.open_backend(
            model, merged, session.allowance, may_download=not session.dry_run
        )
        if kind_of(model) == ModelKind.LOADED and backend.describe()["dtype"] != protocol.dtype:
            raise UsageError(f"{entry.name} is not in {protocol.dtype}, the dtype of {path}.")
        return backend

    return dict(zip(protocol.labels, map(opened, protocol.models), strict=True))


def _url_of(entry: ModelEntry, settings: Settings) -> str | None:
    """A protocol's URL has masks in its query, which --base-url fills in if it is the same URL."""
    if entry.base_url and settings.base_url:
        listed, given = (find_address(entry.name, x.base_url, None) for x in (entry, settings))
        if listed.stored_url == given.stored_url:
            return settings.base_url
    return entry.base_url or settings.base_url


def _how_to_list(name: str) -> str:
    return f'List it in the protocol as {{name: "{name}", model_version: v1}}.'


def _name_of(stand_in: object) -> str:
    if is_path(stand_in):
        raise UsageError(f"backends takes models in memory. Name {stand_in} in the protocol.")
    return (
        stand_in.name
        if isinstance(stand_in, Backend)
        else models.open_backend(stand_in, Settings()).name
    )


def identity(backend: Backend, entry: ModelEntry) -> dict[str, Any]:
    """What must not change. The device may, so that a protocol can be frozen on a laptop."""
    described = backend.describe()
    kept = ("revision", "files", "base", "base_url", "routing")
    facts = {name: described[name] for name in kept if described.get(name)}
    if entry.base_url and path_secrets(entry.base_url):
        # The first release froze a URL's path unmasked.
        address = find_address(entry.name, entry.base_url, None)
        facts["base_url"] = facts["base_url"].replace(address.url, address.target)
    return facts or {"fingerprint": backend.fingerprint}
