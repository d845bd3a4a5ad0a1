"""Run folders, as the public functions write and open them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from measurand.errors import UsageError
from measurand.records import Result
from measurand.report.html import Part, render_html
from measurand.runs import folder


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
    if manifest.get("study") == "gate":
        raise UsageError(f"{path} is a gate's record, which only 'report' opens. It has no score.")
    if manifest.get("study") not in ("run", "audit"):
        raise UsageError(
            f"{path} was written by '{manifest.get('command')}', and is a view of other runs. "
            "Name one of those."
        )
    return manifest, table
