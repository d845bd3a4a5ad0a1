"""A file of responses made anywhere, as trials with their readings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast, get_args

from measurand.backends.protocol import FINISH_REASONS, Generated
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item, Kind, Prompt, Reading, Status
from measurand.core.settings import FileKind, Settings
from measurand.files.sources import stem_of
from measurand.files.tables import Table, key
from measurand.prompts.labels import LETTERS
from measurand.readouts.first_token import FirstToken
from measurand.readouts.text import Text
from measurand.runs.runner import Trial, factors_of
from measurand.tasks.answer_keys import Keyed, targets
from measurand.tasks.columns import Columns, find_columns, groups_of, listed, row_options
from measurand.tasks.open_answers import (
    accepted_answers,
    suggested_kind,
    with_decimal_points,
    written_answers,
)

RESPONSE = ("response", "model response", "output", "model output", "completion", "generation")
OWN_COLUMNS = (*RESPONSE, "labels", "first token", "model", "kind", "finish reason")
KINDS = tuple(kind for kind in get_args(FileKind) if kind != "document")
FACTORS = factors_of()
UNNAMED = "unnamed"
LETTER = re.compile(r"\(?([A-Ja-j])[.)]?")


@dataclass
class Responses:
    """`records` maps the index of a trial to the row that it came from."""

    models: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    records: dict[int, Mapping[str, Any]] = field(default_factory=dict)

    def add(
        self, model: str, trial: Trial, reading: Reading, record: Mapping[str, Any] | None = None
    ) -> None:
        if record is not None:
            self.records[len(self.trials)] = record
        self.models.append(model)
        self.trials.append(trial)
        self.readings.append(reading)


def read_responses(
    table: Table, settings: Settings, response_column: str | None, *, task: str = ""
) -> Responses:
    response = table.column(response_column) if response_column else table.find(RESPONSE)
    if response is None:
        headings = ", ".join(repr(name[:40]) for name in table.columns)
        raise UsageError(
            f"{table.path} has no response column among {headings}. Name it with --response-column."
        )
    columns = find_columns(table, settings, taken=response)
    model, first_token, finish = (
        _texts(table, name) for name in ("model", "first token", "finish reason")
    )
    # "GPT-4" and "gpt-4" in one column are one model.
    spellings = {name.casefold(): name for name in reversed(model.values())}
    responses, task = Responses(), task or stem_of(table.path)
    samples: Counter[tuple[str, str]] = Counter()
    for row, prompt in _prompts(table, columns, settings, first_token).items():
        name = spellings[model[row].casefold()] or UNNAMED
        repeat = samples[name, prompt.item.id]
        samples[name, prompt.item.id] += 1
        record, text = table.originals.get(row, table.rows[row]), table.text(row, response)
        if table.originals and not text and _is_missing(record, response):
            reading = Reading(Status.FAILED, error="the file has no response for them")
        else:
            reason = FINISH_REASONS.get(finish[row].casefold(), "end")
            reading = Text().read(prompt, [Generated(text, reason)])
        responses.add(name, Trial(task, FACTORS, prompt, Text(repeat=repeat)), reading, record)
        if first_token[row] and prompt.labels:
            trial = Trial(task, FACTORS, prompt, FirstToken(repeat))
            responses.add(name, trial, _ranked_first(first_token[row], prompt.labels))
    return responses


def _texts(table: Table, name: str) -> dict[int, str]:
    column = table.find([name])
    return {row: table.text(row, column).strip() if column else "" for row in table.rows}


def _is_missing(record: Mapping[str, Any], column: str) -> bool:
    """A null response is a failure of whatever asked; an empty one is the model's own."""
    return "." not in column and all(v is None for k, v in record.items() if key(k) == key(column))


def _ranked_first(token: str, labels: Sequence[str]) -> Reading:
    bare = [label.strip("(). ").casefold() for label in labels]
    if (label := token.strip("(). ").casefold().removesuffix(".0")) in bare:
        return Reading(Status.ANSWERED, position=bare.index(label), top_token=token)
    return Reading(Status.UNREADABLE, top_token=token)


