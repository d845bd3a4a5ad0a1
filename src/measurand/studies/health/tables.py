"""The tables that a folder of `health` holds beside the observations."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl
from pydantic_core import to_json

from measurand.core.records import Item
from measurand.runs.observations import SCHEMA

TASK_ITEMS, OTHER_SPLIT = "task_items", "other_split"
RUN_ANSWERS, OVERLAP = "run_answers", "overlap"
# The items with their flaws. If no model was asked, this stands in place of the observations.
LISTING = "items"
_COLUMNS = ("item", "question", "options", "target", "answers", "kind", "fields")


def of_items(items: Sequence[Item]) -> pl.DataFrame:
    rows = [
        (i.id, i.question, i.options, i.target, i.answers, i.kind, to_json(i.fields).decode())
        for i in items
    ]
    schema: dict[str, Any] = {name: SCHEMA[name] for name in _COLUMNS}
    return pl.DataFrame(rows, schema, orient="row").with_row_index("position")


def items_in(table: pl.DataFrame) -> list[Item]:
    rows = table.sort("position").select(_COLUMNS).iter_rows()
    return [
        Item(id_, question, options, target, answers=answers, kind=kind, fields=json.loads(fields))
        for id_, question, options, target, answers, kind, fields in rows
    ]
