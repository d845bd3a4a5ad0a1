"""A user's table as items, with whatever turns, tools, checks and paraphrases it holds."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from measurand.core.phrases import some
from measurand.core.records import Item
from measurand.core.settings import Settings
from measurand.core.tools import Tool
from measurand.files.sources import Rows
from measurand.files.tables import Table, key
from measurand.tasks.clusters import clusters_in
from measurand.tasks.columns import ID, QUESTION, Columns, columns_called, groups_of
from measurand.tasks.scripted.cells import Cells
from measurand.tasks.scripted.columns import (
    METADATA,
    ScriptColumns,
    script_columns,
)
from measurand.tasks.scripted.dialogues import Dialogue, Turn
from measurand.tasks.scripted.keys import keyed_turns
from measurand.tasks.scripted.layouts import find_layout, user_column
from measurand.tasks.scripted.paraphrases import paraphrase_columns, with_paraphrases
from measurand.tasks.scripted.parts import (
    CONTEXT,
    checks_in,
    fields_in,
    history_in,
    tools_in,
    variable,
    with_affixes,
)
from measurand.tasks.scripted.turn_rows import CONVERSATION_ID, LONGEST_ID
from measurand.tasks.scripted.turn_table import TurnTable, table_of, typed_rows, unfolded
from measurand.tasks.table_items import item_ids, question_columns, read_items

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reader:
    """What a task adds to the reading of its table.

    Attributes:
        folder: Where the files lie that checks name.
        tools: Offered by every item.
        reserved: Columns that the task itself uses, which are no checks or tools.
        adapt: Changes the columns that were found.
        finish: Changes each row's item, given the table and its columns.
    """

    folder: Path | None = None
    tools: Sequence[Tool] = ()
    reserved: Collection[str] = ()
    has_template: bool = False
    has_judge: bool = False
    adapt: Callable[[Columns], Columns] = lambda columns: columns
    finish: Callable[[Table, Columns, dict[int, Item]], dict[int, Item]] = lambda _, __, x: x


@dataclass(frozen=True)
class Read:
    """`unused` are the columns that nothing was made of."""

    items: list[Item]
    unused: list[str]
    is_scripted: bool = False


def read_table_items(
    table: Table, originals: Callable[[], Mapping[int, Cells]], settings: Settings, reader: Reader
) -> Read:
    """`originals` reads the rows again with their types, which plain questions do not need."""
    if settings.kind == "document" or not settings.header:
        return _plain(table, settings, reader, ())
    if isinstance(table.path, Rows):
        # Only as they were given do a Tool, a Check and a function differ from texts.
        table = replace(table, originals=dict(enumerate(table.path.records, start=1)))
    if layout := find_layout(table, settings):
        dialogues = layout.read(typed_rows(table, originals()))
        turns, places = unfolded(table, dialogues, layout.question, settings)
        kind = settings.kind or ("reference" if layout.has_references else None)
        settings = settings.model_copy(update={"question_column": layout.question, "kind": kind})
        script = script_columns(
            turns, settings, reader.reserved, is_chat=True, has_judge=reader.has_judge
        )
        return _scripted(turns, script, dialogues, places, settings, reader)
    script = script_columns(
        table, settings, reader.reserved, is_chat=False, has_judge=reader.has_judge
    )
    if not script.used:
        return _plain(table, settings, reader, paraphrase_columns(table, settings))
    turns = table_of(table, typed_rows(table, originals()), {})
    if not columns_called(turns, QUESTION) and (question := user_column(turns, settings)):
        settings = settings.model_copy(update={"question_column": question})
    if not (settings.id_column or columns_called(turns, ID)):
        named = (x for x in columns_called(turns, CONVERSATION_ID) if _names_rows(turns, x))
        settings = settings.model_copy(update={"id_column": next(named, None)})
    dialogues = [Dialogue([Turn(row, "", {})]) for row in turns.rows]
    return _scripted(turns, script, dialogues, [[row] for row in turns.rows], settings, reader)


def _names_rows(table: Table, column: str) -> bool:
    names = {str(cells.get(column, "")).strip() for cells in table.rows.values()} - {""}
    return len(names) == len(table.rows) and max(map(len, names)) <= LONGEST_ID


def _plain(table: Table, settings: Settings, reader: Reader, reworded: Sequence[str]) -> Read:
    rest = replace(table, columns=tuple(name for name in table.columns if name not in reworded))
    columns = reader.adapt(question_columns(rest, settings, has_template=reader.has_template))
    items = reader.finish(table, columns, read_items(rest, columns, settings))
    if reworded:
        items = {
            row: with_paraphrases(table, row, columns, reworded, x) for row, x in items.items()
        }
    if clusters := clusters_in(table, settings.cluster):
        items = {row: replace(item, cluster=clusters[row]) for row, item in items.items()}
    return Read(list(items.values()), _unused(rest, columns, settings))


def _unused(table: Table, columns: Columns, settings: Settings) -> list[str]:
    return [name for name in columns.unused(table) if key(name) != key(settings.cluster or "")]


def _scripted(
    turns: TurnTable,
    script: ScriptColumns,
    dialogues: Sequence[Dialogue],
    places: Sequence[list[int]],
    settings: Settings,
    reader: Reader,
) -> Read:
    reworded = paraphrase_columns(turns, settings)
    has_own_ids = dialogues[0].id is not None
    hidden = [*script.used, *reworded, *(columns_called(turns, ID) if has_own_ids else ())]
    by = settings.by and turns.column(settings.by)
    rest = turns.without([name for name in hidden if name != by])
    if has_own_ids:
        settings = settings.model_copy(update={"id_column": None})
    columns = reader.adapt(question_columns(rest, settings, has_template=reader.has_template))
    may_lack_keys = bool(script.checks or script.tools) or len(turns.rows) > len(dialogues)
    bare = keyed_turns(rest, columns, settings, places, may_lack_keys=may_lack_keys)
    asked = reader.finish(turns.without(script.used), columns, bare)
    # What belongs to a whole conversation may stand on any of its rows.
    heads = replace(
        turns,
        rows={
            own[0]: _whole(turns, own, [columns.id, columns.group, *script.promptfoo])
            for own in places
        },
    )
    ids, groups = item_ids(heads, columns.id), groups_of(heads, columns)
    clusters, items = clusters_in(turns, settings.cluster), []
    for dialogue, own in zip(dialogues, places, strict=True):
        first = replace(
            asked[own[0]],
            id=dialogue.id or ids[own[0]],
            groups=groups[own[0]] | _metadata(heads, own[0], script),
            cluster=next(filter(None, map(clusters.get, own)), None),
            history=history_in(turns, own, script, dialogue),
            tools=tools_in(turns, own[0], script, reader.tools, dialogue),
        )
        done: list[Item] = []
        for row in own:
            item = first if row == own[0] else replace(asked[row], id="", groups={})
            if (
                done
                and (tools := tools_in(turns, row, script, first.tools, dialogue)) != first.tools
            ):
                item = replace(item, tools=tools)
            item = with_paraphrases(turns, row, columns, reworded, with_affixes(turns, row, item))
            item = replace(item, fields=fields_in(turns, row, columns, script) | dict(item.fields))
            inherited = replace(
                item,
                tools=item.tools or first.tools,
                groups=first.groups,
                fields={**(done[0].fields if done else {}), **item.fields},
            )
            done.append(
                replace(item, checks=checks_in(turns, row, script, inherited, reader.folder))
            )
        items.append(replace(done[0], follow_ups=tuple(done[1:])))
    _say_what_was_read(turns, script, items)
    unused = [name for name in _unused(rest, columns, settings) if not _is_named(name, items)]
    return Read(items, unused, True)


def _whole(table: Table, rows: Sequence[int], columns: Sequence[str | None]) -> Cells:
    return {
        name: next((table.rows[row][name] for row in rows if table.rows[row].get(name)), "")
        for name in filter(None, columns)
    }


def _metadata(heads: Table, row: int, script: ScriptColumns) -> dict[str, str]:
    return {
        name[len(METADATA) :].removesuffix("[]"): str(heads.rows[row][name]).strip() or "(none)"
        for name in script.promptfoo
        if name.casefold().startswith(METADATA)
    }


def _is_named(column: str, items: Sequence[Item]) -> bool:
    """Whether a check uses the column."""
    checks = [check for item in items for turn in (item, *item.follow_ups) for check in turn.checks]
    if key(column) in map(key, CONTEXT) and any("faithful" in check.type for check in checks):
        return True
    return any(re.search(rf"(?i){{{{\s*{variable(column)}\b", str(x.value)) for x in checks)


def _say_what_was_read(table: Table, script: ScriptColumns, items: Sequence[Item]) -> None:
    if script.checks:
        names = ", ".join(repr(check.column) for check in script.checks)
        log.warning("%s: checks are read from %s. --check-columns names others.", table.path, names)
    ungraded = [
        item.id
        for item in items
        if not any(x.checks or x.right_answer is not None for x in (item, *item.follow_ups))
    ]
    if 0 < len(ungraded) < len(items):
        log.warning(
            "%s: item %s has no answer and no check of its own.", table.path, some(ungraded)
        )
