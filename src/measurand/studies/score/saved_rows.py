"""The rows of a file of responses that is to be joined to a task. Knows nothing of the task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.phrases import listed
from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.runs import sample_columns
from measurand.runs.responses import model_names
from measurand.runs.sample_columns import FINISH, THOUGHT, SampleColumns
from measurand.runs.saved_replies import (
    SavedReply,
    Unreadable,
    calls_in_cell,
    conversation_in,
    decoded,
    finish_of,
    passages_in,
    replies_in,
    text_of,
)
from measurand.tasks.columns import ID, NONE, QUESTION

CONVERSATION = ("conversation id", "conversation")
IDS = (*ID, "key", *sample_columns.ITEM, *CONVERSATION, "test id", "case id", "custom id")
PROMPT = (*QUESTION, "user", "user message")
MODEL = ("model", "model id", "model name", "generator")
RESPONSE = (*sample_columns.RESPONSE, "reply", "assistant", "result", *sample_columns.PREDICTION)
# Columns that hold lists, so that a text in them is JSON. The last may hold options instead.
LISTS = ("turns", "responses", "replies", "choices")
MESSAGES = ("messages", "conversations", "conversation")
CALLS = ("tool calls", "function calls", "tools called", "function call")
RETRIEVED = (
    *("retrieved", "retrieved context", "retrieved contexts", "retrieval context"),
    *("contexts", "context"),
)
TURN = ("turn", "turn number", "turn index", "turn id")
EXPECTED = (*IDS, *PROMPT, *MODEL, *RESPONSE, *LISTS, *MESSAGES, *CALLS, *RETRIEVED, *TURN)


@dataclass(frozen=True, slots=True)
class SavedRow:
    """`ids` are by column, since only the task can show which of them names its items.

    `asked` has the user's messages, as far as the row shows them. A row with a `turn`, from 1,
    holds that turn alone.
    """

    number: int
    model: str
    ids: Mapping[str, str]
    asked: tuple[str, ...]
    replies: tuple[SavedReply, ...]
    turn: int | None
    error: str


@dataclass(frozen=True)
class ReplyColumns:
    prompt: str | None
    response: str | None
    turns: str | None
    messages: str | None
    calls: str | None
    retrieved: str | None
    finish: str | None
    thought: str | None
    error: str | None


def read_saved(
    table: Table, named: SampleColumns, settings: Settings, *, must_join: bool = True
) -> list[SavedRow]:
    """`--id-column` and `--question-column` count if this table has them."""
    columns, ids = reply_columns(table, named, settings), _ids(table, settings)
    if must_join and not (ids or columns.prompt or columns.messages):
        raise UsageError(
            f"{table.path} has no id or prompt to join by, among {_headings(table)}. Name one "
            "with --id-column or --question-column."
        )
    models, turns, rows = model_names(table, MODEL), _turn_numbers(table), []
    for row in table.rows:
        try:
            asked, replies = _exchange(table, row, columns)
        except Unreadable as problem:
            raise table.error(row, f"{problem}.") from None
        own = {column: values[row] for column, values in ids.items() if values[row]}
        error = text_of(_cell(table, row, columns.error))
        rows.append(SavedRow(row, models[row], own, asked, replies, turns.get(row), error))
    return rows


def reply_columns(table: Table, named: SampleColumns, settings: Settings) -> ReplyColumns:
    def holding(names: Sequence[str], keys: Sequence[str] = ()) -> str | None:
        """The first that holds lists: with `keys`, lists of objects that have one of them."""
        for column in filter(None, (table.find([name]) for name in names)):
            cell = decoded(next(filter(None, (x.get(column) for x in table.rows.values())), None))
            if isinstance(cell, list) and cell and (not keys or _has_any(cell[0], keys)):
                return column
        return None

    response = table.column(named.response) if named.response else table.find(RESPONSE)
    turns = holding(LISTS[:-1]) or holding(LISTS[-1:], ("turns", "message"))
    messages, calls = holding(MESSAGES, ("role", "from")), table.find(CALLS)
    chosen = table.find([settings.question_column]) if settings.question_column else None
    prompt = chosen or table.find(PROMPT)
    if response and response != turns and turns != holding(["turns"], ["response"]):
        # Beside a response, plain turns are the user's.
        prompt, turns = prompt or holding(["turns"]), None
    if not (response or turns or messages or calls):
        # The task has the keys, so a column called "answer" is the model's.
        response = table.find(["answer"])
    if not (response or turns or messages or calls):
        raise UsageError(
            f"{table.path} has no response column among {_headings(table)}. Name it with "
            "--response-column."
        )
    if response and key(response) in map(key, (*LISTS, *MESSAGES)):
        response, turns = None, response
    others = (table.find(names) for names in (RETRIEVED, FINISH, THOUGHT, ["error"]))
    return ReplyColumns(prompt, response, turns, messages, calls, *others)


def _has_any(value: object, keys: Sequence[str]) -> bool:
    return isinstance(value, dict) and any(name in value for name in keys)


def _headings(table: Table) -> str:
    return listed([repr(name[:40]) for name in table.columns if "." not in name])


def _ids(table: Table, settings: Settings) -> dict[str, dict[int, str]]:
    if settings.id_column == NONE:
        return {}
    chosen = table.find([settings.id_column]) if settings.id_column else None
    ids = {}
    for column in [chosen] if chosen else filter(None, (table.find([name]) for name in IDS)):
        # A sheet names a conversation on its first row only.
        runs_on = bool(table.find(TURN)) or key(column) in map(key, CONVERSATION)
        values, last = {}, ""
        for row, cells in table.rows.items():
            cell = cells.get(column, "")
            last = (cell.strip() if isinstance(cell, str) else "") or (last if runs_on else "")
            values[row] = last
        ids[column] = values
    return ids


def _turn_numbers(table: Table) -> dict[int, int]:
    column, numbers = table.find(TURN), {}
    for row in table.rows:
        if column and (text := table.text(row, column).strip().removesuffix(".0")):
            if not text.isdecimal():
                raise table.error(row, f"{text[:40]!r} in column {column!r} is no turn's number.")
            numbers[row] = int(text)
    shift = 1 if 0 in numbers.values() else 0
    return {row: number + shift for row, number in numbers.items()}


def _cell(table: Table, row: int, column: str | None) -> Any:
    """With JSON's types, which alone tell a null from an empty text, or 7 from "7"."""
    if column is None:
        return None
    cell, original = table.rows[row].get(column, ""), table.originals.get(row)
    if original is None or (cell and isinstance(cell, str)):
        return cell
    for part in [column] if column in original else column.split(".", 1):
        names = original if isinstance(original, dict) else {}
        original = next((value for name, value in names.items() if key(name) == key(part)), None)
    return original


