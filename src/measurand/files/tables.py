"""The one reader of users' files. It finds rows and columns, and never interprets a cell."""

import csv
import gzip
import io
import json
import logging
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from measurand.core.errors import UsageError, unknown
from measurand.files.sources import Rows, Source, suffix_of
from measurand.files.workbooks import read_sheets

if TYPE_CHECKING:
    import polars as pl

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".json", ".jsonl", ".ndjson")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (*DELIMITED, *JSON, *EXCEL, ".parquet")
SEPARATORS = ",\t;|"
# How far down a file the header, and the evidence for a separator, are looked for.
PREVIEW_ROWS = 50
# A table is held in memory, at several times its size. docs/files.md states these.
MOST_BYTES, MOST_CELL_CHARACTERS, MOST_LEVELS = 2**30, 2**24, 32
# Numbers stay as written: 1.50 and 1.5 are different options.
AS_WRITTEN = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
# An empty row, or the fence around a table that was copied from a chat.
_NO_DATA = re.compile(r"\s*(```\w*\s*)?")
_GAP = re.compile(r"(?<=\d)(?P<between_digits>[\W_]+)(?=\d)|[\W_]+")
TOTALS = ("total", "totals", "grandtotal", "sum", "average", "avg", "mean")
# Keys that tell a lone JSON object that is one row from one that wraps the rows.
_ROWS = ("data", "rows", "items", "examples", "questions", "records", "samples", "tests", "results")
_PARTS_OF_A_ROW = (
    *("toolcalls", "functioncalls", "toolscalled", "expectedtoolcalls", "expectedcalls", "tools"),
    *("checks", "assert", "choices", "options", "retrieved", "contexts", "response", "content"),
)
_OF_A_ROW = ("question", "prompt", "input", "response", "output", "completion", "answer", "docid")
_TOO_LONG = f"a cell has over {MOST_CELL_CHARACTERS:,} characters, which is the limit"
_TOO_DEEP = f"it is nested over {MOST_LEVELS} deep, which is the limit"

log = logging.getLogger(__name__)

# Text, or from JSON and Parquet also a list or mapping of cells. A missing value is "".
Cell = str | list["Cell"] | dict[str, "Cell"]
NumberedLines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """`rows` maps each row's number, as an editor or spreadsheet shows it, to its cells.

    `originals` holds the same rows with the types that JSON or Parquet gave them, if asked for.
    `separator` is that of a delimited file.
    """

    path: Source
    columns: tuple[str, ...]
    rows: dict[int, dict[str, Cell]]
    originals: dict[int, dict[str, Any]] = field(default_factory=dict)
    separator: str = ""

    def find(self, names: Iterable[str]) -> str | None:
        """The column that goes by the first of `names` to be present, in any spelling."""
        for name in names:
            matches = [column for column in self.columns if key(column) == key(name)]
            if name in matches and len(matches) == len(set(matches)):
                return name
            if len(matches) > 1:
                raise UsageError(f"{self.path} has several columns named {name!r}. Rename one.")
            if matches:
                return matches[0]
        return None

    def column(self, name: str) -> str:
        if column := self.find([name]):
            return column
        raise UsageError(f"{self.path}: {unknown('column', name, self.columns)}")

    def text(self, row: int, column: str) -> str:
        cell = self.rows[row].get(column, "")
        if not isinstance(cell, str):
            raise self.error(row, f"column {column!r} holds a list where text belongs.")
        return cell

    def error(self, row: int, problem: str) -> UsageError:
        return UsageError(f"{self.path}, row {row}: {problem}")


def key(name: str) -> str:
    """A column name without its case, spaces and punctuation. Q1_1 is not Q11."""
    return _GAP.sub(lambda gap: "_" if gap["between_digits"] else "", name).casefold()


