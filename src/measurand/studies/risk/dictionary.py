"""What the codes in a table stand for: the Census Bureau's data dictionary, or a plain list."""

import re
from collections.abc import Sequence

from measurand.core.errors import UsageError
from measurand.files.frames import plain_code, read_frame
from measurand.files.sources import Source
from measurand.files.tables import key, read_table

# By a variable's `key`, and then by its plain code.
Dictionary = dict[str, dict[str, str]]
LIST = ("variable", "code", "label")


def read_dictionaries(sources: Sequence[Source], encoding: str = "utf-8") -> Dictionary:
    """A later file replaces whole variables of an earlier one."""
    meanings: Dictionary = {}
    for source in sources:
        meanings |= _of_census(source, encoding) or _of_list(source, encoding)
    return meanings


def _of_census(source: Source, encoding: str) -> Dictionary:
    """Its records are VAL, variable, type, width, first code, last code, label."""
    meanings: Dictionary = {}
    for row in read_table(source, header=False, encoding=encoding).rows.values():
        cells = [str(cell).strip() for cell in row.values()]
        if (
            len(cells) >= 7
            and cells[0].upper() == "VAL"
            and cells[2].upper() == "C"
            and cells[4] == cells[5]
        ):
            meanings.setdefault(key(cells[1]), {})[plain_code(cells[4])] = cells[6]
    return meanings


def _of_list(source: Source, encoding: str) -> Dictionary:
    frame, meanings = read_frame(source, LIST, encoding=encoding), Dictionary()
    if not all(map(frame.find, LIST)):
        raise UsageError(
            f"{source} is neither a Census data dictionary nor a table of variable, code and label."
        )
    for variable, code, label in zip(*(frame.text(frame.need(n)) for n in LIST), strict=True):
        meanings.setdefault(key(variable), {})[plain_code(code)] = label
    return meanings


def readable(label: str) -> str:
    """Without the Bureau's abbreviations, as in "Ohio/OH" and "MGR-CHIEF EXECUTIVES"."""
    label = re.sub(r"^[A-Z]{3}-|/[A-Z]{2}$", "", label).strip()
    return label.capitalize() if label.isupper() and len(label) > 3 else label
