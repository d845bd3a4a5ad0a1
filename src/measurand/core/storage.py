"""Where measurand keeps things between runs."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

Location = str | Path


def cache_folder() -> Path:
    return Path(os.environ.get("MEASURAND_CACHE") or user_cache_path("measurand")).expanduser()


@contextmanager
def cache_database(name: str, *, version: int, schema: str) -> Iterator[sqlite3.Connection]:
    """Open a database in the cache folder. Each format version has its own file."""
    path = cache_folder() / f"{name}-v{version}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.executescript(f"PRAGMA user_version = {version}; {schema}")
            yield database
    except sqlite3.DatabaseError as error:
        raise OSError(
            f"Cannot use the cache {path}: {error}. Set MEASURAND_CACHE to another folder."
        ) from error