def read_table(
    path: Source,
    *,
    expected: Iterable[str] = (),
    header: bool = True,
    sheet: str | None = None,
    encoding: str = "utf-8",
    originals: bool = False,
) -> Table:
    """`expected` holds column names that tell the header from a title above it.

    With `originals`, a record whose values are all empty is a row too.
    """
    if isinstance(path, Rows):
        table = _from_records(path, enumerate(path.records, start=1), keep_blank=originals)
        if not table.rows:
            raise UsageError(f"There is no data in {path}.")
        return replace(table, originals=dict(enumerate(path.records, start=1)) if originals else {})
    suffix = suffix_of(path)
    names = {key(name) for name in expected}

    def known(cells: Sequence[str]) -> int:
        return len(names & {key(cell) for cell in cells})

    if not path.is_file():
        problem = f"{path} is a folder, and this needs a file."
        raise UsageError(problem if path.is_dir() else f"There is no file {path}.")
    _check_size(path, path.stat().st_size)
    if suffix in DELIMITED:
        grid, separator = _delimited(path, read_text(path, encoding), known)
        table = replace(_from_grid(path, grid, known, header), separator=separator)
    elif suffix in EXCEL:
        table = _from_grid(path, _excel(path, sheet, known), known, header)
    elif suffix in JSON:
        text = read_text(path, encoding)
        table = _from_records(path, _json(path, text, AS_WRITTEN), keep_blank=originals)
        if originals:
            table = replace(table, originals=dict(_json(path, text, json.JSONDecoder())))
    elif suffix == ".parquet":
        records = dict(enumerate(read_parquet(path).iter_rows(named=True), start=1))
        table = _from_records(path, records.items(), keep_blank=originals)
        table = replace(table, originals=records if originals else {})
    else:
        raise UsageError(f"Cannot read {path}: its name must end in one of {', '.join(SUFFIXES)}.")
    if not table.rows:
        raise UsageError(f"{path} has no rows of data.")
    return table


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise UsageError(f"{path} holds over {MOST_BYTES:,} bytes, which is the limit. Split it.")


def read_text(path: Path, encoding: str | None = None) -> str:
    """With no `encoding`, it is a file for which no flag names one."""
    try:
        _check_size(path, path.stat().st_size)
        if is_zipped := path.suffix.lower() == ".gz":
            with gzip.open(path) as zipped:
                # Seeking unzips without keeping anything.
                _check_size(path, zipped.seek(MOST_BYTES + 1))
        with (gzip.open if is_zipped else open)(path, "rt", encoding=encoding or "utf-8") as stream:
            # A pipe has no size.
            text = str(stream.read() if path.is_file() else stream.read(MOST_BYTES + 1))
        _check_size(path, len(text))
        return text.removeprefix("\ufeff")
    except FileNotFoundError:
        raise UsageError(f"There is no file {path}.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is not a whole gzip file: {error}.") from error
    except UnicodeError as error:
        if encoding is None:
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        raise UsageError(
            f"{path} is not {encoding} text. Name its encoding, as in --encoding cp1252 or "
            "--encoding utf-16, or save it as UTF-8."
        ) from error
    except LookupError as error:
        raise UsageError(f"Unknown --encoding {encoding!r}.") from error


def _delimited(
    path: Path, text: str, known: Callable[[Sequence[str]], int]
) -> tuple[NumberedLines, str]:
    csv.field_size_limit(MOST_CELL_CHARACTERS)

    def rows(separator: str, *, strict: bool) -> Iterator[list[str]]:
        # Typists put a space between the separator and an opening quote.
        stream = io.StringIO(text)
        return csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=strict)

    def fit(separator: str) -> tuple[int, int, int]:
        preview = list(islice(filter(any, rows(separator, strict=False)), PREVIEW_ROWS))
        widths = Counter(len(cells) for cells in preview if len(cells) > 1)
        width, regular = (widths.most_common(1) or [(0, 0)])[0]
        return max((known(cells) for cells in preview if len(cells) > 1), default=0), regular, width

    grid: NumberedLines = []
    try:
        separator = max(SEPARATORS, key=fit)
        grid.extend(enumerate(rows(separator, strict=True), start=1))
    except csv.Error as error:
        if "field limit" in str(error):
            raise UsageError(f"{path}: {_TOO_LONG}, or a quote is never closed.") from error
        raise UsageError(
            f"{path}, row {len(grid) + 1}: its quotes do not pair up ({error}). Put a cell that "
            'holds quotes inside quotes, and double its own, as in "He said ""no""".'
        ) from error
    return grid, separator


