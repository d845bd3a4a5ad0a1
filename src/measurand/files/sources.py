"""Where a user's data is: in a file, in a run's folder, or in memory. Reads no file's rows."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

from measurand.core.errors import UsageError
from measurand.core.hashes import digest, file_hash
from measurand.core.records import Item, Result

ROWS_ACCEPTED = "a list of dicts, a pandas or Polars frame, or a datasets.Dataset"


@dataclass(frozen=True, eq=False)
class Rows:
    """A table in memory. `name` stands for it in messages and results, as a file's name would."""

    records: list[dict[str, Any]]
    name: str = "rows"

    def __str__(self) -> str:
        return self.name


Source = Path | Rows


def is_rows(given: object) -> bool:
    """By the package of its class, so that none is imported to find out."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], Mapping)
    return isinstance(given, Rows) or _frame_library(given) is not None


def is_items(given: object) -> TypeGuard[Sequence[Item]]:
    return isinstance(given, list | tuple) and bool(given) and isinstance(given[0], Item)


def _frame_library(given: object) -> str | None:
    for kind in type(given).__mro__:
        package = kind.__module__.partition(".")[0]
        if (package, kind.__name__) in {
            ("pandas", "DataFrame"),
            ("polars", "DataFrame"),
            ("datasets", "Dataset"),
        }:
            return package
    return None


def as_list(given: object) -> list[Any]:
    """One argument or several. A text, a table and a list of items are each one."""
    if isinstance(given, str | Mapping) or is_rows(given) or not isinstance(given, Iterable):
        return [given]
    several = list(given)
    return [several] if is_rows(several) or is_items(several) else several


def path_of(given: object) -> Path:
    """A result stands for its run folder."""
    if isinstance(given, Result):
        return _folder_of(given)
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"Expected a path, and got a {type(given).__name__}.")
    return Path(given).expanduser()


def paths_of(given: object, what: str) -> list[Path]:
    """One or several, each once."""
    paths = [path_of(entry) for entry in as_list(given)]
    if not paths:
        raise UsageError(f"Name at least one {what}.")
    return list({path.resolve(): path for path in paths}.values())


def source_of(given: object, name: str = "rows") -> Source:
    """`name` is what rows in memory are called."""
    if isinstance(given, Rows):
        return given
    if is_rows(given):
        return Rows(_records(given), name)
    if not isinstance(given, str | os.PathLike | Result):
        raise UsageError(
            f"Expected {name} as a path or {ROWS_ACCEPTED}, and got a {type(given).__name__}."
        )
    return path_of(given)


def sources_of(given: object, what: str) -> list[Source]:
    """One or several, each once. Several tables in memory are numbered."""
    sources: dict[object, Source] = {}
    for source in map(source_of, as_list(given)):
        sources[source.resolve() if isinstance(source, Path) else source] = source
    if not sources:
        raise UsageError(f"Name at least one {what}.")
    return [
        replace(source, name=f"{source.name}-{number}")
        if isinstance(source, Rows) and len(sources) > 1
        else source
        for number, source in enumerate(sources.values(), start=1)
    ]


def is_folder(source: Source) -> TypeGuard[Path]:
    return isinstance(source, Path) and source.is_dir()


def suffix_of(source: Source) -> str:
    """The format's suffix, under any .gz. Rows have none."""
    if isinstance(source, Rows):
        return ""
    return Path(source.name.lower().removesuffix(".gz")).suffix


def stem_of(source: Source) -> str:
    if isinstance(source, Rows):
        return source.name
    return Path(source.stem if source.suffix.lower() == ".gz" else source.name).stem


def hash_of(source: Source) -> str:
    if isinstance(source, Rows):
        return digest(json.dumps(source.records, default=str))
    return file_hash(source)


def _records(table: Any) -> list[dict[str, Any]]:
    match _frame_library(table):
        case "pandas":
            # A named index is a column that was set aside, such as the ids.
            table = table.reset_index() if any(table.index.names) else table
            if not table.columns.is_unique:
                raise UsageError("The data frame has two columns of one name. Rename one.")
            # One gap makes pandas hold whole numbers as floats, and "4.0" is no key of "4".
            gaps = table.columns[table.isna().any()]
            whole = table[gaps].convert_dtypes()
            table = table.astype(object)
            table[gaps] = whole.astype(object)
            records = table.where(table.notna(), None).to_dict("records")
        case "polars":
            records = table.to_dicts()
        case "datasets":
            # Iterating, unlike `to_list`, respects a selection of rows under any format.
            records = list(table.with_format(None))
        case _:
            records = table
    for number, record in enumerate(records, start=1):
        if not isinstance(record, Mapping):
            kind = type(record).__name__
            raise UsageError(f"Row {number} is a {kind}, and each row must be a dict.")
    return [_plain(record) for record in records]


def _plain(value: Any) -> Any:
    """Arrays and tuples as lists, and NaN as the missing value that it stands for."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return None if isinstance(value, float) and value != value else value


def _folder_of(result: Result) -> Path:
    """A later run with the same `out` moves this one to a folder inside its own."""
    if result.run is None:
        raise UsageError(
            f"This result of '{result.command}' has no run folder. Make it again with out=..., "
            "or give its observations() as a table."
        )
    if result.record is None:
        return result.run
    manifest, folder = result.record.manifest, result.run
    if Path(manifest["directory"]) != Path.cwd():
        folder = Path(manifest["directory"], folder)
    for place in (folder, *sorted(folder.glob("previous-*"), reverse=True)):
        with suppress(OSError, ValueError, LookupError):
            if json.loads((place / "manifest.json").read_bytes())["id"] == manifest["id"]:
                return place
    raise UsageError(f"The run of this result is no longer in {folder}.")
