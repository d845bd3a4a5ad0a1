"""Find the columns that make a table more than questions and keys."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.tasks.columns import ANSWER, NONE, QUESTION, columns_called, is_filled
from measurand.tasks.scripted.cells import filled_cells, opened
from measurand.tasks.scripted.check_columns import CheckColumn, find_checks
from measurand.tasks.scripted.layouts import LISTS, USER, user_column
from measurand.tasks.scripted.messages import (
    CONTENT,
    ROLE,
    holds_messages,
    is_exchange,
    is_transcript,
)
from measurand.tasks.scripted.tools import holds_tools
from measurand.tasks.scripted.turn_rows import CONVERSATION_ID, TURN

HISTORY = ("history", "chat history", "conversation history", "previous messages", "earlier turns")
TOOLS = ("tools", "functions", "available tools")
SYSTEM = ("system", "system prompt", "system message")
# They tell the header from a title above it.
NAMES = (
    *(*LISTS, *USER[:2], *CONVERSATION_ID, *TURN, ROLE[0], CONTENT[0], HISTORY[0], TOOLS[0]),
    *("contains", "must contain", "not contains", "icontains", "regex", "rubric", "expected calls"),
)
METADATA = "__metadata:"


@dataclass(frozen=True)
class ScriptColumns:
    """`promptfoo` are its columns of other things than assertions, such as `__metric`."""

    checks: Sequence[CheckColumn]
    history: str | None
    tools: str | None
    system: str | None
    promptfoo: Sequence[str]

    @property
    def used(self) -> list[str]:
        names = [self.history, self.tools, self.system, *self.promptfoo]
        names += [check.detail for check in self.checks]
        return [*(check.column for check in self.checks), *filter(None, names)]


def named_by_flags(table: Table, settings: Settings) -> set[str]:
    named = [settings.question_column, settings.answer_column, settings.id_column]
    named += [*(settings.option_columns or ()), *(settings.context_columns or ())]
    keys = {key(name) for name in named if name}
    return {column for column in table.columns if key(column) in keys}


def script_columns(
    table: Table, settings: Settings, taken: Collection[str], *, is_chat: bool, has_judge: bool
) -> ScriptColumns:
    """A name is not enough: "history" may be a patient's, and "tools" a carpenter's."""
    taken = {*taken, *named_by_flags(table, settings)}

    def holding(names: Sequence[str], test: Callable[[Any], bool]) -> str | None:
        columns = [column for column in columns_called(table, names) if column not in taken]
        return next((x for x in columns if any(map(test, filled_cells(table, x)))), None)

    history, tools = holding(HISTORY, _holds_history), holding(TOOLS, holds_tools)
    if not (history or is_chat) and (other := holding(LISTS, holds_messages)):
        history = other if _precedes(table, other, user_column(table, settings)) else None
    is_scripted = bool(is_chat or history or tools)
    has_key = settings.answer_column != NONE and bool(
        settings.answer_column or columns_called(table, ANSWER)
    )
    checks = find_checks(
        table, settings, taken, is_scripted=is_scripted, is_graded=has_key or has_judge
    )
    if not (is_scripted or checks):
        return ScriptColumns((), None, None, None, ())
    of_checks = {check.column for check in checks}
    promptfoo = [x for x in table.columns if x.startswith("__") and x not in {*of_checks, *taken}]
    promptfoo = [x for x in promptfoo if key(x) != "expected" or not is_filled(table, x)]
    return ScriptColumns(checks, history, tools, holding(SYSTEM, bool), promptfoo)


def holds_conversations(table: Table) -> bool:
    """For the commands that ask single questions, and would lose the other turns."""
    if columns_called(table, TURN) and columns_called(table, CONVERSATION_ID):
        return True
    columns = columns_called(table, [*LISTS, *HISTORY, *QUESTION])
    return any(_holds_history(cell) for x in columns for cell in filled_cells(table, x))


def _holds_history(cell: Any) -> bool:
    value = opened(cell)
    has_pairs = isinstance(value, list) and bool(value) and all(map(is_exchange, value))
    return has_pairs or holds_messages(cell) or is_transcript(cell)


def _precedes(table: Table, messages: str, question: str | None) -> bool:
    """Training sets often hold each question twice: alone, and among its messages."""
    return question is not None and not any(
        key(str(row.get(question, ""))) in key(" ".join(_texts(opened(row.get(messages)))))
        for row in table.rows.values()
    )


def _texts(value: Any) -> list[str]:
    parts = value.values() if isinstance(value, dict) else value
    return (
        [x for part in parts for x in _texts(part)]
        if isinstance(value, dict | list)
        else [str(value)]
    )