def _excel(path: Path, sheet: str | None, known: Callable[[Sequence[str]], int]) -> NumberedLines:
    grids = {name: list(enumerate(rows, 1)) for name, rows in read_sheets(path, sheet).items()}
    with_header = [
        name
        for name, grid in grids.items()
        if any(known(cells) > 1 for _, cells in grid[:PREVIEW_ROWS])
    ]
    candidates = with_header or list(grids)
    if len(candidates) > 1:
        raise UsageError(f"{path} has the sheets {', '.join(candidates)}. Name one with --sheet.")
    return grids[candidates[0]] if candidates else []


def _from_grid(
    path: Path, grid: NumberedLines, known: Callable[[Sequence[str]], int], header: bool
) -> Table:
    grid = [(row, cells) for row, cells in grid if not _NO_DATA.fullmatch("".join(cells))]
    if not grid:
        return Table(path, (), {})
    if _is_total(grid):
        log.warning(
            "%s, row %d: this sums up the rows above, and is left out.", path, grid.pop()[0]
        )
    if header:
        preview = [cells for _, cells in grid[:PREVIEW_ROWS]]
        filled = [sum(bool(cell.strip()) for cell in cells) for cells in preview]
        # A title is narrow; the header is the first wide row, unless names show it is a later one.
        wide = next(i for i, count in enumerate(filled) if count > max(filled) / 2)
        named = (i for i, cells in enumerate(preview) if known(cells) > max(1, filled[i] / 2))
        start = wide if known(preview[wide]) else next(named, wide)
        names, grid = [cell.strip() for cell in preview[start]], grid[start + 1 :]
    else:
        width = max(i for _, cells in grid for i, cell in enumerate(cells, 1) if cell.strip())
        names = [str(number) for number in range(1, width + 1)]
    table = Table(path, tuple(filter(None, names)), {})
    for row, cells in grid:
        if any(map(str.strip, cells[len(names) :])):
            raise table.error(
                row,
                f"it has {len(cells)} cells, and the header has {len(names)}. "
                "Put quotes around a cell that holds the separator.",
            )
        # Exports that were joined, or printed in pages, repeat the header.
        is_repeated = header and [cell.strip() for cell in cells] == names
        # A template numbers its spare rows, in a column with no heading.
        filled_in = [(name, cell) for name, cell in zip(names, cells, strict=False) if cell.strip()]
        is_spare = all(not name and cell.strip().isdigit() for name, cell in filled_in)
        if not (is_repeated or is_spare):
            table.rows[row] = dict(zip(names, cells, strict=False))
    return table


def _is_total(grid: NumberedLines) -> bool:
    """Whether the last row is a word such as Total, which no other row has there, and numbers."""
    *above, last = (cells for _, cells in grid)
    at, word = next((at, key(cell)) for at, cell in enumerate(last) if cell.strip())
    return (
        word in TOTALS
        and len(above) > 2
        and not any(map(str.isalpha, "".join(last[at + 1 :])))
        and all(key("".join(cells[at : at + 1])) != word for cells in above)
    )


