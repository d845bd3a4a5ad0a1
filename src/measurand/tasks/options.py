"""Read the options of a table's questions, and order those that come as right and wrong ones."""

import random
import re
from collections.abc import Mapping, Sequence

from measurand.files.tables import Cell, Table, key
from measurand.prompts.labels import LETTERS, refer_to_each_other
from measurand.tasks.cell_lists import listed

WRONG_LIST = ("incorrectanswers", "wronganswers", "distractors")
# "(A)one", "A) one", "A. one" or "A.one", but not the start of "A.D. 70" or of "A:B".
_LETTERED = re.compile(
    r"[(\[\uff08]?([A-Za-z])(?:[)\]\uff09]\.?|[\uff0e\uff1a、]|\.(?![A-Za-z]\.)|(?::| -)\s)\s*(.+)",
    re.DOTALL,
)
_NUMBERED = re.compile(r"[(\uff08]?(\d\d?)(?:[)\uff09]|[.:]\s|[\uff0e、](?!\d))\s*(.+)", re.DOTALL)
# A row's option texts, and the labels that the file itself gives them, if any.
Options = tuple[tuple[str, ...], tuple[str, ...]]


def options_of(table: Table, rows: Sequence[int], columns: Sequence[str]) -> dict[int, Options]:
    """Without typed labels, which the options would otherwise carry through a rotation."""
    options = {row: _row_options(table, row, columns) for row in rows}
    numbers = [str(number) for number in range(1, len(LETTERS) + 1)]
    unnumbered = {row: _without(_NUMBERED, numbers, options[row][0]) for row in rows}
    # In one row alone, "1. Mai" and "2. Juni" may be dates.
    is_numbered = all(texts and len(set(texts)) > 1 for texts in unnumbered.values())
    return {
        row: (unnumbered[row] if is_numbered else _without(_LETTERED, LETTERS, texts) or texts, own)
        for row, (texts, own) in options.items()
    }


def without_label(text: str) -> str:
    typed = _LETTERED.fullmatch(text) or _NUMBERED.fullmatch(text)
    return typed[2] if typed else text


def _without(
    pattern: re.Pattern[str], labels: Sequence[str], texts: Sequence[str]
) -> tuple[str, ...]:
    """Nothing, unless each text starts with its own label."""
    typed = [match for text in texts if (match := pattern.fullmatch(text))]
    is_in_order = [match[1].upper() for match in typed] == list(labels[: len(texts)])
    return tuple(match[2] for match in typed) if is_in_order else ()


def _row_options(table: Table, row: int, columns: Sequence[str]) -> Options:
    labels: Sequence[Cell] = ()
    if len(columns) == 1:
        cells, labels = listed(table.rows[row].get(columns[0], ""))
    elif len(columns) == 2 and key(columns[1]) in WRONG_LIST:
        cells = [table.text(row, columns[0]), *wrong_answers(table, row, columns[1:])]
    else:
        cells = [table.text(row, column) for column in columns]
    texts = _texts(table, row, columns, cells)
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts:
        raise table.error(row, f"option {texts.index('') + 1} is empty, but a later one is not.")
    _check_count(table, row, columns, len(texts))
    return tuple(texts), tuple(str(label).strip() for label in labels)


def _texts(table: Table, row: int, columns: Sequence[str], cells: Sequence[Cell]) -> list[str]:
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    if len(texts) < len(cells):
        raise table.error(row, f"an option in column {columns[0]!r} is not text.")
    return texts


def _check_count(table: Table, row: int, columns: Sequence[str], count: int) -> None:
    if not 2 <= count <= len(LETTERS):
        hint = ' Write them as ["one", "two"] or one|two.' if len(columns) == 1 else ""
        raise table.error(
            row,
            f"a question needs 2 to {len(LETTERS)} options, and {', '.join(columns)} "
            f"gave {count}.{hint}",
        )


def wrong_answers(table: Table, row: int, columns: Sequence[str]) -> list[str]:
    """One in each column, or a list in a column whose name is a plural."""
    cells: list[Cell] = []
    for column in columns:
        cell = table.rows[row].get(column, "")
        is_list = not isinstance(cell, str) or key(column).endswith(("s", "antworten"))
        cells += listed(cell)[0] if is_list else [cell]
    return list(filter(None, _texts(table, row, columns, cells)))


def shuffled(
    table: Table, right: Mapping[int, Sequence[str]], wrong_columns: Sequence[str], seed: int
) -> dict[int, tuple[tuple[str, ...], list[int]]]:
    """Each row's right and wrong answers as options, with the places of the right ones."""
    # Only `random()` is promised to give the same draws in every version of Python.
    rng = random.Random(seed)
    # Dealt like cards: separate draws could give one letter most of a short quiz's keys.
    first = int(rng.random() * len(LETTERS))
    deals = sorted(range(first, first + len(right)), key=lambda _: rng.random())
    ordered = {}
    for (row, answers), deal in zip(right.items(), deals, strict=True):
        if not answers:
            raise table.error(row, "the answer is empty.")
        texts = [*answers, *wrong_answers(table, row, wrong_columns)]
        _check_count(table, row, ["the answer", *wrong_columns], len(texts))
        order = sorted(range(1, len(texts)), key=lambda _: rng.random())
        order.insert(deal % len(texts), 0)
        # "None of the above" belongs below the others.
        last = [index for index in order if refer_to_each_other((texts[index],))]
        order = [*(index for index in order if index not in last), *last]
        places = [place for place, index in enumerate(order) if index < len(answers)]
        ordered[row] = tuple(texts[index] for index in order), places
    return ordered
