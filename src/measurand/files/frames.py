"""A user's table as a data frame of stripped text, for studies of many short rows."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import polars as pl

from measurand.core.errors import UsageError
from measurand.files.sources import Source, suffix_of
from measurand.files.tables import MOST_BYTES, TOTALS, Table, key, read_parquet, read_table

ROW = "\0row"
# Below this size the general reader is quick enough.
LARGE_BYTES = 2**20
MISSING = ("", "na", "n/a", "nan", "null", "none")
# Spaces of any width, as in France, and the Swiss apostrophe.
_GROUP_MARKS = " \u00a0\u202f\u2009'\u2019"
_GROUPED = rf"^[-+]?[1-9]\d{{0,2}}(?:[.{_GROUP_MARKS}]\d{{3}})+(?:,\d+)?$"
_POINT_OR_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Frame:
    """`header` finds columns in any spelling, and words errors. `cells` has no nulls."""

    header: Table
    cells: pl.DataFrame

    def find(self, *names: str) -> str | None:
        return self.header.find(names)

    def need(self, *names: str, given: str | None = None, flag: str = "") -> str:
        if column := self.header.column(given) if given else self.find(*names):
            return column
        advice = f" Name it with {flag}." if flag else ""
        raise UsageError(
            f"{self.header.path} has no column {names[0]!r} among "
            f"{', '.join(repr(name[:30]) for name in self.header.columns)}.{advice}"
        )

    def text(self, column: str) -> pl.Series:
        return self.cells.get_column(column)

    def reject(self, bad: pl.Series, column: str, problem: str) -> None:
        if bad.any():
            row = bad.arg_true()[0]
            said = f"{column} is {self.text(column)[row][:60]!r}, {problem}."
            raise self.header.error(self.text(ROW)[row], said)

    def names(self, column: str) -> pl.Series:
        """Filled in everywhere. "GPT-4" and "gpt-4" are one name, spelled as it first is."""
        self.reject((texts := self.text(column)) == "", column, "and must be filled in")
        return one_spelling(texts)

    def numbers(self, column: str) -> pl.Series:
        """Null where blank. 25% is 0.25."""
        percent = self.text(column).str.contains(r"\d\s*%$")
        texts = self.text(column).str.to_lowercase().replace(_TRUTHS)
        texts = texts.str.replace(r"(\d)\s*%$", "$1") if percent.any() else texts
        self.reject(
            texts.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$"),
            column,
            "where the comma could mark thousands or decimals. Write it without",
        )
        texts = self._without_thousands(texts, column)
        values = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        values = pl.select(
            pl.when(values.abs() < 1e100, values.is_finite()).then(values)
        ).to_series()
        self.reject(values.is_null() & ~texts.is_in(MISSING), column, "which is no number")
        return (values / 100).zip_with(percent, values)

    def _without_thousands(self, texts: pl.Series, column: str) -> pl.Series:
        """1.250 is 1250 among decimal commas: the column's, or else those of the whole table."""
        if not texts.str.contains(_GROUPED).any():
            return texts
        bare = texts.str.replace_all(rf"[.{_GROUP_MARKS}]", "")
        is_either = texts.str.contains(_POINT_OR_THOUSANDS)
        texts = bare.zip_with(texts.str.contains(_GROUPED) & ~is_either, texts)
        if not is_either.any():
            return texts
        marks = _decimal_marks([texts])
        if (self.text(column).str.count_matches(".", literal=True) > 1).any():
            marks.add(",")
        marks = marks or _decimal_marks(self.cells.drop(ROW))
        if marks == {","}:
            return bare.zip_with(is_either, texts)
        # As a decimal, 1.250 would be far below a 980 beside it.
        hundreds = texts.str.contains(r"^[1-9]\d\d$") & (texts != "100")
        if "," in marks or (hundreds.any() and not _decimal_marks([texts])):
            problem = "where the point could mark thousands or decimals. Write it with no mark for "
            self.reject(is_either, column, f"{problem}thousands, or with a 0 after its decimals")
        return texts

    def coded(self, column: str, codes: Mapping[str, float | None], expected: str) -> pl.Series:
        """`codes` go by the text without its case, spaces and punctuation. Null where blank."""
        texts = self.text(column)
        known = {**dict.fromkeys(map(key, MISSING)), **codes}
        words = {text: key(re.sub(r"\.0+$", "", text)) for text in texts.unique()}
        strange = [
            text
            for text, word in words.items()
            if word not in known or text[:1] == "-" or (text and not word)
        ]
        self.reject(texts.is_in(strange), column, f"and must be {expected}")
        values = {text: known[word] for text, word in words.items()}
        # With no rows, Polars would keep the type of the text.
        return texts.replace_strict(values, return_dtype=pl.Float64).cast(pl.Float64)


