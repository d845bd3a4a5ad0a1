"""What a turn's row holds beside its question and key: a history, tools, checks and fields."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from measurand.checks import prepare
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Item, Message
from measurand.core.tools import Tool
from measurand.files.tables import Table
from measurand.tasks.cell_lists import quoted_texts
from measurand.tasks.columns import Columns
from measurand.tasks.script_flaws import history_flaw, tools_flaw
from measurand.tasks.scripted.cells import at, first_of, is_empty
from measurand.tasks.scripted.columns import (
    ScriptColumns,
)
from measurand.tasks.scripted.dialogues import Dialogue, as_history
from measurand.tasks.scripted.messages import messages_in, with_call_ids
from measurand.tasks.scripted.tools import merged, read_tools
from measurand.tasks.scripted.turn_table import TurnTable

# What a check of faithfulness holds a response against. It is the field "context".
CONTEXT = ("context", "contexts", "retrieval context", "retrieved context", "retrieved contexts")


def with_affixes(table: Table, row: int, item: Item) -> Item:
    prefix, suffix = (table.text(row, name) for name in ("__prefix", "__suffix"))
    return replace(item, question=prefix + item.question + suffix)


def variable(column: str) -> str:
    """A column's name as a template or a check refers to it."""
    return re.sub(r"\W+", "_", column.strip().lower()).strip("_")


def fields_in(
    table: TurnTable, row: int, columns: Columns, script: ScriptColumns
) -> dict[str, str]:
    """The row's other texts, for the `{{ name }}` in a check's value and for Python checks."""
    hidden = {columns.answer, columns.id, columns.group, *columns.options, *script.used}
    cells = table.rows[row]
    fields = {
        variable(name): cell.strip()
        for name, cell in cells.items()
        if (name not in hidden or name == "__description")
        and isinstance(cell, str)
        and cell.strip()
    }
    if context := first_of(cells, CONTEXT):
        passages = quoted_texts(context) or [context] if isinstance(context, str) else context
        fields["context"] = "\n\n".join(map(str, passages))
    return fields if script.checks else {x: fields[x] for x in fields if x == "context"}


def history_in(
    table: TurnTable, rows: Sequence[int], script: ScriptColumns, dialogue: Dialogue
) -> tuple[Message, ...]:
    earlier: list[Message] = []
    for column in (script.system, script.history):
        if column is None:
            continue
        first, *later = (table.originals[row].get(column) for row in rows)
        for row, cell in zip(rows[1:], later, strict=True):
            if not is_empty(cell) and cell != first:
                problem = "it differs from that of the conversation's first turn, where it belongs."
                raise table.error(row, f"column {column!r}: {problem}")
        if not is_empty(first):
            with at(table, rows[0], column):
                if column == script.system:
                    earlier.append(Message("system", table.text(rows[0], column).strip()))
                else:
                    earlier += [said.message for said in with_call_ids(messages_in(first))]
    history = as_history([*earlier, *dialogue.history])
    if flaw := history_flaw(history):
        raise table.error(rows[0], f"the conversation {flaw}.")
    return tuple(history)


def tools_in(
    table: TurnTable, row: int, script: ScriptColumns, shared: Sequence[Tool], dialogue: Dialogue
) -> tuple[Tool, ...]:
    with at(table, row, script.tools or ""):
        own = read_tools(table.originals[row].get(script.tools or ""))
        if problem := tools_flaw(own):
            raise UsageError(f"it {problem}.")
    return tuple(
        replace(tool, results=[*given, *(x for x in tool.results if x not in given)])
        if (given := dialogue.results.get(tool.name))
        else tool
        for tool in merged(own, shared)
    )


def checks_in(
    table: TurnTable, row: int, script: ScriptColumns, item: Item, folder: Path | None
) -> tuple[Check, ...]:
    checks: list[Check] = []
    metric = table.text(row, "__metric").strip()
    for column in script.checks:
        with at(table, row, column.column):
            for check in column.checks(table.originals[row], folder, metric):
                prepare(check, item)
                checks.append(check)
    return tuple(checks)
