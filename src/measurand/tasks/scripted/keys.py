"""Read the turns' questions and keys, where only some turns have a key or options."""

from collections.abc import Sequence
from dataclasses import replace

from measurand.answers.numerals import value_of
from measurand.core.records import Item
from measurand.core.settings import Settings
from measurand.files.tables import Table
from measurand.tasks.columns import Columns
from measurand.tasks.table_items import read_items


def keyed_turns(
    table: Table,
    columns: Columns,
    settings: Settings,
    places: Sequence[Sequence[int]],
    *,
    may_lack_keys: bool,
) -> dict[int, Item]:
    """By row, with no ids. `places` are each conversation's rows."""
    later = {row for rows in places for row in rows[1:]}
    has_keys = any(cells.get(columns.answer or "") for cells in table.rows.values())
    sorts: dict[str, list[int]] = {}
    for row, cells in table.rows.items():
        written = cells.get(columns.answer or "", "")
        if any(str(cells.get(name) or "").strip() for name in (*columns.options, *columns.wrong)):
            sort = "choice"
        elif not str(written or "").strip() and (may_lack_keys or not has_keys):
            sort = "keyless"
        else:
            # One conversation may ask for a name, and then for a sum.
            is_number = isinstance(written, str) and value_of(written) is not None
            sort = "number" if later and is_number else "written"
        sorts.setdefault(sort, []).append(row)
    items: dict[int, Item] = {}
    for sort, rows in sorts.items():
        own, chosen = replace(columns, id=None), settings
        if sort != "choice":
            own = replace(own, options=[], wrong=())
        if sort == "keyless":
            own, chosen = (
                replace(own, answer=None),
                settings.model_copy(update={"kind": "reference"}),
            )
        items |= read_items(replace(table, rows={x: table.rows[x] for x in rows}), own, chosen)
    for row in sorted(later):
        if items[row].options:
            raise table.error(
                row,
                "only a conversation's first turn can have options. Write them in the turn's text, "
                "give the right one's text as its answer, and pass --kind text.",
            )
    return items