def _exchange(
    table: Table, row: int, columns: ReplyColumns
) -> tuple[tuple[str, ...], tuple[SavedReply, ...]]:
    """The user's messages, and the replies."""

    def cell(column: str | None) -> Any:
        return _cell(table, row, column)

    prompt = decoded(cell(columns.prompt))
    is_chat = isinstance(prompt, list) and prompt and _has_any(prompt[0], ["role"])
    messages = decoded(cell(columns.messages)) or (prompt if is_chat else [])
    replies = conversation_in(messages if isinstance(messages, list) else [messages])
    asked = tuple(reply.user for reply in replies)
    if not asked:
        is_list = isinstance(prompt, list) and all(isinstance(text, str) for text in prompt)
        asked = tuple(prompt) if is_list else (text_of(cell(columns.prompt)),)
    # A response is never decoded: a model may well write JSON.
    given = decoded(cell(columns.turns)) or cell(columns.response)
    if given is not None and not (replies and not replies[-1].is_missing):
        answers = replies_in(given)
        replies = [*replies[: -len(answers)], *answers]
    last = replies.pop() if replies else SavedReply(None)
    thought = cell(columns.thought)
    last = replace(
        last,
        tool_calls=last.tool_calls or calls_in_cell(cell(columns.calls)),
        finish=last.finish or finish_of(cell(columns.finish)),
        reasoning=last.reasoning or (thought.strip() or None if isinstance(thought, str) else None),
        retrieved=last.retrieved or passages_in(cell(columns.retrieved)),
    )
    if last.text is None and not columns.response and cell(columns.calls) == []:
        last = replace(last, text="")
    return tuple(filter(str.strip, asked)), (*replies, last)
