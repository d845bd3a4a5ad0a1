"""A file of responses that holds its own checks, as the task that its rows answer."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from measurand.core.settings import Settings
from measurand.files.sources import stem_of
from measurand.files.tables import Table
from measurand.runs.sample_columns import SAMPLE, TOKENS, SampleColumns
from measurand.runs.saved_replies import decoded, split_at_last_question
from measurand.studies.score.saved_rows import (
    CALLS,
    LISTS,
    MESSAGES,
    MODEL,
    RESPONSE,
    ReplyColumns,
    reply_columns,
)
from measurand.studies.score.writing import ADDED
from measurand.tasks.additions import tools_in
from measurand.tasks.columns import ID, NONE, columns_called
from measurand.tasks.files import task_of
from measurand.tasks.scripted.columns import script_columns
from measurand.tasks.scripted.items import Reader, read_table_items
from measurand.tasks.scripted.turn_rows import turn_columns
from measurand.tasks.scripted.turn_table import table_of, typed_rows
from measurand.tasks.task import Task

Cells = dict[str, Any]


def has_checks(table: Table, named: SampleColumns, settings: Settings) -> bool:
    """Here a column of tool calls holds those that were made, and none that are expected."""
    if settings.check or settings.tools:
        return True
    taken = columns_called(table, [*CALLS, *RESPONSE, *filter(None, [named.response])])
    if named.grade or not (taken or table.find([*RESPONSE, *LISTS[:-1], *MESSAGES])):
        return False
    rest = replace(table, columns=tuple(name for name in table.columns if name not in taken))
    # With --kind, a column such as "rubric" is no more a check than it is beside a key.
    script = script_columns(rest, settings, (), is_chat=False, has_judge=bool(settings.kind))
    return bool(script.checks)


def own_task(table: Table, named: SampleColumns, settings: Settings) -> tuple[Task, dict[int, str]]:
    """Also the id of each row's item, unless the rows are turns, which join as any do."""
    columns = reply_columns(table, named, settings)
    of_replies = {columns.response, columns.turns, columns.calls, columns.finish, columns.thought}
    of_replies |= {columns.error, named.tokens and table.column(named.tokens)}
    of_replies |= set(columns_called(table, [*MODEL, *SAMPLE, *TOKENS, *ADDED]))
    if settings.answer_column not in (None, NONE):
        of_replies.discard(table.column(settings.answer_column or ""))
    # What a service retrieved differs from reply to reply, and a given context does not.
    of_replies |= {columns.retrieved} - {table.find(["context"])}
    rows = {
        row: {name: cell for name, cell in cells.items() if name not in of_replies}
        for row, cells in typed_rows(table, table.originals).items()
    }
    id_column = table.column(settings.id_column) if settings.id_column else table.find(ID)
    if _are_turns(table, rows, settings):
        rows, ids = _of_one_model(table, rows), dict[int, str]()
    else:
        rows, ids = _distinct({row: _asked(x, columns) for row, x in rows.items()}, id_column)
        if not (columns.prompt or columns.messages):
            rows = {row: x | {"question": f"(item {ids[row]})"} for row, x in rows.items()}
        settings = settings.model_copy(update={"id_column": None})
    if not settings.context_columns:
        settings = settings.model_copy(update={"context_columns": [NONE]})
    folder = table.path.parent if isinstance(table.path, Path) else None
    items = table_of(table, rows, {})
    read = read_table_items(items, lambda: rows, settings, Reader(folder, tools_in(settings)))
    return task_of(stem_of(table.path), read.items, {"file": str(table.path)}), ids


def _are_turns(table: Table, rows: Mapping[int, Cells], settings: Settings) -> bool:
    columns = turn_columns(
        table_of(table, _of_one_model(table, rows), {}), settings, has_options=False
    )
    return columns is not None


def _of_one_model(table: Table, rows: Mapping[int, Cells]) -> dict[int, Cells]:
    """Each model's rows repeat the conversations, so the longest set of rows defines them."""
    model, sample = table.find(MODEL), table.find(SAMPLE)
    by_model: dict[str, dict[int, Cells]] = {}
    for row, cells in rows.items():
        whose = str([table.rows[row].get(column or "") for column in (model, sample)])
        by_model.setdefault(whose, {})[row] = cells
    return max(by_model.values(), key=len)


def _asked(cells: Cells, columns: ReplyColumns) -> Cells:
    """A saved conversation is checked on its last reply, and the rest is its history."""
    messages = decoded(cells.get(columns.messages or ""))
    if not isinstance(messages, list):
        return cells
    history, question = split_at_last_question(messages)
    rest = {name: x for name, x in cells.items() if name not in (columns.messages, columns.prompt)}
    return rest | {"history": history, "question": question}


def _distinct(
    rows: Mapping[int, Cells], id_column: str | None
) -> tuple[dict[int, Cells], dict[int, str]]:
    """Rows answer one item if they ask and require the same, under the same id."""
    known: dict[str, str] = {}
    distinct, ids, used = {}, {}, set()
    for number, (row, cells) in enumerate(rows.items(), start=1):
        if (content := json.dumps(cells, sort_keys=True, default=repr)) not in known:
            id_ = str(cells.get(id_column or "") or "").strip() or str(number)
            known[content] = f"{id_} ({row})" if id_ in used else id_
            used.add(known[content])
            distinct[row] = {x: cells[x] for x in cells if x != id_column} | {"id": known[content]}
        ids[row] = known[content]
    return distinct, ids
