"""Put together what a row asks: its instruction, any passage, and the question."""

import re
from collections.abc import Iterator, Sequence

from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.tables import Cell, Table, key
from measurand.tasks.cell_lists import quoted_texts
from measurand.tasks.columns import NONE, QUESTION, Columns, columns_called, holds_numbering

INSTRUCTION = ("instruction", "instructions")
PASSAGE = (
    *("context", "contexts", "passage", "passages", "reading passage", "paragraph", "article"),
    *("story", "scenario", "vignette", "stimulus", "premise", "kontext", "contexte", "contexto"),
)
# A passage where the file has right answers, unless it is the question again, formatted.
PERHAPS_PASSAGE = ("text", "document", "content", "body", "background", "sentence", "texte")
CONVERSATION = ("turns", "messages", "conversation", "conversations")
_SAVED_CONVERSATION = re.compile(r"""\s*\[\s*\{\s*['"](?:role|content|from)['"]\s*:""")
_REFERS_TO_PASSAGE = re.compile(
    r"(?i)\b(?:according to|based on|in|from) the (?:passage|text|article|story|excerpt)\b"
)
_ADVICE = f"Put it in the prompt with --context-columns, or pass --context-columns {NONE}."


def refuse_conversations(table: Table, question: str | None) -> None:
    for column in [question] if question else columns_called(table, CONVERSATION):
        for row, cells in table.rows.items():
            cell = cells.get(column, "")
            if isinstance(cell, list) or _SAVED_CONVERSATION.match(str(cell)):
                raise table.error(
                    row,
                    f"column {column!r} holds a conversation or a list of turns, where one text "
                    "belongs. In a task, call a list of the user's turns 'turns'. Otherwise, name "
                    "a column of texts with --question-column.",
                )


def instruction_columns(table: Table, question: str | None) -> list[str]:
    """Alpaca's layout: an instruction, with an input in some rows."""
    if key(question or "") not in ("input", "instruction"):
        return []
    columns = columns_called(table, [*INSTRUCTION, "input"])
    return columns if len(columns) > 1 else []


def prompt_columns(table: Table, columns: Columns, settings: Settings) -> list[str]:
    """Those whose texts make up the question, in order."""
    assert columns.question is not None
    if named := settings.context_columns:
        is_none = named == [NONE] and not table.find(named)
        return [*([] if is_none else map(table.column, named)), columns.question]
    unused = columns.unused(table)

    def called(names: Sequence[str]) -> list[str]:
        candidates = [name for name in columns_called(table, names) if name in unused]
        return [name for name in candidates if not holds_numbering(table, name)]

    passages = called(PASSAGE)
    if columns.answer:
        passages += [x for x in called(PERHAPS_PASSAGE) if not _overlap(table, x, columns.question)]
    *instructions, question = instruction_columns(table, columns.question) or [columns.question]
    chosen = [*(instructions or called(INSTRUCTION)), *passages, question]
    if not settings.question_column:
        for other in called(QUESTION):
            if other not in chosen and not _overlap(table, other, question):
                raise UsageError(
                    f"{table.path}: {question!r} and {other!r} could each hold the question. Name "
                    "it with --question-column, and what goes before it with --context-columns."
                )
    if len(chosen) == 1:
        _check_for_passage(table, question, unused)
    return chosen


def _overlap(table: Table, first: str, second: str) -> bool:
    """Whether, in most rows, one column's text is part of the other's."""
    pairs = [[key(str(row.get(x, ""))) for x in (first, second)] for row in table.rows.values()]
    pairs = [pair for pair in pairs if all(pair)]
    return 2 * sum(one in other or other in one for one, other in pairs) > len(pairs)


def _check_for_passage(table: Table, question: str, unused: Sequence[str]) -> None:
    def length(column: str) -> int:
        return sum(len(str(row.get(column, ""))) for row in table.rows.values())

    longest = max(unused, key=length, default=question)
    referring = sum(bool(_REFERS_TO_PASSAGE.search(table.text(r, question))) for r in table.rows)
    if length(longest) > length(question) and 4 * referring >= len(table.rows):
        raise UsageError(
            f"{table.path}: the questions refer to a passage, which {longest!r} may hold. {_ADVICE}"
        )


def question_text(table: Table, row: int, columns: Sequence[str]) -> str:
    """The last of `columns` is the question itself, which may already hold one of the others."""
    *before, last = columns
    question = table.text(row, last).strip()
    parts = [part for name in before for part in _paragraphs(table, row, name)]
    quoted = f" {' '.join(question.split())} "
    parts = [part for part in parts if part and f" {' '.join(part.split())} " not in quoted]
    return "\n\n".join(filter(None, [*parts, question]))


def _paragraphs(table: Table, row: int, column: str) -> Iterator[str]:
    def texts(cell: Cell) -> Iterator[str]:
        if isinstance(cell, dict):
            raise table.error(
                row,
                f"column {column!r} holds more than a passage's text. Name its field that does "
                f"with --context-columns, as in {column}.text, or pass --context-columns {NONE}.",
            )
        if isinstance(cell, str):
            yield cell.strip()
        else:
            for entry in cell:
                yield from texts(entry)

    cell = table.rows[row].get(column, "")
    return texts(quoted_texts(cell.strip()) or cell if isinstance(cell, str) else cell)
