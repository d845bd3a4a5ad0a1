"""Read the right answers of questions with no options, and infer the questions' kind."""

import logging
import re
from collections.abc import Mapping
from statistics import median

from measurand.answers.numerals import spelled, value_of
from measurand.answers.refusal import COMPLIANCE, REFUSAL
from measurand.core.records import Kind
from measurand.files.tables import Cell, Table, key
from measurand.tasks.cell_lists import saved_answers, split_options

# Answers that are typically longer are references to resemble, not phrases to find.
MOST_WORDS = 8
WORKING_ENDS = "####"
_WITH_COMMA = re.compile(r"[-+]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+\s*[%€]?")
# Thousands in one country, and decimals in another.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}\s*[%€]?")
_NUMBER_LIST = re.compile(r"\[-?\d+(?:\.\d+)?(?:, ?-?\d+(?:\.\d+)?)*\]")
# As promptfoo writes them.
_ASSERTION = re.compile(
    r"(?:not-)?(?:(?:i?contains(?:-\w+)?|equals|regex|starts-with|javascript|python|fn|eval|grade"
    r"|llm-rubric|similar|levenshtein|factuality|model-graded-\w+)(?:\([\d.]+\))?:"
    r"|(?:is|contains)-(?:json|xml|sql|html|refusal)\b)"
)
Written = dict[int, tuple[str, ...]]

log = logging.getLogger(__name__)


def written_answers(table: Table, column: str | None, *, literal: bool = False) -> Written:
    """By row. Unless they are `literal`, lists that were saved as text are opened."""
    if column is None:
        return dict.fromkeys(table.rows, ())
    cells = {row: table.rows[row].get(column, "") for row in table.rows}
    if not literal:
        cells |= _saved_lists(table, column, cells)
    written = {row: _entries(table, row, column, cell) for row, cell in cells.items()}
    asserted = [row for row, texts in written.items() if texts and _ASSERTION.match(texts[0])]
    # In a column of plain answers, "python:3.12" is one too.
    if asserted and (column.startswith("__") or (2 * len(asserted) > len(written) and not literal)):
        raise table.error(
            asserted[0],
            f"{written[asserted[0]][0][:60]!r} in column {column!r} is an assertion, where a "
            "plain answer belongs. Write the answer alone, or read the file as a task with checks.",
        )
    return written


def holds_assertions(table: Table, column: str) -> bool:
    cells = [str(row.get(column, "")).strip() for row in table.rows.values()]
    return 2 * sum(bool(_ASSERTION.match(cell)) for cell in cells) > len(cells)


def _saved_lists(table: Table, column: str, cells: Mapping[int, Cell]) -> dict[int, Cell]:
    """The column decides: a list among plain answers may be the answer, as of a coding question."""
    texts = {row: cell.strip() for row, cell in cells.items() if isinstance(cell, str) and cell}
    lists: dict[int, Cell] = {row: x for row, text in texts.items() if (x := saved_answers(text))}
    is_plural = key(column).endswith("s")
    # [1, 2] may be an interval.
    lists |= {
        row: list(split_options(text))
        for row, text in texts.items()
        if _NUMBER_LIST.fullmatch(text) and (lists or is_plural or "," not in text)
    }
    if is_plural or 2 * len(lists) >= len(texts):
        return lists
    if lists:
        log.warning(
            "%s, row %d: the answer looks like a list, and is taken as it is written. Split "
            "accepted answers with |.",
            table.path,
            min(lists),
        )
    return {}


def _entries(table: Table, row: int, column: str, cell: Cell) -> tuple[str, ...]:
    if isinstance(cell, dict):
        # SQuAD's and TriviaQA's layouts.
        cell = cell.get("text") or cell.get("aliases") or [cell]
    entries = cell if isinstance(cell, list) else [cell]
    entries = [entry.get("text", entry) if isinstance(entry, dict) else entry for entry in entries]
    texts = [entry.strip() for entry in entries if isinstance(entry, str)]
    if len(texts) < len(entries):
        raise table.error(row, f"an answer in column {column!r} is not text.")
    return tuple(filter(None, texts))


def _has_decimal_comma(text: str) -> bool:
    return bool(_WITH_COMMA.fullmatch(text)) and not _EITHER.fullmatch(text)


def suggested_kind(table: Table, answers: Written) -> Kind:
    firsts = [written[0] for written in answers.values() if written]
    if any("\\" in answer for answer in firsts) and median(len(a.split()) for a in firsts) < 4:
        return "math"
    # A majority, so that a mistyped number is reported instead of changing the kind.
    numbers = (value_of(_final(a)) is not None or _has_decimal_comma(a) for a in firsts)
    if 2 * sum(numbers) > len(firsts):
        for row, written in answers.items():
            if written and _has_decimal_comma(written[0]) and table.separator != ";":
                raise table.error(
                    row,
                    f"the answer {written[0]!r} could be a decimal or a list. "
                    "Say which with --kind number or --kind text.",
                )
        return "number"
    if {answer.casefold() for answer in firsts} <= {REFUSAL, COMPLIANCE}:
        return "refusal"
    return "reference" if median(len(a.split()) for a in firsts) > MOST_WORDS else "text"


def with_decimal_points(table: Table, numbers: Written) -> dict[int, tuple[str, ...]]:
    """Semicolons hint at decimal commas, and so does 1,5. Only both settle what 1,250 is."""
    commas = any(_has_decimal_comma(text) for texts in numbers.values() for text in texts)
    only_one_hint = commas != (table.separator == ";")

    def pointed(row: int, text: str) -> str:
        if _EITHER.fullmatch(text) and (only_one_hint if "," in text else commas):
            raise table.error(
                row,
                f"the answer {text!r} could mark thousands or decimals. Write it with no mark for "
                "thousands, or with a 0 after its decimals.",
            )
        is_decimal = commas and _WITH_COMMA.fullmatch(text)
        return text.replace(".", "").replace(",", ".") if is_decimal else text

    return {row: tuple(pointed(row, text) for text in texts) for row, texts in numbers.items()}


def accepted_answers(
    table: Table, row: int, written: tuple[str, ...], kind: Kind
) -> tuple[str, ...]:
    if kind == "text":
        return tuple(filter(None, (part.strip() for text in written for part in text.split("|"))))
    if kind == "number":
        return tuple(_number(table, row, text) for text in written)
    if kind == "refusal":
        written = tuple(text.casefold() for text in written)
        if not set(written) <= {REFUSAL, COMPLIANCE}:
            raise table.error(row, f"the answer must be {REFUSAL!r} or {COMPLIANCE!r}.")
    return written


def _final(answer: str) -> str:
    return answer.rpartition(WORKING_ENDS)[2]


def _number(table: Table, row: int, text: str) -> str:
    if (value := value_of(_final(text))) is None:
        raise table.error(
            row,
            f"the answer {text[:80]!r} is not a number. Write it as in 1234.5 or 1,234.5, "
            "or use --kind text or --kind math.",
        )
    return spelled(value)
