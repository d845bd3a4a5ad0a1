"""Cells that hold a list or an object, as such or saved as text."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.files.tables import Table, key
from measurand.tasks.cell_lists import quoted_texts

# A row, whose lists and objects keep their numbers and truth values.
Cells = dict[str, Any]
_OPENS_AS_DATA = re.compile(r"""\s*(?:\[\s*)*\{\s*["'\u201c]|\s*(?:\[\s*)+["'\u201c]""")


def opened(cell: Any) -> Any:
    """The list or object in a text, as JSON or as pandas saves it. Any other cell as it is."""
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False)
    if cell.lstrip().startswith("[") and (texts := quoted_texts(cell.strip())):
        return texts
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return json.loads(json.dumps(ast.literal_eval(cell.strip())))
    return cell


def structured(cell: Any) -> Any:
    """As `opened`, where a text that starts as data must be whole."""
    value = opened(cell)
    if isinstance(value, str) and _OPENS_AS_DATA.match(value):
        try:
            json.loads(value, strict=False)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{shortened(value, 40)!r} is not valid JSON ({error}).") from None
    return value


def entries(cell: Any) -> list[Any]:
    """A list's entries, or else the one value, without the empty ones."""
    value = structured(cell)
    return [x for x in (value if isinstance(value, list) else [value]) if not is_empty(x)]


def is_empty(cell: Any) -> bool:
    """An empty list is not: it may say that no call is expected."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def filled_cells(table: Table, column: str) -> list[Any]:
    """As they were given, if the table has kept that."""
    rows = (
        table.originals.get(row, {}).get(column, x.get(column)) for row, x in table.rows.items()
    )
    return [cell for cell in rows if not is_empty(cell)]


def first_of(cells: Cells, names: Sequence[str]) -> Any:
    """The first filled value under any of the names, in any spelling."""
    filled = {key(name): value for name, value in cells.items() if not is_empty(value)}
    return next((filled[name] for name in map(key, names) if name in filled), None)


def over(below: Cells, above: Cells) -> Cells:
    """Both rows' cells. Those `above` win, where they are filled in."""
    return below | {name: x for name, x in above.items() if not is_empty(x) or name not in below}


@contextmanager
def at(table: Table, row: int, column: str) -> Iterator[None]:
    """Makes an error name its place."""
    try:
        yield
    except UsageError as error:
        raise table.error(row, f"column {column!r}: {error}") from None
