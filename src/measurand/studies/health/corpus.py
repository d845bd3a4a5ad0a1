"""The text of a training corpus, a piece at a time."""

import io
import json
import lzma
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from measurand.core.errors import UsageError
from measurand.files.sources import Rows, Source

TEXT = (".txt", ".text", ".md", ".csv", ".tsv", ".html", ".xml")
LINES = (".jsonl", ".ndjson", ".json")
COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".lz4": "lz4"}
PIECE, MOST_LINE, ROWS = 2**18, 2**24, 128


def _format(path: Path) -> str:
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in COMPRESSED else name).suffix


def corpus_files(paths: Sequence[Source]) -> tuple[list[Source], list[Source]]:
    """The files to read, and those in the folders that have another format."""
    is_readable, formats = dict[Source, bool](), (*TEXT, *LINES, ".parquet")
    for path in paths:
        if isinstance(path, Rows):
            is_readable[path] = True
            continue
        if not path.exists():
            raise UsageError(f"There is no file or folder {path}.")
        files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
        is_readable |= {file: _format(file) in formats for file in files}
        if not any(is_readable[file] for file in files):
            raise UsageError(
                f"Cannot read {path} as a corpus. A file must end in one of {', '.join(formats)}, "
                f"and may add {', '.join(COMPRESSED)}."
            )
    return [p for p in is_readable if is_readable[p]], [
        p for p in is_readable if not is_readable[p]
    ]


def pieces(path: Source, encoding: str) -> Iterator[str]:
    """In order, so that a text which spans two is whole when they are joined."""
    import pyarrow as pa
    from pyarrow import parquet

    if isinstance(path, Rows):
        for start in range(0, len(path.records), ROWS):
            yield _strings(path.records[start : start + ROWS]) + " "
        return
    try:
        if _format(path) == ".parquet":
            with parquet.ParquetFile(path, buffer_size=PIECE, pre_buffer=False) as file:
                for batch in file.iter_batches(ROWS, use_threads=False):
                    yield _strings(batch.to_pylist())
            return
        codec = COMPRESSED.get(path.suffix.lower())
        opener = (
            lzma.open
            if codec == "xz"
            else partial(pa.input_stream, compression=codec, buffer_size=PIECE)
        )
        # A crawl has stray bytes, and one of them should not end hours of reading.
        with io.TextIOWrapper(opener(path), encoding, errors="replace") as stream:
            yield from (
                _lines(stream) if _format(path) in LINES else iter(lambda: stream.read(PIECE), "")
            )
    except (pa.ArrowException, OSError, EOFError, lzma.LZMAError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from error
    except LookupError as error:
        raise UsageError(f"Unknown --encoding {encoding!r}.") from error


def _lines(stream: io.TextIOWrapper) -> Iterator[str]:
    for line in iter(lambda: stream.readline(MOST_LINE), ""):
        try:
            yield _strings(json.loads(line))
        except (ValueError, RecursionError):
            # It was cut short, or is part of an indented file. Its words still count.
            yield line.replace("\\n", " ")


def _strings(value: Any) -> str:
    """Every text in a record, in its order."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, dict):
        value = list(value.values())
    return " ".join(map(_strings, value)) if isinstance(value, list | tuple) else ""
