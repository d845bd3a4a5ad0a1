"""Which models are endpoint files. Reads nothing to find out."""

import os
from pathlib import Path

PREFIX = "endpoint:"
_SUFFIXES = (".yaml", ".yml", ".toml", ".json")


def endpoint_path(model: object) -> Path | None:
    """The file of bot.yaml or endpoint:FILE, or None for any other model."""
    if not isinstance(model, str | os.PathLike):
        return None
    name = os.fspath(model)
    if name.casefold().startswith(PREFIX):
        return Path(name[len(PREFIX) :]).expanduser()
    path = Path(name).expanduser()
    # A served model or a function may be called anything after its colon.
    is_file = path.is_file() or not (":" in name or path.is_dir())
    return path if path.suffix.lower() in _SUFFIXES and is_file else None
