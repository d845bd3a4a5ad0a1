"""A file of responses made anywhere, as trials with their readings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast, get_args

from measurand.backends.protocol import DECLINED, FINISH_REASONS, Finish, Generated
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Finding, Item, Kind, Prompt, Reading, Status
from measurand.core.settings import FileKind, Settings
from measurand.files.tables import Table, key
from measurand.prompts.labels import LETTERS
from measurand.readouts.first_token import FirstToken
from measurand.readouts.text import Text
from measurand.runs.grading import EXACT, FILE_GRADE
from measurand.runs.inline_thoughts import Written, split_replies
from measurand.runs.runner import Trial, factors_of, reading_of
from measurand.runs.sample_columns import EXPECTED, FINISH, THOUGHT, SampleColumns, grade_at
from measurand.tasks.answer_keys import Keyed, targets
from measurand.tasks.columns import (
    GROUP,
    ID,
    QUESTION,
    Columns,
    find_columns,
    groups_of,
    listed,
    row_options,
)
from measurand.tasks.open_answers import (
    accepted_answers,
    suggested_kind,
    with_decimal_points,
    written_answers,
)

OWN_COLUMNS = (*EXPECTED, "labels", "first token", "model", "kind")
KINDS = tuple(kind for kind in get_args(FileKind) if kind != "document")
FACTORS = factors_of()
UNNAMED = "unnamed"
LETTER = re.compile(r"\(?([A-Ja-j])[.)]?")


@dataclass
class Responses:
    """`records` maps the index of a trial to the row that it came from.

    `rows` has that row's number for each trial, and `findings` are about the thoughts.
    """

    models: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    records: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def add(
        self, model: str, trial: Trial, reading: Reading, record: Mapping[str, Any] | None = None
    ) -> None:
        if record is not None:
            self.records[len(self.trials)] = record
        self.models.append(model)
        self.trials.append(trial)
        self.readings.append(reading)


def read_responses(
    table: Table,
    settings: Settings,
    own: SampleColumns,
    tasks: Mapping[str, Sequence[int]],
    *,
    copies: Mapping[int, int] | None = None,
    exact: bool = False,
) -> Responses:
    """`tasks` has the rows to read, and `copies` the number of samples that each stands for."""
    table = replace(table, rows={row: table.rows[row] for rows in tasks.values() for row in rows})
    model, first_token = _texts(table, "model"), _texts(table, "first token")
    prompts: dict[int, Prompt] = {}
    columns = None if own.grade else find_columns(table, settings, taken=own.response)
    for rows in tasks.values():
        part = replace(table, rows={row: table.rows[row] for row in rows})
        if columns is None or exact:
            prompts |= _unread_prompts(part, settings, columns)
        else:
            prompts |= _prompts(part, columns, settings, {row: first_token[row] for row in rows})
    # "GPT-4" and "gpt-4" in one column are one model.
    spellings = {_folded(name): name for name in reversed(model.values())}
    finish, thought = _texts(table, *FINISH), table.find(THOUGHT)
    written = {}
    for row, prompt in prompts.items():
        reason = FINISH_REASONS.get(finish[row].casefold())
        reply = _reply(table, row, own.response, thought, reason or "end")
        name = spellings[_folded(model[row])] or UNNAMED
        written[row] = Written(name, prompt, reply, bool(reason), copies[row] if copies else 1)
    replies, findings = split_replies(list(written.values()), settings.think_tags)
    responses, task_of = Responses(findings=findings), {r: t for t in tasks for r in tasks[t]}
    samples: Counter[tuple[str, str, str]] = Counter()
    for (row, entry), reply in zip(written.items(), replies, strict=True):
        name, prompt, task = entry.model, entry.prompt, task_of[row]
        repeat = samples[name, task, prompt.item.id]
        samples[name, task, prompt.item.id] += 1
        trial = Trial(task, FACTORS, prompt, Text(repeat=repeat))
        record = table.originals.get(row, table.rows[row])
        if own.grade:
            reading = _as_graded(reply, grade_at(table, row, own.grade), own)
        elif table.originals and _has_no_reply(entry.reply, record, own):
            reading = Reading(Status.FAILED, error="the file has no response for them")
        else:
            reading = _exactly(trial, reply) if exact else reading_of(trial, [reply])
        responses.add(name, trial, reading, record)
        responses.rows.append(row)
        if first_token[row] and prompt.labels:
            trial = Trial(task, FACTORS, prompt, FirstToken(repeat))
            responses.add(name, trial, _ranked_first(first_token[row], prompt.labels))
            responses.rows.append(row)
    return responses


def _reply(
    table: Table, row: int, response: str | None, thought: str | None, finish: Finish
) -> Generated:
    text = table.text(row, response) if response else ""
    cell = table.rows[row].get(thought) if thought and thought != response else None
    reasoning = cell if isinstance(cell, str) and cell.strip() else None
    is_unfinished = bool(response and reasoning) and not text.strip() and finish not in DECLINED
    return Generated(text, finish, reasoning=reasoning, unfinished_thought=is_unfinished)


def _as_graded(reply: Generated, grade: float | None, own: SampleColumns) -> Reading:
    if grade is None:
        return Reading(Status.FAILED, error="the file has no grade for them")
    is_cut_off = not grade and (reply.finish_reason == "length" or reply.unfinished_thought)
    return Reading(
        Status.CUT_OFF if is_cut_off else Status.ANSWERED,
        parsed=(reply.text.strip() or None) if own.is_extracted else None,
        scores={"score": grade},
        response=reply.text if own.response else None,
        reasoning=reply.reasoning,
        finish_reason=reply.finish_reason,
        rule=FILE_GRADE,
    )


def _exactly(trial: Trial, reply: Generated) -> Reading:
    """The whole response is the answer, and right only if it is the key's very text."""
    text, answers = reply.text.strip(), trial.prompt.item.answers
    if text and reply.finish_reason not in DECLINED:
        reading = Reading(Status.ANSWERED, parsed=text, response=reply.text)
        reading = replace(reading, reasoning=reply.reasoning, finish_reason=reply.finish_reason)
    else:
        reading = reading_of(trial, [reply])
    scores = {"score": float(reading.parsed in answers)} if answers else {}
    return replace(reading, rule=EXACT, scores=scores)


