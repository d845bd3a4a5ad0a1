"""gate init: write a built-in protocol to a new file."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from measurand.backends.served.address import api_of, find_address
from measurand.core.errors import UsageError
from measurand.core.records import Analysis
from measurand.core.storage import Location
from measurand.files.tables import read_text
from measurand.studies.gate import ledger, templates
from measurand.studies.gate.freezing import describe, frozen_experiments, protocol_path
from measurand.studies.gate.panel import located
from measurand.studies.gate.protocol import parse_protocol

log = logging.getLogger(__name__)


def write_protocol(
    file: Location,
    models: Sequence[Location],
    template: str | None,
    readout: str,
    parent: Location | None,
    base_url: str | None,
    model_version: str | None,
) -> Analysis:
    path = protocol_path(file)
    entries: list[dict[str, Any]] = [{"name": _relative_to(path, name)} for name in models]
    parent_hash, rules = None, dict[str, Any]()
    if parent is not None:
        earlier = protocol_path(parent)
        inherited = ledger.nearest(frozen_experiments(earlier), read_text(earlier))
        protocol = parse_protocol(earlier, inherited.contents.text)
        if template is None and protocol.name not in templates.TEMPLATES:
            raise UsageError(
                f"{earlier} is no built-in protocol. Copy it, add the line "
                f"'parent: \"{inherited.hash}\"' and edit the copy, or name a --template."
            )
        if inherited.record("confirmation").exists():
            log.warning("The parent has used its confirmation stimuli. Put new numbers there.")
        template, parent_hash = template or protocol.name, inherited.hash
        rules = protocol.gates.model_dump() | {"selection": protocol.selection}
        entries = entries or [
            model.model_dump(exclude_none=True)
            | {"name": _relative_to(path, located(earlier, model.name))}
            for model in protocol.models
        ]
    if not entries:
        raise UsageError("Name at least one model with -m.")
    served = [entry for entry in entries if api_of(entry["name"])]
    if (base_url or model_version) and not served:
        raise UsageError("--base-url and --model-version need a model such as openai:NAME.")
    for entry in served:
        if base_url:
            # Checked first, so that a URL with a password in it is never written down.
            entry["base_url"] = find_address(entry["name"], base_url, None).stored_url
        if model_version:
            entry["model_version"] = model_version
    text = templates.draft(template or "number-comparison", readout, entries, parent_hash, rules)
    protocol = parse_protocol(path, text)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists. Edit it, or name another file.") from None
    return Analysis((), details={"protocol": describe(path, protocol)})


def _relative_to(path: Path, model: Location) -> str:
    """The inverse of `located`."""
    if Path(model).is_absolute() or not Path(model).is_dir() or path.parent == Path():
        return str(model)
    return os.path.relpath(model, path.parent)
