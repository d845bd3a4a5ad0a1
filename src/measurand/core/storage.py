"""Where measurand keeps things between runs, and how it names them."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic_core import to_json

from measurand.core.errors import UsageError

Location = str | Path


def path_of(given: object) -> Path:
    """In a notebook it is natural to pass a result or a data frame, and neither is a path."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(
            f"Expected a path, and got a {type(given).__name__}. Give a result's folder as "
            "result.run, and write a table to a file first."
        )
    return Path(given).expanduser()


def as_list(given: object) -> list[Any]:
    """One argument or several. A text and a data frame are iterable, and each is one."""
    if isinstance(given, str) or hasattr(given, "columns") or not isinstance(given, Iterable):
        return [given]
    return list(given)


def digest(*parts: object) -> str:
    """A stable hash of plain values and dataclasses. The order of a dict's keys counts."""
    return hashlib.sha256(to_json(parts)).hexdigest()


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