def _unread_prompts(table: Table, settings: Settings, keyed: Columns | None) -> dict[int, Prompt]:
    """For rows that our rules do not read, and so need no kind or options."""

    def column(chosen: str | None, usual: Sequence[str]) -> str | None:
        return table.column(chosen) if chosen else table.find(usual)

    if keyed and not keyed.answer:
        raise UsageError(f"{table.path} has no right answers for --exact. Use --answer-column.")
    columns = keyed or Columns(
        column(settings.question_column, QUESTION),
        [],
        None,
        column(settings.id_column, ID),
        column(settings.by, GROUP),
    )
    groups, ids, prompts = groups_of(table, columns), _Ids(table, columns), {}
    for number, (row, cells) in enumerate(table.rows.items(), start=1):
        question = str(cells.get(columns.question or "", "")).strip()
        answers = written_answers(table, row, columns.answer)
        item = Item(ids.of(row, number, question, answers), question, groups=groups[row])
        prompts[row] = Prompt(question, replace(item, answers=answers), (), ())
    return prompts


@dataclass
class _Ids:
    """Rows are samples of one item only if they ask the same thing under the same id."""

    table: Table
    columns: Columns
    known: dict[tuple[object, ...], str] = field(default_factory=dict)

    def of(self, row: int, number: int, *asked: object) -> str:
        # With no ids, rows are numbered as in `run` and `health`, whose corrections then apply.
        id_ = str(number)
        if self.columns.id:
            id_ = self.table.text(row, self.columns.id).strip() or f"row {number}"
        unused = f"{id_} ({row})" if (id_,) in self.known else id_
        id_ = self.known.setdefault((id_, *asked), unused)
        self.known[id_,] = id_
        return id_


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _texts(table: Table, *names: str) -> dict[int, str]:
    column = table.find(names)
    return {row: table.text(row, column).strip() if column else "" for row in table.rows}


def _has_no_reply(reply: Generated, record: Mapping[str, Any], own: SampleColumns) -> bool:
    """A null response is a failure of whatever asked; an empty one is the model's own.

    So is a null beside a thought or a finish reason, and where no answer could be extracted.
    """
    if reply.text or reply.reasoning or reply.finish_reason != "end" or own.is_extracted:
        return False
    column = own.response or ""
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
    prompts, ids, mixed = {}, _Ids(table, columns), len(set(kinds.values())) > 1
    for number, (row, kind) in enumerate(kinds.items(), start=1):
        question = table.text(row, columns.question).strip() if columns.question else ""
        groups = grouped[row] | ({"kind": kind} if mixed else {})
        id_ = ids.of(row, number, question, options[row], written[row])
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
