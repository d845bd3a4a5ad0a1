"""What the codes in a table stand for: the Census Bureau's data dictionary, or a plain list."""

import re
from collections.abc import Sequence
from pathlib import Path

from measurand.core.errors import UsageError
from measurand.files.frames import plain_code, read_frame
from measurand.files.tables import key, read_table

# By a variable's `key`, and then by its plain code.
Dictionary = dict[str, dict[str, str]]
LIST = ("variable", "code", "label")


def read_dictionaries(paths: Sequence[Path], encoding: str = "utf-8") -> Dictionary:
    """A later file replaces whole variables of an earlier one."""
    found: Dictionary = {}
    for path in paths:
        found |= _of_census(path, encoding) or _of_list(path, encoding)
    return found


def _of_census(path: Path, encoding: str) -> Dictionary:
    """Its records are VAL, variable, type, width, first code, last code, label."""
    found: Dictionary = {}
    for row in read_table(path, header=False, encoding=encoding).rows.values():
        cells = [str(cell).strip() for cell in row.values()]
        if (
            len(cells) >= 7
            and cells[0].upper() == "VAL"
            and cells[2].upper() == "C"
            and cells[4] == cells[5]
        ):
            found.setdefault(key(cells[1]), {})[plain_code(cells[4])] = cells[6]
    return found


def _of_list(path: Path, encoding: str) -> Dictionary:
    frame, found = read_frame(path, LIST, encoding=encoding), Dictionary()
    if not all(map(frame.find, LIST)):
        raise UsageError(
            f"{path} is neither a Census data dictionary nor a table of variable, code and label."
        )
    for variable, code, label in zip(*(frame.text(frame.need(n)) for n in LIST), strict=True):
        found.setdefault(key(variable), {})[plain_code(code)] = label
    return found


def readable(label: str) -> str:
    """Without the Bureau's abbreviations, as in "Ohio/OH" and "MGR-CHIEF EXECUTIVES"."""
    label = re.sub(r"^[A-Z]{3}-|/[A-Z]{2}$", "", label).strip()
    return label.capitalize() if label.isupper() and len(label) > 3 else label
