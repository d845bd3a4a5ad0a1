"""gate init: write a built-in protocol."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from measurand.api.freezing import describe, frozen_experiments, protocol_path
from measurand.api.panel import labels_of, located, seen_from
from measurand.backends.served.address import api_of, find_address
from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.storage import Location
from measurand.files.tables import read_text
from measurand.studies.gate import drafts, ledger
from measurand.studies.gate.protocol import parse_protocol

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
    path, given = protocol_path(file), [models] if isinstance(models, str | Path) else models
    entries: list[dict[str, Any]] = [{"name": seen_from(path, name)} for name in given]
    parent_hash, rules = None, dict[str, Any]()
    if parent is not None:
        earlier = protocol_path(parent)
        inherited = ledger.nearest(frozen_experiments(earlier), read_text(earlier))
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
            {
                **own.model_dump(exclude_none=True),
                "name": seen_from(path, located(earlier, own.name)),
            }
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
    labels_of(protocol)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists. Edit it, or name another file.") from None
    return Result("gate init", (), (), {"protocol": describe(path, protocol)})
