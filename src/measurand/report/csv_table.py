"""The table of models by tasks for a spreadsheet: a row for each model, and unrounded numbers."""

from collections.abc import Sequence

import polars as pl

from measurand.analysis.model_table import MEAN
from measurand.report.model_table import Json, table_block
from measurand.report.spreadsheet import as_csv
from measurand.report.text import told_apart

_PARTS = {
    **dict.fromkeys(("value", "low", "high"), pl.Float64),
    "n": pl.Int64,
    "standing": pl.String,
    "marks": pl.String,
    "readout": pl.String,
    "shots": pl.Int64,
}


def as_table_csv(table: Json, stamp: str) -> bytes:
    """The caption is a cell of the first row, so that any reader of CSV takes the file."""
    block, by_model = table_block(table), {row["model"]: row for row in table["rows"]}
    rows = [by_model[model] for model in block.rows]
    columns = [pl.Series("model", list(block.rows))]
    if any(row["step"] is not None for row in rows):
        columns.append(pl.Series("step", [row["step"] for row in rows]))
    for task in (column["task"] for column in table["columns"]):
        columns += _columns(task, [row["cells"].get(task) for row in rows], list(_PARTS))
    if table["mean"]:
        columns += _columns(MEAN, [row["mean"] for row in rows], list(_PARTS)[:-2])
    columns.append(pl.Series("error", [row["error"] for row in rows], pl.String))
    caption = " ".join(filter(None, [*block.caption, block.key("'leader'", "'tied'")]))
    columns.append(_first("caption", caption.replace(" in %", " from 0 to 1"), len(rows)))
    names = told_apart(column.name for column in columns)
    return as_stamped_csv(pl.DataFrame(dict(zip(names, columns, strict=True))), stamp)


def as_stamped_csv(table: pl.DataFrame, stamp: str) -> bytes:
    name = told_apart([*table.columns, "written_by"])[-1]
    return as_csv(table.with_columns(_first(name, stamp, table.height)))


def _first(name: str, text: str, height: int) -> pl.Series:
    return pl.Series(name, [text, *[None] * height][:height], pl.String)


def _columns(task: str, cells: Sequence[Json | None], parts: Sequence[str]) -> list[pl.Series]:
    shown = [{**x, "marks": "; ".join(x["marks"].values()) or None} if x else {} for x in cells]
    return [
        pl.Series(task if x == "value" else f"{task} {x}", [c.get(x) for c in shown], _PARTS[x])
        for x in parts
    ]
