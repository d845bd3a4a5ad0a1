"""A table as CSV, in which no cell can be taken for a formula or a terminal code."""

import io
import re
from pathlib import Path

import polars as pl
from pydantic_core import to_json

from measurand.report.text import spelled_out, told_apart

_FORMULA = re.compile(r"\s*[=+@-](?!\d+(?:\.\d+)?\s*$)|\s*[=@]|\t")


def _as_text(value: str) -> str:
    return ("'" if _FORMULA.match(value) else "") + spelled_out(value)


def write_csv(table: pl.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_csv(table))


def as_csv(table: pl.DataFrame) -> bytes:
    columns = []
    for column, heading in zip(table, told_apart(table.columns, _as_text), strict=True):
        if column.dtype == pl.List:
            texts = [None if cell is None else to_json(cell).decode() for cell in column.to_list()]
            column = pl.Series(texts, dtype=pl.String)
        if column.dtype == pl.String and column.count():
            column = pl.Series([cell and _as_text(cell) for cell in column], dtype=pl.String)
        columns.append(column.alias(_as_text(heading)))
    stream = io.BytesIO()
    # Without the mark, Excel reads UTF-8 as a legacy encoding. Quotes hold under any separator.
    pl.DataFrame(columns).write_csv(stream, include_bom=True, quote_style="non_numeric")
    return stream.getvalue()
