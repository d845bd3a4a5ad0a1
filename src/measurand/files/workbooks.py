"""A workbook's cells as text, with percentages and dates as a spreadsheet shows them."""

import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from measurand.core.errors import UsageError, unknown

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.worksheet.worksheet import Worksheet

log = logging.getLogger(__name__)

Sheet = list[list[str]]
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00$"
# The two built-in formats of a percentage, or one of the author's.
_HAS_PERCENTAGES = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%')
_WITH_FORMATS = (".xlsx", ".xlsm")
_DECIMAL = re.compile(r"-?\d+\.\d+")
_LITERAL = re.compile(r'"[^"]*"|\\.')


def read_sheets(path: Path, only: str | None) -> dict[str, Sheet]:
    """Each sheet that has cells, from its row 1."""
    import fastexcel
    import polars as pl

    sheets: dict[str, Sheet] = {}
    try:
        book = fastexcel.read_excel(path)
        if only is not None and only not in book.sheet_names:
            raise unknown("sheet", only, book.sheet_names)
        with _formats(path) as formats:
            for name in book.sheet_names if only is None else [only]:
                sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                if not (frame := sheet.to_polars()).height:
                    continue
                texts = frame.select(pl.all().str.replace(_MIDNIGHT, "$1").fill_null(""))
                sheets[name] = list(map(list, texts.iter_rows()))
                if formats is not None:
                    left = sheet.selected_columns[0].absolute_index
                    _show_percentages(sheets[name], formats[name], left)
    except UsageError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{path} is not a readable workbook: {cause}") from error
    cells = (cell for rows in sheets.values() for row in rows for cell in row)
    if path.suffix.lower() not in _WITH_FORMATS and any(map(_DECIMAL.fullmatch, cells)):
        log.warning(
            "In %s, a cell shown as 25%% reads as 0.25. To keep percentages, save it as .xlsx.",
            path,
        )
    return sheets


@contextmanager
def _formats(path: Path) -> Iterator["Workbook | None"]:
    """Only the slower openpyxl gives a cell's format, so it opens only a book with percentages."""
    styles = b""
    if path.suffix.lower() in _WITH_FORMATS:
        with zipfile.ZipFile(path) as archive:
            styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    if not _HAS_PERCENTAGES.search(styles):
        yield None
        return
    import openpyxl

    # It warns of features that it would lose on saving.
    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        yield book


def _show_percentages(rows: Sheet, sheet: "Worksheet", left: int) -> None:
    """Excel stores a typed 25% as 0.25."""
    for row, cells in enumerate(sheet.iter_rows(1, len(rows), left + 1, left + len(rows[0]))):
        for column, cell in enumerate(cells):
            if (
                isinstance(cell.value, int | float)
                and cell.data_type == "n"
                and "%" in _LITERAL.sub("", cell.number_format)
            ):
                rows[row][column] = f"{100 * cell.value:.12g}%"
