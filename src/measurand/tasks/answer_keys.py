"""Work out which options a file's keys name. The whole column decides, never one row."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from measurand.core.errors import UsageError
from measurand.core.records import Item, Kind
from measurand.core.selections import selection
from measurand.core.settings import AnswerFormat
from measurand.files.tables import Table
from measurand.prompts.labels import LETTERS
from measurand.tasks.cell_lists import split_options
from measurand.tasks.options import without_label

# The indices of a row's right options.
Key = frozenset[int]
# Tried in turn, since an option's text may hold the later ones. "A or C" and "A/C" are no sets.
_SEPARATORS = tuple(
    map(re.compile, (r"\n", r"\|", ";", "[,、]", r"[,、&+]|\band\b", r"(?:[\s,;、&+]|\band\b)+"))
)
_MARKS = {"1": True, "true": True, "0": False, "false": False}


@dataclass(frozen=True, slots=True)
class Keyed:
    """One row's options, the file's own labels for them (if any), and its key as written."""

    options: tuple[str, ...]
    labels: tuple[str, ...]
    answers: tuple[str, ...]


Reader = Callable[[Keyed, str], int | None]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _only_match(answer: str, texts: Sequence[str]) -> int | None:
    if answer in texts:
        return texts.index(answer)
    matches = [i for i, text in enumerate(texts) if _plain(text) == _plain(answer)]
    return matches[0] if len(matches) == 1 else None


def _by_text(row: Keyed, answer: str) -> int | None:
    index = _only_match(answer, row.options)
    if index is None and answer[:2].lstrip("(")[:1].isdigit():
        # The options have lost the numbers that were typed before them.
        index = _only_match(without_label(answer), row.options)
    return index


def _by_letter(row: Keyed, answer: str) -> int | None:
    """ "B", "(b)", "Option B", or "B) two" when the text agrees."""
    pattern = r"(?:(?:option|choice|answer)[ _]*)?\(?(\w+)(?:[.):、]\s*(.*))?"
    match = re.fullmatch(pattern, _narrow(answer), re.IGNORECASE | re.DOTALL)
    if match is None:
        return None
    labels = row.labels if any(row.labels) else LETTERS
    index = _only_match(match[1], labels[: len(row.options)])
    if index is None or (match[2] and _plain(match[2]) != _plain(_narrow(row.options[index]))):
        return None
    return index


def _narrow(text: str) -> str:
    """With full-width letters and marks as the usual ones."""
    return unicodedata.normalize("NFKC", text)


def _by_number(first: int) -> Reader:
    def read(row: Keyed, answer: str) -> int | None:
        # A spreadsheet or data frame may have turned 2 into 2.0.
        pattern = r"(?:(?:option|choice|answer)[ _]*)?([0-9]{1,3})(?:[.,]0+)?"
        match = re.fullmatch(pattern, answer, re.IGNORECASE)
        index = int(match[1]) - first if match else -1
        return index if 0 <= index < len(row.options) else None

    return read


READERS: dict[AnswerFormat, tuple[str, Reader]] = {
    "letter": ("an option's label", _by_letter),
    "text": ("an option's text", _by_text),
    "from-0": ("an option's number counted from 0", _by_number(0)),
    "from-1": ("an option's number counted from 1", _by_number(1)),
}


def _each(read: Reader, row: Keyed, parts: Sequence[str]) -> Key | None:
    indices = [read(row, part) for part in parts]
    return None if None in indices else frozenset(i for i in indices if i is not None) or None


def _one(read: Reader, row: Keyed) -> Key | None:
    key = _each(read, row, _entries(row))
    return key if key and len(key) == 1 else None


def _several(read: Reader, row: Keyed) -> Key | None:
    ways = [_entries(row)]
    if len(ways[0]) == 1:
        (text,) = ways[0]
        ways += [_parts(separator, text) for separator in _SEPARATORS]
        ways.append(_parts(_SEPARATORS[-1], _narrow(text)))
        # "ACD". In another order, it is more likely a word.
        if text.isalpha() and (text.isupper() or text.islower()) and list(text) == sorted(text):
            ways.append(list(text))
    for parts in ways:
        if (key := _each(read, row, parts)) and len(key) == len(parts):
            return key
    return None


def _parts(separator: re.Pattern[str], text: str) -> list[str]:
    return [part.strip() for part in separator.split(text) if part.strip()]


def _entries(row: Keyed) -> list[str]:
    """With a list that was saved as text, such as [0, 2] or [A, C], opened."""
    if len(row.answers) != 1 or _only_match(row.answers[0], row.options) is not None:
        return list(row.answers)
    (text,) = row.answers
    if text[0] + text[-1] != "[]":
        return [text]
    entries = [str(entry).strip() for entry in split_options(text)]
    return [text[1:-1]] if entries == [text] else entries


def _as_marks(rows: Mapping[int, Keyed]) -> dict[int, Key]:
    """Keys such as [1, 0, 0, 1], which mark each option as right or wrong."""
    keys = {}
    for number, row in rows.items():
        marks = [_MARKS.get(entry.casefold()) for entry in _entries(row)]
        if len(marks) != len(row.options) or None in marks or not any(marks):
            return {}
        keys[number] = frozenset(index for index, is_right in enumerate(marks) if is_right)
    return keys


def right_options(
    table: Table, rows: Mapping[int, Keyed], chosen: AnswerFormat | None, *, from_1: bool = False
) -> dict[int, Key]:
    """By row; nothing if the file has no answers at all.

    With `from_1`, the file's headings show that a number is not counted from 0.
    """
    if not any(row.answers for row in rows.values()):
        return {}
    # Keys that can all be read as one option each are that: "AB" may be an option's text.
    for how in (_one, _several):
        if how is _several and not chosen and (marked := _as_marks(rows)):
            return marked
        readings: dict[AnswerFormat, dict[int, Key]] = {}
        for name in [chosen] if chosen else READERS:
            keys = {number: how(READERS[name][1], row) for number, row in rows.items()}
            readings[name] = {number: key for number, key in keys.items() if key}
        if from_1 and len(readings.get("from-1", ())) == len(rows):
            readings.pop("from-0", None)
        if complete := _complete_reading(table, rows, readings):
            return complete
    raise _unreadable(table, rows, readings)


def _complete_reading(
    table: Table, rows: Mapping[int, Keyed], readings: Mapping[AnswerFormat, dict[int, Key]]
) -> dict[int, Key] | None:
    complete = {name: keys for name, keys in readings.items() if len(keys) == len(rows)}
    if not complete:
        mixed = _letters_or_texts(readings)
        return mixed if len(mixed) == len(rows) else None
    first, *others = complete.values()
    # Labels that the file itself gives to its options settle it.
    if all(other == first for other in others) or (
        "letter" in complete and all(any(row.labels) for row in rows.values())
    ):
        return first
    meanings = " or ".join(READERS[name][0] for name in complete)
    flags = " or ".join(f"--answer-format {name}" for name in complete)
    raise UsageError(f"{table.path}: each answer could be {meanings}. Say which with {flags}.")


def _letters_or_texts(readings: Mapping[AnswerFormat, dict[int, Key]]) -> dict[int, Key]:
    """People type a letter in some rows and the text in others. Safe while the two never clash."""
    if len(readings) == 1:
        return {}
    letters, texts = readings["letter"], readings["text"]
    agree = all(letters[number] == texts[number] for number in letters.keys() & texts.keys())
    return letters | texts if agree else {}


def _unreadable(
    table: Table, rows: Mapping[int, Keyed], readings: Mapping[AnswerFormat, dict[int, Key]]
) -> UsageError:
    best = max(readings, key=lambda name: len(readings[name]))
    meaning, unread = READERS[best][0], rows.keys() - readings[best].keys()
    if best in ("letter", "text") and (mixed := _letters_or_texts(readings)):
        meaning, unread = "an option's label or text", rows.keys() - mixed.keys()
    row = rows[min(unread)]
    problem = f"{', '.join(row.answers)[:80]!r} is not {meaning}" if row.answers else "is empty"
    more = f" {len(unread) - 1} more rows cannot be read either." if len(unread) > 1 else ""
    return table.error(
        min(unread), f"the answer {problem}. The row has {len(row.options)} options.{more}"
    )


def kind_of_keys(table: Table, keys: Mapping[int, Key], chosen: Kind | None) -> Kind:
    """One key of several options makes them all selections, so that none gives its count away."""
    several = [row for row, key in keys.items() if len(key) > 1]
    if several and chosen == "choice":
        raise table.error(
            several[0],
            "the key names several options, and a choice has one. Use --kind selection, or leave "
            "--kind out.",
        )
    return "selection" if several or chosen == "selection" else "choice"


def with_options(item: Item, kind: Kind, options: tuple[str, ...], key: Key | None) -> Item:
    if kind == "selection":
        return replace(item, kind=kind, options=options, answers=(selection(key),) if key else ())
    return replace(item, kind="choice", options=options, target=min(key) if key else None)


def letters_in(answers: Sequence[str]) -> list[str]:
    """The labels from A to J that a key consists of, as in "(b)" or "A, C". Otherwise none."""
    row = Keyed(("",) * len("ABCDEFGHIJ"), (), tuple(answers))
    key = _one(_by_letter, row) or _several(_by_letter, row) or frozenset()
    return [LETTERS[index] for index in sorted(key)]


def are_labels(keys: Sequence[Sequence[str]]) -> bool:
    """Whether the keys of questions with no known options are options' letters."""
    distinct = set(map(tuple, keys))
    if not all(map(letters_in, distinct)):
        return False
    # "AD", or "A" and "AB" alone, may be an era or blood groups.
    has_runs = any(re.fullmatch("[A-Za-z]{2,}", key[0]) for key in distinct)
    return not has_runs or len(distinct) > 3
