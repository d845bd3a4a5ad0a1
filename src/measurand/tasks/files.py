"""A user's questions, in a file or in memory, or a file of running text, as a task."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.records import Item
from measurand.core.settings import Settings
from measurand.files.sources import Rows, Source, stem_of, suffix_of
from measurand.files.tables import DELIMITED, EXCEL, SUFFIXES, Table, read_table, read_text
from measurand.prompts.style import Style
from measurand.tasks.additions import tools_in
from measurand.tasks.builtin import ifeval, mt_bench
from measurand.tasks.clusters import clusters_in
from measurand.tasks.columns import DOCUMENT, QUESTION, columns_called, expected_names
from measurand.tasks.scripted.columns import NAMES
from measurand.tasks.scripted.items import Read, Reader, read_table_items
from measurand.tasks.scripted.turn_table import typed_rows
from measurand.tasks.task import Subtask, Task

PROSE = (".txt", ".md")
# A prompt with no answer goes to the model as a user would type it, with room for a full reply.
AS_TYPED = Style(prefix="", cue="", plain_stop=())
OPEN_BUDGET = 512

log = logging.getLogger(__name__)


def load_questions(source: Source, settings: Settings) -> Task:
    if isinstance(source, Rows):
        for name in ("sheet", "encoding", "header"):
            if getattr(settings, name) != Settings.model_fields[name].default:
                raise UsageError(f"{name} is a setting for a file, and not for rows. Leave it out.")
    name, origin = stem_of(source), {} if isinstance(source, Rows) else {"file": str(source)}
    if isinstance(source, Path) and _is_one_document(source, settings):
        if not (text := read_text(source, settings.encoding)).strip():
            raise UsageError(f"{source} has no text.")
        return task_of(name, [Item("1", text, kind="document")], origin)
    table = open_table(source, settings)
    if benchmark := _benchmark_of(table, settings):
        rows = typed_rows(table, _originals(table, settings)).values()
        items = [benchmark.to_item(row, str(number)) for number, row in enumerate(rows, start=1)]
        if clusters := clusters_in(table, settings.cluster):
            items = [replace(x, cluster=c) for x, c in zip(items, clusters.values(), strict=True)]
        task: Task = benchmark.task_of(name, items, origin)
        return task
    only_text = table.find(DOCUMENT) and not columns_called(table, QUESTION)
    if only_text and settings.readout == ["perplexity"]:
        settings = settings.model_copy(update={"kind": "document"})
    folder = source.parent if isinstance(source, Path) else None
    read = items_in(table, settings, Reader(folder, tools_in(settings)))
    note_unused(source, read.unused)
    return task_of(name, read.items, origin)


def note_unused(source: Source, columns: Sequence[str]) -> None:
    if columns:
        log.warning(
            "%s: the questions leave out %s. --context-columns puts a column in the prompt.",
            source,
            ", ".join(repr(name[:40]) for name in columns),
        )


def _benchmark_of(table: Table, settings: Settings) -> ModuleType | None:
    """The benchmark whose own layout this is. MT-Bench's is any list of turns, but for a judge."""
    if all(table.find([name]) for name in ifeval.COLUMNS) and not settings.check_columns:
        return ifeval
    is_mt_bench = set(table.columns) - {"reference"} == set(mt_bench.COLUMNS)
    return mt_bench if is_mt_bench and settings.judge and not settings.check else None


def items_in(table: Table, settings: Settings, reader: Reader) -> Read:
    return read_table_items(table, partial(_originals, table, settings), settings, reader)


def _originals(table: Table, settings: Settings) -> dict[int, dict[str, Any]]:
    if suffix_of(table.path) in (*DELIMITED, *EXCEL):
        return {}
    return read_table(table.path, encoding=settings.encoding, originals=True).originals


def task_of(name: str, items: Sequence[Item], source: Mapping[str, str]) -> Task:
    """In the usual wording. The items that have a right answer are also the pool of shots."""
    # Making a task checks the items, which must come before they are read.
    unworded = Task(name, [Subtask(items)], source)
    style, budget = usual_wording(items)
    return replace(
        unworded, subtasks=[Subtask(items, shots_among(items), style)], max_tokens=budget
    )


def shots_among(items: Sequence[Item]) -> list[Item]:
    """A turn out of its conversation would be no example."""
    return [x for x in items if x.right_answer is not None and not (x.history or x.follow_ups)]


def usual_wording(items: Sequence[Item]) -> tuple[Style, int | None]:
    """The style and the budget. A test of an application is sent as it was written."""
    if any(item.options for item in items):
        return Style(), None
    if any(item.needs_chat or item.checks for item in items):
        return replace(AS_TYPED, instruction=""), OPEN_BUDGET
    return (AS_TYPED, OPEN_BUDGET) if _is_open(items) else (Style(), None)


def _is_open(items: Sequence[Item]) -> bool:
    return all(item.kind == "reference" and not item.answers for item in items)


def _is_one_document(path: Path, settings: Settings) -> bool:
    suffix = suffix_of(path)
    if settings.kind == "document" or settings.readout == ["perplexity"]:
        return suffix in PROSE or suffix not in SUFFIXES
    if suffix != ".txt" or settings.kind or settings.question_column or not settings.header:
        return suffix == ".md"
    # Spreadsheets export tables as .txt too. Their header has a cell that names the question.
    cell = rf"""(?:^|[,;\t|])[ "]*(?:{"|".join(QUESTION)})[ "]*(?:[,;\t|]|$)"""
    top = read_text(path, settings.encoding).splitlines()[:10]
    return not any(re.search(cell, line, re.I) and re.search("[,;\t|]", line) for line in top)


def open_table(source: Source, settings: Settings) -> Table:
    return read_table(
        source,
        expected=[*expected_names(settings), *NAMES],
        header=settings.header,
        sheet=settings.sheet,
        encoding=settings.encoding,
    )
