"""Rows of a Hugging Face data set, from the hub or from the mirror in MEASURAND_MIRROR."""

import os
from pathlib import Path
from typing import Any

from measurand.errors import UsageError


def mirrored(name: str) -> str | None:
    """The mirror's copy of a data set, if there is one."""
    mirror = os.environ.get("MEASURAND_MIRROR")
    folder = Path(mirror or "", name).expanduser()
    return str(folder.resolve()) if mirror and folder.is_dir() else None


def load_splits(name: str, config: str | None, *splits: str) -> list[list[dict[str, Any]]]:
    import datasets

    location = mirrored(name) or name
    if location == name and (mirror := os.environ.get("MEASURAND_MIRROR")):
        raise UsageError(
            f"MEASURAND_MIRROR is {mirror}, which has no folder {name}. "
            "Correct it, or unset it to use the hub."
        )
    bars = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        loaded = datasets.load_dataset(location, config)
        return [loaded[split].to_list() for split in splits]
    except Exception as error:  # The hub client raises its HTTP library's errors too.
        raise UsageError(
            f"Cannot load the data set {name} ({config or 'default'}): {error} "
            "With no network, set MEASURAND_MIRROR to an offline copy."
        ) from error
    finally:
        if bars:
            datasets.enable_progress_bars()


def source(name: str, *, version: int) -> dict[str, Any]:
    """`version` is that of our wording and parsing; raise it when scores could move."""
    return {"dataset": name, "mirror": bool(os.environ.get("MEASURAND_MIRROR")), "version": version}
