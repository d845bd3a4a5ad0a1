"""A spreadsheet with one row for each turn, or for each message, as conversations."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from unicodedata import normalize

from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.tasks.columns import ID, NONE, columns_called
from measurand.tasks.scripted.cells import Cells, at, over
from measurand.tasks.scripted.dialogues import Dialogue, Turn, dialogue_of
from measurand.tasks.scripted.messages import CONTENT, ROLE, ROLES, Said, read_message

CONVERSATION_ID = ("conversation id", "conversation", "conv id", "conv", "convo id", "chat id")
# These name a conversation only beside a column of turns or of roles.
PERHAPS_ID = (
    *("dialogue id", "dialog id", "dialogue", "dialog", "thread id", "thread", "session id"),
    *("session", "chat", "test id", "case id", "test case", "test", "case", "scenario id"),
)
TURN = ("turn", "turn number", "turn no", "turn id", "turn index", "turn idx")
PERHAPS_TURN = ("step", "sequence", "seq", "message number", "message index")
_NUMBER = re.compile(r"(?i)(?:turn|t|#)?\s*(\d{1,9})(?:[.,]0*)?")
LONGEST_ID = 80

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TurnColumns:
    conversation: str | None
    turn: str | None
    role: str | None
    content: str | None


def turn_columns(table: Table, settings: Settings, *, has_options: bool) -> TurnColumns | None:
    """None unless rows belong together. Questions on one dialogue share its id, and do not."""
    if (named := settings.conversation_column) == NONE and not table.find([NONE]):
        return None

    def texts(column: str) -> list[str]:
        return [str(row.get(column, "")).strip() for row in table.rows.values()]

    def first(*names: str) -> str | None:
        return next(iter(columns_called(table, names)), None)

    role, content = first(*ROLE), first(*CONTENT)
    roles = {ROLES.get(key(text)) for text in texts(role)} if role else set()
    if not (role and content and "user" in roles):
        role = content = None
    turn = first(*TURN)
    if turn and not any(map(_NUMBER.fullmatch, texts(turn))):
        turn = None
    step = first(*PERHAPS_TURN)
    if step and not all(map(_NUMBER.fullmatch, filter(None, texts(step)))):
        step = None
    is_ordered = turn or role or (step and key(step) == "step")
    names = [*CONVERSATION_ID, *([*PERHAPS_ID, *ID] if is_ordered else [])]
    candidates = [
        column
        for column in columns_called(table, names)
        if all(len(x) <= LONGEST_ID and "\n" not in x for x in texts(column))
    ]
    if settings.id_column and (turn or role):
        candidates.insert(0, table.column(settings.id_column))
    shared = [x for x in candidates if len({_plain(t) for t in texts(x) if t}) < len(table.rows)]
    conversation = table.column(named) if named else next(iter(shared), None)
    if conversation and (named or turn or role or not has_options):
        return TurnColumns(conversation, turn or step, role, content)
    if role or (turn and not candidates and _counts_up(texts(turn))):
        return TurnColumns(None, turn, role, content)
    return None


def _plain(id_: str) -> str:
    """Without what typists vary. A data frame writes 1 as 1.0 in a column with gaps."""
    return normalize("NFKC", id_).casefold().removesuffix(".0").rstrip(".")


def _counts_up(texts: list[str]) -> bool:
    """As 1, 2, 1, 2, 3: with no ids, each 1 opens a conversation."""
    numbers = [int(match[1]) if (match := _NUMBER.fullmatch(text)) else -1 for text in texts]
    return numbers[0] == 1 and 2 in numbers and all(b in (1, a + 1) for a, b in pairwise(numbers))


def dialogues_in_rows(
    table: Table, rows: Mapping[int, Cells], columns: TurnColumns, question: str
) -> list[Dialogue]:
    _refuse_unclear_blanks(table, columns)
    dialogues = []
    for id_, numbers in _conversations(table, columns).items():
        own = {
            row: {
                x: rows[row][x] for x in rows[row] if x not in (columns.conversation, columns.turn)
            }
            for row in _in_order(table, numbers, columns, id_)
        }
        if columns.role:
            said: list[Said] = []
            for row, cells in own.items():
                with at(table, row, columns.role):
                    said += [replace(x, row=row) for x in read_message(cells)]
            with at(table, numbers[0], columns.role):
                dialogue = dialogue_of(said)
            # A conversation's category or tools stand on its first row, which may not be asked.
            first = dialogue.turns[0]
            for entry in takewhile(lambda x: x.row != first.row, said):  # noqa: B023
                first.cells = over(entry.cells, first.cells)
        else:
            dialogue = Dialogue([Turn(row, x.pop(question, ""), x) for row, x in own.items()])
        dialogues.append(replace(dialogue, id=id_))
    return dialogues


def _refuse_unclear_blanks(table: Table, columns: TurnColumns) -> None:
    """Where ids are repeated down the rows, a blank may as well mark a test of one turn."""
    if columns.turn or columns.role or not columns.conversation:
        return
    ids = {row: table.text(row, columns.conversation).strip() for row in table.rows}
    written = list(filter(None, ids.values()))
    if len(set(written)) < len(written) < len(ids):
        raise table.error(
            min(row for row in ids if not ids[row]),
            f"column {columns.conversation!r} is empty, while other conversations repeat their id. "
            "Give the row the id above it to continue that conversation, or a new one.",
        )


def _conversations(table: Table, columns: TurnColumns) -> dict[str, list[int]]:
    """The rows of each. A blank id, as under a merged cell, is that of the row above."""
    rows: dict[str, list[int]] = {}
    spellings: dict[str, str] = {}
    id_, before = "", None
    for row in table.rows:
        number = _turn_number(table, row, columns.turn)
        if columns.conversation:
            if written := table.text(row, columns.conversation).strip():
                id_ = spellings.setdefault(_plain(written), written)
            elif not id_:
                raise table.error(row, f"column {columns.conversation!r} is empty. Fill it in.")
        elif not id_ or _opens(table, row, columns, number, before):
            id_ = str(len(rows) + 1)
        rows.setdefault(id_, []).append(row)
        before = number
    return rows


def _opens(
    table: Table, row: int, columns: TurnColumns, number: int | None, before: int | None
) -> bool:
    if number is None or before is None:
        return ROLES.get(key(table.text(row, columns.role or ""))) == "system"
    return number < before or (number == before and not columns.role)


def _turn_number(table: Table, row: int, column: str | None) -> int | None:
    if column is None or not (text := table.text(row, column).strip()):
        return None
    if not (match := _NUMBER.fullmatch(text)):
        raise table.error(row, f"column {column!r} holds {text[:40]!r}, which is no turn's number.")
    return int(match[1])


def _in_order(table: Table, rows: list[int], columns: TurnColumns, id_: str) -> list[int]:
    written = {row: _turn_number(table, row, columns.turn) for row in rows}
    numbers = {row: number for row, number in written.items() if number is not None}
    # A reply may share its turn's number or have none, and so may a system message.
    if not numbers or (columns.role and list(numbers.values()) == sorted(numbers.values())):
        return rows
    seen: dict[object, int] = {}
    roles = {row: ROLES.get(key(table.text(row, columns.role or ""))) for row in rows}
    for row in rows:
        if row not in numbers:
            raise table.error(
                row, f"column {columns.turn!r} is empty, unlike in row {min(numbers)}."
            )
        if (other := seen.setdefault((numbers[row], roles[row]), row)) != row:
            raise table.error(
                row,
                f"conversation {id_!r} has its turn {numbers[row]} in row {other} too. Renumber "
                "it, or give it another conversation's id.",
            )
    if missing := next(
        (n for n in range(1, max(numbers.values())) if n not in numbers.values()), 0
    ):
        log.warning("%s: conversation %r has no turn %d.", table.path, id_, missing)
    return sorted(rows, key=lambda x: (numbers[x], roles[x] != "system", roles[x] != "user"))
