"""Dialogues as a table with one row a turn, whose questions and keys are read as any file's are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.sources import suffix_of
from measurand.files.tables import Table, as_cell, key
from measurand.tasks.columns import ANSWER, NONE, columns_called
from measurand.tasks.scripted.cells import Cells, is_empty
from measurand.tasks.scripted.dialogues import Dialogue
from measurand.tasks.scripted.layouts import ASSISTANT

_CALLS = "expected_calls"


@dataclass(frozen=True)
class TurnTable(Table):
    """Turns that share a row of the file get spare numbers, and `sources` has that row's.

    `originals` are the cells, whose lists and objects keep their numbers and truth values.
    """

    sources: Mapping[int, int] = field(default_factory=dict)

    def error(self, row: int, problem: str) -> UsageError:
        return super().error(self.sources.get(row, row), problem)

    def without(self, columns: Sequence[str | None]) -> "TurnTable":
        """Nor their nested fields."""
        kept = (x for x in self.columns if x not in columns and x.partition(".")[0] not in columns)
        return replace(self, columns=tuple(kept))


def typed_rows(table: Table, originals: Mapping[int, Cells]) -> dict[int, Cells]:
    """A schema needs its numbers, while a plain cell stays as it was written."""
    rows = {}
    for row, cells in table.rows.items():
        given = originals.get(row, {})
        given = _without_nulls(given) if suffix_of(table.path) == ".parquet" else given
        original = {key(name): value for name, value in given.items()}
        objects = [name for name, cell in cells.items() if isinstance(cell, dict)]
        own: Cells = {}
        for name, cell in cells.items():
            typed = original.get(key(name), cell)
            is_plain = isinstance(typed, str | int | float | None) or (
                isinstance(cell, str) and not _is_object(typed)
            )
            if not any(name.startswith(f"{parent}.") for parent in objects):
                own[name] = cell if is_plain else typed
        # promptfoo's tests keep the question among their variables.
        variables = own.pop("vars") if isinstance(own.get("vars"), dict) else {}
        rows[row] = variables | own
    return rows


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of every other row's."""
    if isinstance(value, dict):
        return {name: _without_nulls(x) for name, x in value.items() if x is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _is_object(value: object) -> bool:
    """Rows in memory may hold a function, a Check or a Tool."""
    return callable(value) or type(value).__module__.startswith("measurand.")


def table_of(source: Table, rows: dict[int, Cells], sources: Mapping[int, int]) -> TurnTable:
    spellings: dict[str, str] = {}
    texts = {}
    for row, cells in rows.items():
        if len(set(map(key, cells))) == len(cells):
            rows[row] = {spellings.setdefault(key(x), x): cell for x, cell in cells.items()}
        try:
            texts[row] = {name: as_cell(cell) for name, cell in rows[row].items() if name}
        except OverflowError as error:
            raise source.error(sources.get(row, row), f"{error}.") from None
        for name, cell in list(texts[row].items()):
            if isinstance(cell, dict):
                texts[row] |= {f"{name}.{inner}": value for inner, value in cell.items()}
    columns = tuple(dict.fromkeys(name for cells in texts.values() for name in cells))
    return TurnTable(source.path, columns, texts, rows, source.separator, sources)


def unfolded(
    table: Table, dialogues: Sequence[Dialogue], question: str, settings: Settings
) -> tuple[TurnTable, list[list[int]]]:
    """The table of all turns, and each dialogue's rows in it."""
    answer = settings.answer_column or next(iter(columns_called(table, ANSWER)), "answer")
    answer = "answer" if answer.startswith("__") else table.find([answer]) or answer
    keys = set(map(key, ANSWER)) - set(map(key, table.columns))
    has_replies = not columns_called(table, ANSWER)
    keys |= set(map(key, ASSISTANT)) if has_replies else set()
    spare = count(max(table.rows) + 1)
    rows: dict[int, Cells] = {}
    sources: dict[int, int] = {}
    places: list[list[int]] = []
    for dialogue in dialogues:
        places.append([])
        for turn in dialogue.turns:
            row = next(spare) if turn.row in rows else turn.row
            places[-1].append(row)
            cells = {name: cell for name, cell in turn.cells.items() if key(name) not in keys}
            own = [x for name, x in turn.cells.items() if key(name) in keys and not is_empty(x)]
            if answer != NONE and (own or is_empty(cells.get(answer))):
                cells[answer] = own[0] if own else turn.reply
            if turn.calls and is_empty(cells.get(_CALLS)):
                cells[_CALLS] = turn.calls
            rows[row], sources[row] = cells | {question: turn.text}, turn.row
    return table_of(table, rows, sources), places
