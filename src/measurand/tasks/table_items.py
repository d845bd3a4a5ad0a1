"""The rows of a user's table, as the items to ask."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import mode

from measurand.core.errors import UsageError
from measurand.core.phrases import some
from measurand.core.records import Item, Kind
from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.prompts.labels import LETTERS
from measurand.tasks.answer_keys import (
    Key,
    Keyed,
    are_labels,
    kind_of_keys,
    letters_in,
    right_options,
    with_options,
)
from measurand.tasks.columns import (
    Columns,
    check_for_key,
    columns_called,
    find_columns,
    groups_of,
    holds_numbering,
    unclear_options,
)
from measurand.tasks.inline_options import split_question
from measurand.tasks.open_answers import (
    WORKING_ENDS,
    Written,
    accepted_answers,
    suggested_kind,
    with_decimal_points,
    written_answers,
)
from measurand.tasks.options import Options, options_of, shuffled
from measurand.tasks.question_text import prompt_columns, question_text, refuse_conversations

WITH_OPTIONS = ("choice", "selection")
# Beside the prompts in AlpacaEval's files.
NO_OPTIONS = ("output", "generator", "dataset", "datasplit")

log = logging.getLogger(__name__)


def question_columns(table: Table, settings: Settings, *, has_template: bool = False) -> Columns:
    """The columns of a file that is to be asked. None that it needs is passed over."""
    columns = find_columns(table, settings)
    refuse_conversations(table, columns.question)
    if columns.question is None:
        names = ", ".join(repr(name[:40]) for name in table.columns)
        advice = "Name it with --question-column"
        if isinstance(table.path, Path):
            advice += ", or pass --no-header if the first row is already a question"
        raise UsageError(f"{table.path} has no question column among {names}. {advice}.")
    if settings.kind == "document" or not settings.header:
        return columns
    if not (settings.question_column or has_template) and _counts_rows(table, columns):
        raise UsageError(
            f"{table.path}: column {columns.question!r} holds the questions' numbers. Name the one "
            "with their text with --question-column."
        )
    if not (columns.answer or settings.answer_column or has_template):
        columns = replace(columns, answer=_example_outputs(table, columns.question))
        if not columns.answer:
            check_for_key(table, columns.unused(table), columns.options)
    assert columns.question is not None
    *context, question = prompt_columns(table, columns, settings)
    return replace(columns, question=question, context=context)


def _counts_rows(table: Table, columns: Columns) -> bool:
    """Whether the question column numbers the rows, while another could hold their text."""
    column = columns.question or ""
    if "#" not in column and not columns.unused(table):
        return False
    if not key(column).startswith(("question", "problem", "frage")):
        return False
    if not holds_numbering(table, column):
        return False
    numbers = [re.sub(r"\D", "", table.text(row, column)) for row in table.rows]
    return "#" in column or numbers == [str(n) for n in range(1, len(numbers) + 1)]


def _example_outputs(table: Table, question: str) -> str | None:
    """The replies that a training set wants, as in Alpaca and Dolly, unless a model wrote them."""
    if columns_called(table, ["model", "generator"]):
        return None
    names = ["output", "completion"]
    if key(question) == "instruction":
        names.append("response")
    for column in columns_called(table, names):
        if all(str(row.get(column, "")).strip() for row in table.rows.values()):
            log.warning(
                "%s: the right answers are read from %r. For none, pass --answer-column none.",
                table.path,
                column,
            )
            return column
    return None


def read_items(table: Table, columns: Columns, settings: Settings) -> dict[int, Item]:
    """The item of each row. `columns` are from `question_columns`."""
    items = _bare_items(table, columns, is_document=settings.kind == "document")
    if settings.kind == "document":
        return items
    # An option's text may look like a list.
    is_offered = bool(columns.options) and settings.kind in (None, *WITH_OPTIONS)
    written = written_answers(table, columns.answer, literal=is_offered)
    if settings.kind and settings.kind not in WITH_OPTIONS:
        return _as_open_questions(table, settings.kind, items, written)
    if columns.wrong and columns.answer:
        ordered = shuffled(table, written, columns.wrong, settings.seed)
        options = {row: (texts, ()) for row, (texts, _) in ordered.items()}
        keys = {row: frozenset(places) for row, (_, places) in ordered.items()}
        return _with_keys(table, settings, items, options, keys)
    if columns.options:
        return _as_choices(
            table,
            columns,
            settings,
            items,
            options_of(table, list(items), columns.options),
            written,
        )
    is_lettered = all(map(letters_in, written.values()))
    if (settings.kind or is_lettered) and (split := _split_questions(table, items, written)):
        items = {row: replace(items[row], question=stem) for row, (stem, _) in split.items()}
        options = {row: (texts, ()) for row, (_, texts) in split.items()}
        return _as_choices(table, columns, settings, items, options, written)
    if settings.kind or _may_have_options(table, columns, written):
        raise unclear_options(table)
    return _as_open_questions(table, None, items, written)


def _bare_items(table: Table, columns: Columns, *, is_document: bool) -> dict[int, Item]:
    assert columns.question is not None
    items: dict[int, Item] = {}
    ids, groups = item_ids(table, columns.id), groups_of(table, columns)
    # An instruction may need no input.
    is_optional = key(columns.question) == "input" and bool(columns.context)
    for row in table.rows:
        text = table.text(row, columns.question)
        whole = (
            text if is_document else question_text(table, row, [*columns.context, columns.question])
        )
        if not (whole if is_optional else text).strip():
            problem = f"column {columns.question!r} is empty. Fill it in or delete the row."
            raise table.error(row, problem)
        items[row] = Item(ids[row], whole, groups=groups[row], kind="document")
    return items


def item_ids(table: Table, column: str | None) -> dict[int, str]:
    """By row. With no column, they count from 1."""
    rows: dict[str, int] = {}
    for number, row in enumerate(table.rows, start=1):
        id_ = table.text(row, column).strip() if column else str(number)
        if not id_ or id_ in rows:
            problem = f"the id {id_!r} is used twice" if id_ else "the id is empty"
            raise table.error(row, f"{problem}. Give each row its own in column {column!r}.")
        rows[id_] = row
    return {row: id_ for id_, row in rows.items()}


def _split_questions(
    table: Table, items: Mapping[int, Item], written: Written
) -> dict[int, tuple[str, tuple[str, ...]]]:
    """Each question apart from the options typed inside it, if most have them."""
    split = {row: parts for row, item in items.items() if (parts := split_question(item.question))}
    if 2 * len(split) <= len(items):
        return {}
    usual = mode(len(options) for _, options in split.values())
    if whole := [row for row in items if row not in split]:
        log.warning(
            "%s: the options of row %s cannot be told apart. They stay inside the question, and "
            "are offered by their letters.",
            table.path,
            some(list(map(str, whole))),
        )
    for row in whole:
        count = max([usual, *(LETTERS.index(x) + 1 for x in letters_in(written[row]))])
        split[row] = items[row].question, tuple(f"Option {x}" for x in LETTERS[:count])
    return {row: split[row] for row in items}


def _as_choices(
    table: Table,
    columns: Columns,
    settings: Settings,
    items: Mapping[int, Item],
    options: Mapping[int, Options],
    written: Written,
) -> dict[int, Item]:
    keyed = {row: Keyed(*options[row], written[row]) for row in items}
    keys = right_options(table, keyed, settings.answer_format, from_1=columns.counts_from_1)
    return _with_keys(table, settings, items, options, keys)


def _with_keys(
    table: Table,
    settings: Settings,
    items: Mapping[int, Item],
    options: Mapping[int, Options],
    keys: Mapping[int, Key],
) -> dict[int, Item]:
    kind = kind_of_keys(table, keys, settings.kind)
    return {
        row: with_options(item, kind, options[row][0], keys.get(row)) for row, item in items.items()
    }


def _as_open_questions(
    table: Table, kind: Kind | None, items: Mapping[int, Item], written: Written
) -> dict[int, Item]:
    if any(written.values()) and not all(written.values()):
        raise table.error(min(row for row in written if not written[row]), "the answer is empty.")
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


def _may_have_options(table: Table, columns: Columns, written: Written) -> bool:
    """Scoring a key such as "B" as free text would give a number that means nothing."""
    others, keys = columns.unused(table), [answers for answers in written.values() if answers]
    if not keys:
        return len([name for name in others if key(name) not in NO_OPTIONS]) > 1
    if are_labels(keys):
        return True
    numbers = list(map(str, range(len(others) + 1)))
    return len(others) > 1 and (
        all(answers[0] in numbers for answers in keys)
        or all(
            answers and answers[0] in (table.rows[row].get(name) for name in others)
            for row, answers in written.items()
        )
    )
