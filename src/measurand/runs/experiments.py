"""An experiment's folder: a run folder whose manifest lists the ordinary runs inside it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from measurand.runs.folder import EXPERIMENT, MANIFEST


def listed_runs(path: Path) -> list[Mapping[str, Any]]:
    """Each has a `label`, a `folder` and an `error`. Empty, unless `path` is an experiment's."""
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        return list(manifest["runs"]) if manifest["study"] == EXPERIMENT else []
    except (OSError, ValueError, LookupError, TypeError):
        return []


def runs_in(path: Path) -> list[Path]:
    """An experiment's runs in their order, without those that failed. Empty for another folder."""
    return [path / Path(run["folder"]).name for run in listed_runs(path) if not run["error"]]
