"""A file of responses made anywhere, as trials with their readings."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from measurand.backends.protocol import DECLINED, FINISH_REASONS, Finish, Generated
from measurand.core.records import Finding, Prompt, Reading, Status
from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.readouts.first_token import FirstToken
from measurand.readouts.text import Text
from measurand.runs.grading import EXACT, FILE_GRADE
from measurand.runs.inline_thoughts import Written, split_replies
from measurand.runs.runner import Trial, factors_of, reading_of
from measurand.runs.sample_columns import FINISH, THOUGHT, SampleColumns, grade_at
from measurand.runs.sample_prompts import (
    OF_RESPONSES,
    read_prompts,
    response_columns,
    texts_in,
    unread_prompts,
)

OWN_COLUMNS = OF_RESPONSES
FACTORS = factors_of()
UNNAMED = "unnamed"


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
    model, first_token = model_names(table), texts_in(table, "first token")
    prompts: dict[int, Prompt] = {}
    columns = None if own.grade else response_columns(table, settings, own)
    for rows in tasks.values():
        part = replace(table, rows={row: table.rows[row] for row in rows})
        if columns is None or exact:
            prompts |= unread_prompts(part, columns, settings, own)
        else:
            prompts |= read_prompts(part, columns, settings, own)
    finish, thought = texts_in(table, *FINISH), table.find(THOUGHT)
    written = {}
    for row, prompt in prompts.items():
        reason = FINISH_REASONS.get(finish[row].casefold())
        reply = _reply(table, row, own.response, thought, reason or "end")
        samples_alike = copies[row] if copies else 1
        written[row] = Written(model[row], prompt, reply, bool(reason), samples_alike)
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


def model_names(table: Table, columns: Sequence[str] = ("model",)) -> dict[int, str]:
    """By row. "GPT-4" and "gpt-4" in one column are one model."""
    names = texts_in(table, *columns)
    spellings = {_folded(name): name for name in reversed(names.values())}
    return {row: spellings[_folded(name)] or UNNAMED for row, name in names.items()}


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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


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
