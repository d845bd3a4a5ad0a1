"""Rows of a Hugging Face data set, from the hub or from the mirror in MEASURAND_MIRROR."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import Item

GATED = (
    "The data set {name} is gated, and you have no access to it yet. Sign in at "
    "https://huggingface.co/datasets/{name} and accept its terms. Then run 'hf auth login' with a "
    "token of that account, or put the token in HF_TOKEN. A fine-grained token needs read access "
    "to public gated repositories."
)


def mirrored(name: str) -> str | None:
    """The mirror's copy of a data set, if there is one."""
    mirror = os.environ.get("MEASURAND_MIRROR")
    folder = Path(mirror or "", name).expanduser()
    return str(folder.resolve()) if mirror and folder.is_dir() else None


def _stamp(folder: str) -> str:
    """`datasets` caches a folder by its name and card, and would miss a change to its rows."""
    files = {str(path): path.stat() for path in Path(folder).rglob("*") if path.is_file()}
    return "mirror-" + digest(sorted((x, s.st_size, s.st_mtime_ns) for x, s in files.items()))[:16]


def load_splits(name: str, config: str | None, *splits: str) -> list[list[dict[str, Any]]]:
    """A split whose name ends in "?" has no rows if the data set lacks it."""
    import datasets

    location = mirrored(name) or name
    if location == name and (mirror := os.environ.get("MEASURAND_MIRROR")):
        raise UsageError(
            f"MEASURAND_MIRROR is {mirror}, which has no folder {name}. "
            "Correct it, or unset it to use the hub."
        )
    cache = None
    if location != name:
        cache = str(Path(datasets.config.HF_DATASETS_CACHE, _stamp(location)))
    bars = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    try:
        loaded = datasets.load_dataset(location, config, cache_dir=cache)
        return [
            []
            if split.endswith("?") and split[:-1] not in loaded
            else loaded[split.removesuffix("?")].to_list()
            for split in splits
        ]
    except Exception as error:  # The hub client raises its HTTP library's errors too.
        # By its words: `datasets` gives this the class of a missing data set, and drops the cause.
        if "gated" in str(error):
            raise UsageError(GATED.format(name=name)) from error
        raise UsageError(
            f"Cannot load the data set {name} ({config or 'default'}): {error} "
            "With no network, set MEASURAND_MIRROR to an offline copy."
        ) from error
    finally:
        if bars:
            datasets.enable_progress_bars()


def load_items(
    name: str, config: str | None, to_item: Callable[[dict[str, Any], str], Item], *splits: str
) -> list[list[Item]]:
    """Each split's items. `to_item` also gets an id, for rows that have none of their own."""
    return [
        [to_item(row, f"{split}/{number}") for number, row in enumerate(rows)]
        for split, rows in zip(splits, load_splits(name, config, *splits), strict=True)
    ]


def source(name: str, version: int) -> dict[str, Any]:
    """`version` is that of our wording and parsing; raise it when scores could move."""
    return {"dataset": name, "mirror": bool(mirrored(name)), "version": version}