def _decimal_marks(columns: Iterable[pl.Series]) -> set[str]:
    """Those that cannot be marks of thousands, by the digits around them."""
    patterns = {
        mark: rf"^[*+-]*(?:(?:0|\d{{4,}})[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}}))\s*(?:$|[%±*])"
        for mark in ".,"
    }
    return {mark for x in columns for mark in patterns if x.str.contains(patterns[mark]).any()}


def plain_code(code: str) -> str:
    """A spreadsheet turns 01 into 1, and a data frame turns 1 into 1.0."""
    whole = re.fullmatch(r"([-+]?\d{1,15})(?:[.,]0*)?", code := code.strip())
    return str(int(whole[1])) if whole else code.casefold()


def one_spelling(texts: pl.Series) -> pl.Series:
    first: dict[str, str] = {}
    distinct = texts.unique(maintain_order=True)
    spellings = {
        text: first.setdefault(normalize("NFKC", text).casefold().rstrip("."), text)
        for text in distinct
    }
    return texts if len(first) == len(distinct) else texts.replace(spellings)


def as_frame(path: Source, cells: pl.DataFrame, first_row: int = 1) -> Frame:
    texts = pl.all().cast(pl.String).str.strip_chars().fill_null("")
    cells = cells.with_columns(pl.selectors.struct().struct.json_encode())
    numbered = cells.select(texts).with_row_index(ROW, first_row)
    filled = numbered.filter(pl.any_horizontal(pl.exclude(ROW) != ""))
    return Frame(Table(path, tuple(cells.columns), {}), filled)


def read_frame(
    path: Source,
    expected: Iterable[str],
    *,
    sheet: str | None = None,
    encoding: str = "utf-8",
    only: bool = False,
) -> Frame:
    """With `only`, a large file may be read without the columns that are not `expected`."""
    expected = list(expected)
    if isinstance(path, Path) and path.is_file() and encoding == "utf-8":
        size = path.stat().st_size
        large = size > LARGE_BYTES and (only or size <= MOST_BYTES)
        if large and (plain := _read_plain(path, expected, only)):
            return plain
    return frame_of(read_table(path, expected=expected, sheet=sheet, encoding=encoding))


def frame_of(table: Table) -> Frame:
    columns = {
        name: [
            cell.strip() if isinstance(cell := row.get(name, ""), str) else str(cell)
            for row in table.rows.values()
        ]
        for name in table.columns
    }
    header = Table(table.path, table.columns, {})
    return Frame(header, pl.DataFrame({ROW: list(table.rows), **columns}))


def _read_plain(path: Path, expected: list[str], only: bool) -> Frame | None:
    """Ten times as fast as `read_table`, which is left every file that is not regular."""
    with suppress(pl.exceptions.PolarsError):
        if suffix_of(path) == ".parquet":
            return as_frame(path, pl.read_parquet(path, glob=False) if only else read_parquet(path))
        if suffix_of(path) == ".csv":
            scan = pl.scan_csv(path, infer_schema=False, glob=False)
            wanted = set(map(key, expected))
            names = scan.collect_schema().names()
            first, named = names[0], {key(name) for name in names} & wanted
            odd = any(name != name.strip() or "_duplicated_" in name for name in names)
            kept = [name for name in names if not only or name == first or key(name) in wanted]
            cells = scan.select(pl.nth([names.index(name) for name in kept])).collect()
            has_total = any(key(cell or "") in TOTALS for cell in cells[first].tail(1))
            repeats_header = (cells[first] == first).any()
            space_before_quote = any(column.str.starts_with(' "').any() for column in cells)
            if len(named) > 1 and not (odd or has_total or repeats_header or space_before_quote):
                return as_frame(path, cells, first_row=2)
    return None
