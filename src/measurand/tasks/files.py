"""A user's questions, in a file or in memory, or a file of running text, as a task."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from measurand.core.errors import UsageError
from measurand.core.records import Item, Kind
from measurand.core.settings import Settings
from measurand.files.sources import Rows, Source, stem_of, suffix_of
from measurand.files.tables import SUFFIXES, Table, key, read_table, read_text
from measurand.prompts.style import Style
from measurand.tasks.answer_keys import Keyed, targets
from measurand.tasks.columns import (
    DOCUMENT,
    QUESTION,
    Columns,
    expected_names,
    find_columns,
    groups_of,
    row_options,
    unclear_options,
)
from measurand.tasks.open_answers import (
    WORKING_ENDS,
    accepted_answers,
    suggested_kind,
    with_decimal_points,
    written_answers,
)
from measurand.tasks.task import Subtask, Task

PROSE = (".txt", ".md")
# A prompt with no answer goes to the model as a user would type it, with room for a full reply.
AS_TYPED = Style(prefix="", cue="", plain_stop=())
OPEN_BUDGET = 512
# Beside the prompts in AlpacaEval's files.
NO_OPTIONS = ("output", "generator", "dataset", "datasplit")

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
    only_text = table.find(DOCUMENT) and not table.find(QUESTION)
    if only_text and settings.readout == ["perplexity"]:
        settings = settings.model_copy(update={"kind": "document"})
    columns = find_columns(table, settings)
    items = list(read_items(table, columns, settings).values())
    if unused := columns.unused(table):
        log.warning(
            "%s: the questions leave out %s. A task file can put a column in the prompt.",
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


def read_items(table: Table, columns: Columns, settings: Settings) -> dict[int, Item]:
    """The item of each row."""
    if columns.question is None:
        names = ", ".join(repr(name[:40]) for name in table.columns)
        advice = "Name it with --question-column"
        if isinstance(table.path, Path):
            advice += ", or pass --no-header if the first row is already a question"
        raise UsageError(f"{table.path} has no question column among {names}. {advice}.")
    items: dict[int, Item] = {}
    ids, groups = set[str](), groups_of(table, columns)
    for number, row in enumerate(table.rows, start=1):
        text = table.text(row, columns.question)
        if not text.strip():
            problem = f"column {columns.question!r} is empty. Fill it in or delete the row."
            raise table.error(row, problem)
        id_ = table.text(row, columns.id).strip() if columns.id else str(number)
        if not id_ or id_ in ids:
            problem = f"the id {id_!r} is used twice" if id_ else "the id is empty"
            raise table.error(row, f"{problem}. Give each row its own in column {columns.id!r}.")
        ids.add(id_)
        text = text if settings.kind == "document" else text.strip()
        items[row] = Item(id_, text, groups=groups[row], kind="document")
    if settings.kind == "document":
        return items
    if settings.kind == "choice" or (columns.options and not settings.kind):
        return _as_choices(table, columns, settings, items)
    return _as_open_questions(table, columns, settings.kind, items)


def _as_choices(
    table: Table, columns: Columns, settings: Settings, items: Mapping[int, Item]
) -> dict[int, Item]:
    if not columns.options:
        raise unclear_options(table)
    keyed = {
        row: Keyed(
            *row_options(table, row, columns.options),
            table.text(row, columns.answer).strip() if columns.answer else "",
        )
        for row in items
    }
    right = targets(table, keyed, settings.answer_format)
    return {
        row: replace(item, kind="choice", options=keyed[row].options, target=right.get(row))
        for row, item in items.items()
    }


def _as_open_questions(
    table: Table, columns: Columns, kind: Kind | None, items: Mapping[int, Item]
) -> dict[int, Item]:
    written = {row: written_answers(table, row, columns.answer) for row in items}
    if any(written.values()) and not all(written.values()):
        raise table.error(min(row for row in written if not written[row]), "the answer is empty.")
    if kind is None and _may_have_options(table, columns, written):
        raise unclear_options(table)
    kind = kind or (suggested_kind(table, written) if any(written.values()) else "reference")
    written = with_decimal_points(table, written) if kind == "number" else written
    return {
        row: replace(
            item,
            kind=kind,
            answers=accepted_answers(table, row, written[row], kind),
            solution=next((t for t in written[row] if kind == "number" and WORKING_ENDS in t), ""),
        )
        for row, item in items.items()
    }


def _may_have_options(
    table: Table, columns: Columns, written: Mapping[int, tuple[str, ...]]
) -> bool:
    """Scoring a key such as "B" as free text would give a number that means nothing."""
    others = [name for name in table.columns if name not in columns.used]
    if not any(written.values()):
        return len([name for name in others if key(name) not in NO_OPTIONS]) > 1
    keys = "|".join(["[A-Ja-j]", *map(str, range(len(others) + 1) if len(others) > 1 else ())])
    if all(re.fullmatch(keys, answers[0]) for answers in written.values()):
        return True
    return len(others) > 1 and all(
        answers[0] in (table.rows[row].get(name) for name in others)
        for row, answers in written.items()
    )