def _prompts(
    table: Table, columns: Columns, settings: Settings, first_token: Mapping[int, str]
) -> dict[int, Prompt]:
    written = {row: written_answers(table, row, columns.answer) for row in table.rows}
    options, stated_labels = {}, {}
    for row, cells in table.rows.items():
        has_options = any(cells.get(name) not in ("", "[]", [], None) for name in columns.options)
        texts, labels = row_options(table, row, columns.options) if has_options else ((), ())
        options[row], stated_labels[row] = texts, _labels(table, row, len(texts)) or labels
    choices = {row for row in table.rows if options[row] or stated_labels[row] or first_token[row]}
    kinds = _kinds(table, settings, choices, written)
    written |= with_decimal_points(table, {r: written[r] for r in kinds if kinds[r] == "number"})
    grouped = groups_of(table, columns)
    letters = _letters([*first_token.values(), *(a[0] for a in written.values() if a)])
    keyed = {
        row: Keyed(
            options[row] or ("",) * len(stated_labels[row] or letters),
            stated_labels[row],
            written[row][0] if written[row] else "",
        )
        for row, kind in kinds.items()
        if kind == "choice" or (kind == "text" and options[row])
    }
    right = targets(table, {r: k for r, k in keyed.items() if k.answer}, settings.answer_format)
    prompts, ids, mixed = {}, dict[tuple[object, ...], str](), len(set(kinds.values())) > 1
    for number, (row, kind) in enumerate(kinds.items(), start=1):
        question = table.text(row, columns.question).strip() if columns.question else ""
        groups = grouped[row] | ({"kind": kind} if mixed else {})
        # With no ids, rows are numbered as in `run` and `health`, whose corrections then apply.
        id_ = (
            (table.text(row, columns.id).strip() or f"row {number}") if columns.id else str(number)
        )
        # Rows are samples of one item only if they ask the same thing under the same id.
        id_ = ids.setdefault(
            (id_, question, options[row], written[row]), f"{id_} ({row})" if (id_,) in ids else id_
        )
        ids[id_,] = id_
        item, labels = Item(id_, question, groups=groups), ()
        if row in keyed:
            item = replace(item, kind="choice", options=keyed[row].options, target=right.get(row))
            # Under the kind "text", options are phrases to say, with no labels.
            labels = stated_labels[row] if any(stated_labels[row]) else ()
            labels = labels or (LETTERS[: len(item.options)] if kind == "choice" else ())
        else:
            answers = accepted_answers(table, row, written[row], kind)
            item = replace(item, kind=kind, answers=answers)
        prompts[row] = Prompt(question, item, labels, tuple(range(len(item.options))))
    return prompts


def _labels(table: Table, row: int, options: int) -> tuple[str, ...]:
    column = table.find(["labels"])
    cell = table.rows[row].get(column, "") if column else ""
    if isinstance(cell, str):
        labels = list(cell) if cell.isalpha() else re.findall(r"[^\W_]+", cell)
    else:
        labels = [str(label).strip() for label in listed(cell)[0]]
    if labels and (len(set(filter(None, labels))) < len(labels) or options not in (0, len(labels))):
        raise table.error(row, f"the labels {labels} must differ, and be one for each option.")
    return tuple(labels)


def _letters(keys: Sequence[str]) -> tuple[str, ...]:
    """With neither options nor labels: A to D, or on to the last letter that the file uses."""
    used = [match[1].upper() for text in keys if (match := LETTER.fullmatch(text))]
    return LETTERS[: LETTERS.index(max(["D", *used])) + 1]


def _kinds(
    table: Table, settings: Settings, choices: set[int], written: Mapping[int, tuple[str, ...]]
) -> dict[int, Kind]:
    named = {row: settings.kind or text.casefold() for row, text in _texts(table, "kind").items()}
    for row, name in named.items():
        if name and name not in KINDS:
            raise table.error(row, str(unknown("kind", name, KINDS)))
    rest = {row: written[row] for row, name in named.items() if not name and row not in choices}
    keys = [answers[0] for answers in rest.values() if answers]
    if rest and not keys:
        raise table.error(
            min(rest),
            "it has no options or answer to show what the response should be read as. "
            f"Say which with --kind: {', '.join(KINDS)}.",
        )
    usual = "choice" if all(map(LETTER.fullmatch, keys)) else suggested_kind(table, rest)
    return {
        row: cast(Kind, name or ("choice" if row in choices else usual))
        for row, name in named.items()
    }
