"""A table of texts as an Excel workbook for people to read, in which no cell is a formula."""

import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from measurand.report.text import spelled_out

_NOT_XML = re.compile("[\ufffe\uffff]")


def write_workbook(table: pl.DataFrame, path: Path, widths: Mapping[str, int]) -> None:
    """`widths` are those of the columns, in characters."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    sheet, wrapped = book.worksheets[0], Alignment(vertical="top", wrap_text=True)
    sheet.freeze_panes = "A2"
    for number, column in enumerate(table, start=1):
        sheet.column_dimensions[get_column_letter(number)].width = widths[column.name]
        sheet.cell(1, number, column.name).font = Font(bold=True)
        for row, text in enumerate(column, start=2):
            if text:
                cell = sheet.cell(row, number, _NOT_XML.sub("\ufffd", spelled_out(text)))
                # The prefix keeps it text even after someone has edited the cell.
                cell.data_type, cell.quotePrefix, cell.alignment = "s", True, wrapped
    path.parent.mkdir(parents=True, exist_ok=True)
    book.save(path)
