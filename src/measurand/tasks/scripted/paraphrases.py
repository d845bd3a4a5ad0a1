"""The user's own rewordings of a question."""

import re
from collections.abc import Sequence
from dataclasses import replace

from measurand.core.errors import UsageError
from measurand.core.records import Item
from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.tasks.columns import Columns, heading
from measurand.tasks.question_text import question_text
from measurand.tasks.scripted.cells import at, entries, is_empty
from measurand.tasks.scripted.columns import named_by_flags

_PARAPHRASE = re.compile(r"(?:paraphrase|rewording|rephrasing)(?:s|\d\d?)?")
_MARKS = ("", "0", "1", "yes", "no", "true", "false")


def paraphrase_columns(table: Table, settings: Settings) -> list[str]:
    """Beside sentences, a column of yes and no says whether they are paraphrases."""
    taken = named_by_flags(table, settings)
    columns = [x for x in table.columns if _PARAPHRASE.fullmatch(heading(x)) and x not in taken]
    return [
        column
        for column in columns
        if any(key(str(row.get(column, ""))) not in _MARKS for row in table.rows.values())
    ]


def with_paraphrases(
    table: Table, row: int, columns: Columns, names: Sequence[str], item: Item
) -> Item:
    """A paraphrase replaces the question itself, and keeps any passage before it."""
    texts: list[object] = []
    for name in names:
        with at(table, row, name):
            cell = table.rows[row].get(name)
            is_split = isinstance(cell, str) and name.rstrip().casefold().endswith("s")
            listed = entries(cell)
            texts += re.split(r"[\n|]", str(cell)) if is_split and listed == [cell] else listed
            if not all(isinstance(text, str) for text in texts):
                raise UsageError("a paraphrase must be a text.")
    if not (columns.question and columns.context):
        before = ""
    else:
        blank = replace(table, rows={row: {**table.rows[row], columns.question: ""}})
        before = question_text(blank, row, [*columns.context, columns.question])
    worded = dict.fromkeys(str(text).strip() for text in texts if not is_empty(text))
    return replace(item, paraphrases=tuple(f"{before}\n\n{text}".strip() for text in worded))
