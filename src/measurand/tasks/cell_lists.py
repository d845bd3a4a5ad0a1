"""Lists that a table holds as text, as people type them and as data frames save them."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress

from measurand.files.tables import AS_WRITTEN, Cell, as_cell

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_BRACKETS = ("[]", "()", "{}")


def quoted_texts(text: str) -> list[Cell] | None:
    """The entries of ['a', 'b'], ("a", "b") or NumPy's ['a' 'b']. None for any other text."""
    if text[:1] + text[-1:] not in _BRACKETS or not (entries := _QUOTED.findall(text)):
        return None
    if _QUOTED.sub("", text[1:-1]).strip(", \n"):
        return None
    with suppress(ValueError):
        return [as_cell(entry) for entry in AS_WRITTEN.decode(text)]
    # One by one, since Python would read NumPy's form as one joined string.
    with suppress(ValueError, SyntaxError):
        return [ast.literal_eval(entry) for entry in entries]
    return None


def saved_answers(text: str) -> list[Cell] | None:
    """A list of texts, alone or inside SQuAD's or TriviaQA's object, which pandas saves as text."""
    field = rf"""['"](?:text|aliases)['"]: ?(?:array\()?(\[(?:{_QUOTED.pattern}|[,\s])*\])"""
    if text.startswith("{") and (inner := re.search(field, text)):
        return quoted_texts(inner[1])
    return quoted_texts(text)


def split_options(text: str) -> Sequence[Cell]:
    """Options in one cell: a JSON or Python list, or split by new lines, bars or semicolons."""
    if not (text.startswith("[") and text.endswith("]")):
        separator = next((mark for mark in "\n|;" if mark in text), None)
        return text.split(separator) if separator else [text]
    with suppress(ValueError, RecursionError, OverflowError):
        return [as_cell(entry) for entry in AS_WRITTEN.decode(text)]
    return quoted_texts(text) or [text]


def listed(cell: Cell) -> tuple[Sequence[Cell], Sequence[Cell]]:
    """The options that one cell holds, and their labels if it gives any."""
    if isinstance(cell, str):
        cell = list(split_options(cell.strip()))
    if isinstance(cell, dict):
        texts, labels = cell.get("text"), cell.get("label", [])
        if isinstance(texts, list) and isinstance(labels, list):
            return texts, labels
        # Parquet fills in the keys that only other rows have.
        pairs = sorted((label, text) for label, text in cell.items() if text)
        pairs.sort(key=lambda pair: len(pair[0]))
        return [text for _, text in pairs], [label for label, _ in pairs]
    entries = [entry for entry in cell if isinstance(entry, dict) and "text" in entry]
    if entries and len(entries) == len(cell):
        return [entry["text"] for entry in entries], [entry.get("label", "") for entry in entries]
    return cell, ()
