"""The right answers of questions that have no options, and the kind that they suggest."""

from collections.abc import Mapping
from statistics import median

from measurand.answers.numerals import spelled, value_of
from measurand.answers.refusal import COMPLIANCE, REFUSAL
from measurand.records import Kind
from measurand.tables import Table

# Answers that are typically longer are references to resemble, not phrases to find.
MOST_WORDS = 8
WORKING_ENDS = "####"


def written_answers(table: Table, row: int, column: str | None) -> tuple[str, ...]:
    cell = table.rows[row].get(column, "") if column else ""
    if isinstance(cell, dict):
        # SQuAD's and TriviaQA's layouts.
        cell = cell.get("text") or cell.get("aliases") or [cell]
    entries = cell if isinstance(cell, list) else [cell]
    texts = [entry.strip() for entry in entries if isinstance(entry, str)]
    if len(texts) < len(entries):
        raise table.error(row, f"an answer in column {column!r} is not text.")
    return tuple(filter(None, texts))


def suggested_kind(answers: Mapping[int, tuple[str, ...]]) -> Kind:
    firsts = [written[0] for written in answers.values() if written]
    if any("\\" in answer for answer in firsts) and median(len(a.split()) for a in firsts) < 4:
        return "math"
    # A majority, so that a mistyped number is reported instead of changing the kind.
    if 2 * sum(value_of(_final(answer)) is not None for answer in firsts) > len(firsts):
        return "number"
    if {answer.casefold() for answer in firsts} <= {REFUSAL, COMPLIANCE}:
        return "refusal"
    return "reference" if median(len(a.split()) for a in firsts) > MOST_WORDS else "text"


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
