"""What the studies of a table share. They ask no model, and write a folder only on request."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.api.saving import save
from measurand.core.errors import UsageError
from measurand.core.hashes import file_hash
from measurand.core.records import Result
from measurand.core.storage import Location
from measurand.files.sources import path_of
from measurand.runs import folder


def new_csv(given: Location, what: str) -> Path:
    """People add corrections and labels to these files, so none is written over."""
    path = path_of(given)
    if path.suffix.lower() != ".csv":
        raise UsageError(f"{what} needs a file that ends in .csv, and {path} does not.")
    if path.exists():
        raise UsageError(f"{what} needs a new file, and {path} is already there.")
    folder.prepare(path.parent, flag="a new path")
    return path


def finished(
    found: Result,
    title: str,
    subtitle: str,
    source: Path | None,
    table: pl.DataFrame,
    given: dict[str, Any],
    out: Location | None,
) -> Result:
    about = {"title": title, "subtitle": subtitle, **found.details.get("about", {})}
    result = replace(found, details={**found.details, "about": about})
    if out is None:
        return result
    folder.prepare(Path(out))
    file = {"file": str(source), "data_hash": file_hash(source)} if source else {}
    manifest = folder.new_manifest(
        {"command": found.command, "study": found.command, **file, **given},
        outcome=found.estimates,
    )
    return save(manifest, table, replace(result, run=Path(out)))
