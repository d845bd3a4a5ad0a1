"""Find how a table lays out its conversations, and read each as a dialogue."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.tasks.columns import (
    ANSWER,
    QUESTION,
    columns_called,
    has_option_columns,
    is_filled,
    question_column,
)
from measurand.tasks.scripted.cells import Cells, at, entries, is_empty, opened, over
from measurand.tasks.scripted.check_columns import is_check_name, is_detail_name
from measurand.tasks.scripted.dialogues import Dialogue, Turn, dialogue_of
from measurand.tasks.scripted.messages import holds_messages, messages_in
from measurand.tasks.scripted.turn_rows import TURN, dialogues_in_rows, turn_columns

LISTS = ("messages", "conversations", "conversation", "turns", "chat", "dialogue", "dialog")
# Beside the usual names of a question, in a table of tests.
USER = (
    *("user", "user message", "user turn", "user says", "user prompt", "user query", "customer"),
    *("customer message", "human", "message", "utterance", "content", "text"),
)
ASSISTANT = ("expected reply", "assistant", "assistant message")
_NUMBERED_TURN = re.compile(r"(?:user)?turn(\d\d?)")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    """`question` names the column of what the user says, once each turn is a row."""

    question: str
    read: Callable[[Mapping[int, Cells]], list[Dialogue]]
    has_references: bool = False


def user_column(table: Table, settings: Settings) -> str | None:
    if settings.question_column:
        return table.column(settings.question_column)
    return question_column(table) or next(iter(columns_called(table, USER)), None)


def find_layout(table: Table, settings: Settings) -> Layout | None:
    """None for a table whose rows are each one question."""
    question = user_column(table, settings)
    is_sure = bool(settings.question_column or question_column(table))
    lists = [x for x in columns_called(table, LISTS) if x != question and _lists_turns(table, x)]
    if question and _lists_turns(table, question):
        lists.insert(0, question)
    elif question and is_sure:
        # Beside a question in every row, they are its history or a copy of it.
        has_gaps = any(is_empty(row.get(question)) for row in table.rows.values())
        lists = [*lists, question] if lists and has_gaps else []
    if lists:
        has_references = bool(table.find(["turns"]) in lists and table.find(["reference"]))
        name = question if question in lists else lists[0]
        return Layout(name, partial(_each_row, table, lists), has_references)
    columns = turn_columns(table, settings, has_options=has_option_columns(table, settings))
    if columns and (said := columns.content or question):
        if not (table.find(TURN) or columns.role or settings.conversation_column):
            log.warning(
                "%s: rows with the same %r are asked as the turns of one conversation. To ask "
                "each alone, pass --conversation-column none.",
                table.path,
                columns.conversation,
            )
        return Layout(said, partial(dialogues_in_rows, table, columns=columns, question=said))
    numbered = {int(m[1]): x for x in table.columns if (m := _NUMBERED_TURN.fullmatch(key(x)))}
    if not is_sure and 1 in numbered and is_filled(table, numbered[1]):
        in_order = [numbered[number] for number in sorted(numbered)]
        return Layout(in_order[0], partial(_across_columns, table, in_order))
    return None


def _lists_turns(table: Table, column: str) -> bool:
    cells = [row.get(column, "") for row in table.rows.values()]
    is_listed = key(column) == "turns" and any(str(x).lstrip().startswith("[") for x in cells)
    return is_listed or any(map(holds_messages, cells))


def _across_columns(table: Table, columns: list[str], rows: Mapping[int, Cells]) -> list[Dialogue]:
    gathered = {
        row: {name: cell for name, cell in cells.items() if name not in columns}
        | {columns[0]: [cells.get(name) for name in columns]}
        for row, cells in rows.items()
    }
    return _each_row(table, columns[:1], gathered)


def _each_row(table: Table, columns: list[str], rows: Mapping[int, Cells]) -> list[Dialogue]:
    """A row's conversation is in the first of `columns` that it fills."""
    dialogues = []
    for row, cells in rows.items():
        column = next((x for x in columns if not is_empty(cells.get(x))), columns[0])
        with at(table, row, column):
            cell = cells.get(column)
            if holds_messages(cell):
                dialogue = dialogue_of(messages_in(cell))
            else:
                listed = [cell or ""] if key(column) in map(key, QUESTION) else entries(cell)
                dialogue = Dialogue(list(map(_listed_turn, listed or [""])))
            for turn in dialogue.turns:
                turn.row = row
            _share_out({x: cells[x] for x in cells if x not in columns}, dialogue.turns)
        dialogues.append(dialogue)
    return dialogues


def _listed_turn(entry: Any) -> Turn:
    if not isinstance(entry, dict):
        if isinstance(entry, list):
            raise UsageError("a turn is a text or an object, and this is a list.")
        return Turn(0, str(entry), {})
    names = {key(name): name for name in entry if not is_empty(entry[name])}
    said = next((names[x] for x in map(key, (*USER, *QUESTION)) if x in names), None)
    if said is None:
        raise UsageError(f"a turn needs its text under 'user', and this has {', '.join(entry)}.")
    return Turn(0, entry[said], {name: x for name, x in entry.items() if name != said})


def _share_out(cells: Cells, turns: list[Turn]) -> None:
    """A row's key and checks are its last turn's, and the rest its first's.

    But MT-Bench's `reference` lists one text for each turn.
    """
    first, last = turns[0], turns[-1]
    for name, cell in cells.items():
        is_key = key(name) in map(key, ANSWER)
        listed = opened(cell) if is_key else None
        if isinstance(listed, list) and len(turns) > 1 and len(listed) == len(turns):
            for turn, own in zip(turns, listed, strict=True):
                turn.cells = over({name: own}, turn.cells)
        elif is_check_name(name) and not is_empty(last.cells.get(name)):
            last.cells[name] = [*entries(last.cells[name]), *entries(cell)]
        else:
            owner = last if is_key or is_check_name(name) or is_detail_name(name) else first
            owner.cells = over({name: cell}, owner.cells)