def _json(path: Path, text: str, decoder: json.JSONDecoder) -> Iterable[tuple[int, Any]]:
    values, position, line = [], 0, 1
    visible = re.compile(r"\S")
    try:
        while opening := visible.search(text, position):
            line += text.count("\n", position, opening.start())
            value, position = decoder.raw_decode(text, opening.start())
            values.append((line, value))
            line += text.count("\n", opening.start(), position)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except RecursionError as error:
        raise UsageError(f"{path}, line {line}: {_TOO_DEEP}.") from error
    if len(values) != 1:
        return values
    ((_, whole),) = values
    if isinstance(whole, dict) and suffix_of(path) == ".json":
        # A wrapper such as {"version": 1, "data": [...]}, unless the object is itself a row.
        lists = [
            k for k, v in whole.items() if isinstance(v, list) and v and isinstance(v[0], dict)
        ]
        if len(lists) == 1 and not _is_row(whole, lists[0]):
            whole = whole[lists[0]]
    return enumerate(whole, start=1) if isinstance(whole, list) else values


def _is_row(record: dict[str, Any], listed: str) -> bool:
    """Whether its one list of objects, under the name `listed`, is a part of it."""
    if "question" in record or _is_message(record[listed][0]):
        return True
    if key(listed) in _ROWS:
        return False
    others = {key(name) for name in record if name != listed}
    return key(listed) in _PARTS_OF_A_ROW or not others.isdisjoint(_OF_A_ROW)


def _is_message(record: dict[str, Any]) -> bool:
    return record.keys() >= {"role", "content"} or record.keys() >= {"from", "value"}


def read_parquet(path: Path) -> "pl.DataFrame":
    """Compression and repeated values let a tiny file hold more than the limit."""
    import polars as pl
    from pyarrow import ArrowException, parquet

    try:
        about = parquet.read_metadata(path)
        groups = [about.row_group(n) for n in range(about.num_row_groups)]
        columns = [group.column(n) for group in groups for n in range(group.num_columns)]
        _check_size(path, sum(max(x.total_uncompressed_size, 8 * x.num_values) for x in columns))
        # Polars holds a repeated text once, so this is still small.
        table = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, ArrowException) as error:
        raise UsageError(f"{path} is not a readable Parquet file: {error}") from error
    _check_size(path, sum(map(_text_bytes, table)))
    return table


def _text_bytes(column: "pl.Series") -> int:
    import polars as pl

    if column.dtype == pl.Struct:
        return sum(map(_text_bytes, column.struct.unnest()))
    if column.dtype in (pl.List, pl.Array):
        return _text_bytes(column.explode())
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return int(column.cast(pl.String).str.len_bytes().cast(pl.Int64).sum())
    return int(column.bin.size().cast(pl.Int64).sum()) if column.dtype == pl.Binary else 0


def _from_records(path: Source, records: Iterable[tuple[int, Any]], *, keep_blank: bool) -> Table:
    rows: dict[int, dict[str, Cell]] = {}
    spellings: dict[str, str] = {}
    for row, record in records:
        if not isinstance(record, dict):
            raise UsageError(f"{path}, row {row}: expected an object with named fields.")
        try:
            cells = {name: as_cell(value) for name, value in record.items()}
        except OverflowError as error:
            raise UsageError(f"{path}, row {row}: {error}.") from None
        # Nested fields are also columns, as "question.stem".
        for name, cell in list(cells.items()):
            if isinstance(cell, dict):
                cells |= {f"{name}.{inner}": value for inner, value in cell.items()}
        if len({key(name) for name in cells}) == len(cells):
            cells = {spellings.setdefault(key(name), name): cell for name, cell in cells.items()}
        if any(cells.values()) or (keep_blank and cells):
            rows[row] = cells
    return Table(path, tuple(dict.fromkeys(name for row in rows.values() for name in row)), rows)


def as_cell(value: object, levels: int = MOST_LEVELS) -> Cell:
    if not levels or (isinstance(value, str) and len(value) > MOST_CELL_CHARACTERS):
        raise OverflowError(_TOO_LONG if levels else _TOO_DEEP)
    if isinstance(value, dict):
        return {str(name): as_cell(inner, levels - 1) for name, inner in value.items()}
    if isinstance(value, list):
        return [as_cell(inner, levels - 1) for inner in value]
    # JSON can hold half an emoji, which no table can.
    return "" if value is None else str(value).encode(errors="replace").decode()
