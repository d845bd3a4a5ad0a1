"""Work out how a file writes its right answers. The whole column decides, never one row."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from measurand.core.errors import UsageError
from measurand.core.settings import AnswerFormat
from measurand.files.tables import Table
from measurand.prompts.labels import LETTERS


@dataclass(frozen=True, slots=True)
class Keyed:
    """One row's options, the file's own labels for them (if any), and its answer as written."""

    options: tuple[str, ...]
    labels: tuple[str, ...]
    answer: str


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _only_match(answer: str, texts: Sequence[str]) -> int | None:
    if answer in texts:
        return texts.index(answer)
    matches = [i for i, text in enumerate(texts) if _plain(text) == _plain(answer)]
    return matches[0] if len(matches) == 1 else None


def _by_text(row: Keyed) -> int | None:
    return _only_match(row.answer, row.options)


def _by_letter(row: Keyed) -> int | None:
    """ "B", "(b)", "Option B", or "B) two" when the text agrees."""
    pattern = r"(?:(?:option|choice|answer)[ _]*)?\(?(\w+)(?:[.):]\s*(.*))?"
    match = re.fullmatch(pattern, row.answer, re.IGNORECASE | re.DOTALL)
    if match is None:
        return None
    labels = row.labels if any(row.labels) else LETTERS
    index = _only_match(match[1], labels[: len(row.options)])
    if index is None or (match[2] and _plain(match[2]) != _plain(row.options[index])):
        return None
    return index


def _by_number(first: int) -> Callable[[Keyed], int | None]:
    def read(row: Keyed) -> int | None:
        # A spreadsheet or data frame may have turned 2 into 2.0.
        pattern = r"(?:(?:option|choice|answer)[ _]*)?([0-9]{1,3})(?:[.,]0+)?"
        match = re.fullmatch(pattern, row.answer, re.IGNORECASE)
        index = int(match[1]) - first if match else -1
        return index if 0 <= index < len(row.options) else None

    return read


READERS: dict[AnswerFormat, tuple[str, Callable[[Keyed], int | None]]] = {
    "letter": ("an option's label", _by_letter),
    "text": ("an option's text", _by_text),
    "from-0": ("an option's number counted from 0", _by_number(0)),
    "from-1": ("an option's number counted from 1", _by_number(1)),
}


def targets(table: Table, rows: Mapping[int, Keyed], chosen: AnswerFormat | None) -> dict[int, int]:
    """Each row's right option; nothing if the file has no answers at all."""
    if not any(row.answer for row in rows.values()):
        return {}
    readings: dict[AnswerFormat, dict[int, int]] = {}
    for name in [chosen] if chosen else READERS:
        indices = {number: READERS[name][1](row) for number, row in rows.items()}
        readings[name] = {number: index for number, index in indices.items() if index is not None}
    complete = {name: indices for name, indices in readings.items() if len(indices) == len(rows)}
    if complete:
        first, *others = complete.values()
        # Labels that the file itself gives to its options settle it.
        if all(other == first for other in others) or (
            "letter" in complete and all(any(row.labels) for row in rows.values())
        ):
            return first
        meanings = " or ".join(READERS[name][0] for name in complete)
        flags = " or ".join(f"--answer-format {name}" for name in complete)
        raise UsageError(f"{table.path}: each answer could be {meanings}. Say which with {flags}.")
    best = max(readings, key=lambda name: len(readings[name]))
    meaning, unread = READERS[best][0], rows.keys() - readings[best].keys()
    if not chosen and best in ("letter", "text"):
        # People type a letter in some rows and the text in others. Safe while the two never clash.
        letters, texts = readings["letter"], readings["text"]
        if all(letters[number] == texts[number] for number in letters.keys() & texts.keys()):
            meaning, unread = "an option's label or text", unread - letters.keys() - texts.keys()
            if not unread:
                return letters | texts
    row = rows[min(unread)]
    problem = f"{row.answer[:80]!r} is not {meaning}" if row.answer else "is empty"
    more = f" {len(unread) - 1} more rows cannot be read either." if len(unread) > 1 else ""
    raise table.error(
        min(unread), f"the answer {problem}. The row has {len(row.options)} options.{more}"
    )
