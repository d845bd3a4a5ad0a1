"""Run folders, as the public functions write and open them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.files.sources import as_list, path_of
from measurand.report.html import Part, render_html
from measurand.runs import folder


def paths_of(given: str | Path | Sequence[str | Path], what: str) -> list[Path]:
    """One path or several, each once."""
    paths = [path_of(own) for own in as_list(given)]
    if not paths:
        raise UsageError(f"Name at least one {what}.")
    return list({path.resolve(): path for path in paths}.values())


def save(
    manifest: Mapping[str, Any],
    table: pl.DataFrame,
    result: Result,
    extra: Mapping[str, pl.DataFrame] | None = None,
    *,
    into: Path | None = None,
) -> Result:
    """`extra` are further tables, by file name. `into` is a draft that will become the folder."""
    assert result.run is not None
    page = render_html([Part("", result, table, manifest.get("frames", {}))])
    folder.write_run(into or result.run, manifest, table, result, page, extra or {})
    return result


def read_measurement(path: Path) -> tuple[dict[str, Any], pl.DataFrame]:
    """A folder that holds a model's own answers, and not a view of other runs."""
    manifest, table = folder.read_run(path)
    if manifest.get("study") not in ("run", "audit"):
        is_view = manifest.get("study") in (None, "compare")
        what = "is a view of other runs. Name one of those" if is_view else "has no model's score"
        raise UsageError(f"{path} was written by '{manifest.get('command')}', and {what}.")
    return manifest, table
