"""A user's questions, in a file or in memory, or a file of running text, as a task."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from measurand.core.errors import UsageError
from measurand.core.records import Item
from measurand.core.settings import Settings
from measurand.files.sources import Rows, Source, stem_of, suffix_of
from measurand.files.tables import SUFFIXES, Table, read_table, read_text
from measurand.prompts.style import Style
from measurand.tasks.columns import DOCUMENT, QUESTION, columns_called, expected_names
from measurand.tasks.table_items import question_columns, read_items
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
        return task_of(source.name, _table_items(source, settings), {})
    if _is_one_document(source, settings):
        if not (text := read_text(source, settings.encoding)).strip():
            raise UsageError(f"{source} has no text.")
        items = [Item("1", text, kind="document")]
    else:
        items = _table_items(source, settings)
    return task_of(stem_of(source), items, {"file": str(source)})


def task_of(name: str, items: Sequence[Item], source: Mapping[str, str]) -> Task:
    """In the usual wording. The items that have a right answer are also the pool of shots."""
    # Making a task checks the items, which must come before they are read.
    unworded = Task(name, [Subtask(items)], source)
    pool = [item for item in items if item.right_answer is not None]
    style, budget = (AS_TYPED, OPEN_BUDGET) if is_open(items) else (Style(), None)
    return replace(unworded, subtasks=[Subtask(items, pool, style)], max_tokens=budget)


def _table_items(source: Source, settings: Settings) -> list[Item]:
    table = open_table(source, settings)
    only_text = table.find(DOCUMENT) and not columns_called(table, QUESTION)
    if only_text and settings.readout == ["perplexity"]:
        settings = settings.model_copy(update={"kind": "document"})
    columns = question_columns(table, settings)
    items = list(read_items(table, columns, settings).values())
    if unused := columns.unused(table):
        log.warning(
            "%s: the questions leave out %s. --context-columns puts a column in the prompt.",
            source,
            ", ".join(repr(name[:40]) for name in unused),
        )
    return items


def is_open(items: Sequence[Item]) -> bool:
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
        expected=expected_names(settings),
        header=settings.header,
        sheet=settings.sheet,
        encoding=settings.encoding,
    )
