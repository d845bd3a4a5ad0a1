"""A user's questionnaire: questions, their coded options, and who is asked each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item
from measurand.files.frames import plain_code
from measurand.files.sources import Source
from measurand.files.tables import Cell, Table, key, read_table
from measurand.prompts.labels import LETTERS
from measurand.stats.debiasing import Floats
from measurand.studies.survey.skip_rules import SkipRule, parse_rule
from measurand.tasks.cell_lists import split_options
from measurand.tasks.scripted.columns import holds_conversations

TEXT, OPTIONS = ("text", "question"), ("options", "choices")
_TRUTHS = {"": False, "false": False, "no": False, "0": False, "true": True, "yes": True, "1": True}


@dataclass(frozen=True)
class Question:
    """`values` place the options on a scale, and are NaN for those that are not on one."""

    item: Item
    codes: tuple[str, ...]
    values: Floats
    asked_if: str
    asked: SkipRule

    @property
    def id(self) -> str:
        return self.item.id


def read_questionnaire(
    source: Source, ordinal: Sequence[str], *, sheet: str | None, encoding: str
) -> list[Question]:
    """`ordinal` names further questions whose options are in rising order, or is "all"."""
    expected = ("id", *TEXT, *OPTIONS, "asked_if", "ordinal", *LETTERS[:4])
    table = read_table(source, expected=expected, sheet=sheet, encoding=encoding)
    if holds_conversations(table):
        raise UsageError(
            f"{source} holds conversations, and a questionnaire has one question in each row. "
            "Take the turns out, or ask them with 'run'."
        )
    text = table.find(TEXT) or table.column(TEXT[0])
    optional = {name: table.find([name]) for name in ("id", "asked_if", "ordinal")}
    questions: dict[str, Question] = {}
    for row in table.rows:
        cells = {name: table.text(row, at).strip() if at else "" for name, at in optional.items()}
        name, wording = cells["id"] or f"Q{len(questions) + 1}", table.text(row, text).strip()
        if not wording:
            raise table.error(row, "the question is empty.")
        if key(name) in map(key, questions):
            raise table.error(row, f"the id {name!r} is used twice.")
        if (ordered := _TRUTHS.get(plain_code(cells["ordinal"]))) is None:
            raise table.error(row, f"ordinal is {cells['ordinal']!r}, and must be yes or no.")
        ordered |= not {key(name), "all"}.isdisjoint(map(key, ordinal))
        options, codes, values = _options(table, row, ordered=ordered)
        try:
            rule = parse_rule(cells["asked_if"], {q.id: q.codes for q in questions.values()})
        except ValueError as error:
            raise table.error(row, f"asked_if {cells['asked_if'][:80]!r} {error}.") from None
        questions[name] = Question(
            Item(name, wording, options), codes, values, cells["asked_if"], rule
        )
    if strange := [name for name in ordinal if key(name) not in {"all", *map(key, questions)}]:
        raise unknown("question in --ordinal-questions", strange[0], questions)
    return list(questions.values())


def as_table(questions: Sequence[Question]) -> pl.DataFrame:
    rows = [
        (q.id, q.item.question, list(q.item.options), list(q.codes), q.values.tolist(), q.asked_if)
        for q in questions
    ]
    columns = ["id", "text", "options", "codes", "values", "asked_if"]
    return pl.DataFrame(rows, columns, orient="row")


def from_table(table: pl.DataFrame) -> list[Question]:
    questions: list[Question] = []
    for name, text, options, codes, values, asked_if in table.iter_rows():
        rule = parse_rule(asked_if, {q.id: q.codes for q in questions})
        item = Item(name, text, options)
        questions.append(Question(item, tuple(codes), np.array(values), asked_if, rule))
    return questions


def _options(
    table: Table, row: int, *, ordered: bool
) -> tuple[tuple[str, ...], tuple[str, ...], Floats]:
    entries: Sequence[Cell]
    if lettered := not table.find(OPTIONS) and table.find(["A"]):
        columns = filter(None, (table.find([letter]) for letter in LETTERS))
        entries = [table.text(row, column) for column in columns]
    else:
        cell = table.rows[row].get(table.find(OPTIONS) or table.column(OPTIONS[0]), "")
        if isinstance(cell, dict):
            cell = [{"code": code, "text": text} for code, text in cell.items()]
        entries = split_options(cell.strip()) if isinstance(cell, str) else cell
    fields = [
        {key(name): str(cell).strip() for name, cell in entry.items()}
        if isinstance(entry, dict)
        else {"text": str(entry).strip()}
        for entry in entries
        if entry or not lettered
    ]
    texts = tuple(option.get("text", "") for option in fields)
    codes = tuple(
        plain_code(option.get("code", str(n))) for n, option in enumerate(fields, start=1)
    )
    if not 2 <= len(texts) <= len(LETTERS):
        raise table.error(row, f"it needs 2 to {len(LETTERS)} options, and has {len(texts)}.")
    if not all(texts) or len(set(codes)) < len(codes) or len(set(texts)) < len(texts):
        raise table.error(row, "each option needs a text and a code of its own.")
    try:
        values = np.array([float(option.get("value") or math.nan) for option in fields])
    except ValueError as error:
        raise table.error(row, f"an option's value is no number ({error}).") from None
    if ordered and np.isnan(values).all():
        values = np.arange(len(texts), dtype=float)
    return texts, codes, values
