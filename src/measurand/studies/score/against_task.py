"""Saved responses, graded against a task's items."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.clusters import with_clusters_of_rows
from measurand.core.records import Finding, Item, Prompt
from measurand.core.settings import Settings
from measurand.files.sources import hash_of, is_rows, source_of, suffix_of
from measurand.files.tables import SUFFIXES, Table
from measurand.prompts.render import Variant
from measurand.readouts.text import Text
from measurand.runs.inline_thoughts import Written, split_replies
from measurand.runs.observations import tabulate
from measurand.runs.responses import FACTORS, Responses
from measurand.runs.runner import Trial
from measurand.runs.sample_columns import TOKENS, SampleColumns
from measurand.runs.saved_replies import SavedReply, decoded
from measurand.session.benchmark import keep_grader_check
from measurand.session.grader_check import check_plan
from measurand.session.grading import open_grading
from measurand.session.parameters import is_path
from measurand.session.planning import Plan, load_tasks, make_plan
from measurand.session.session import Session
from measurand.studies.score import joining, judgments
from measurand.studies.score.own_items import own_task
from measurand.studies.score.replay import Played, replayed
from measurand.studies.score.saved_rows import IDS, SavedRow, read_saved
from measurand.studies.score.tables import counts_of
from measurand.studies.score.writing import Line
from measurand.tasks.columns import NONE
from measurand.tasks.files import open_table
from measurand.tasks.task import Task

NO_RESPONSE = "the file has no response for them"


@dataclass
class _Sample:
    """One model's attempt at one item. `replies` and `rows` are by turn, from 1."""

    model: str
    prompt: Prompt
    repeat: int
    replies: dict[int, SavedReply] = field(default_factory=dict)
    rows: dict[int, SavedRow] = field(default_factory=dict)

    def played(self) -> tuple[list[SavedReply], str]:
        """The replies up to the first that is missing, and why it cannot be graded, if so."""
        turns, played = 1 + len(self.prompt.item.follow_ups), list[SavedReply]()
        if max(self.replies) > turns:
            return [], "the file has more replies for them than their items have turns"
        for number in range(1, turns + 1):
            reply, row = self.replies.get(number), self.rows.get(number)
            if reply is None or reply.is_missing:
                lack = NO_RESPONSE if turns == 1 else f"the file has no reply to turn {number}"
                return played, f"{lack} ({row.error})" if row and row.error else lack
            played.append(reply)
        return played, ""


def grade_against(
    session: Session, table: Table, given: object, named: SampleColumns
) -> tuple[pl.DataFrame, list[Line]]:
    """The observations, and each row's line of `--write`. With no task, the table is its own."""
    known: dict[int, str] = {}
    if given is None:
        given, known = own_task(table, named, session.settings)
    plan, has_ids = _plan(given, table, session.settings)
    (task,) = plan.tasks
    judged = judgments.judgment_column(table, task, session.settings)
    columns = replace(named, response=judged or named.response)
    rows = read_saved(table, columns, session.settings, must_join=not known)
    prompts, worded = _prompts(task)
    joined = joining.Join(None, known)
    if not known:
        joined = joining.join(rows, task.items, worded, ids_are_positions=not has_ids)
    if not joined.items:
        raise joining.nothing_joins(joined, rows, task.items, table.path, task.name)
    samples = _samples(rows, joined.items, prompts, table)
    session.note(*joining.findings(joined, rows, task.items, task.name))
    if judged:
        responses = _read_judgments(samples, task.name)
        session.note(judgments.finding(task, judged))
        observations = tabulate(responses.models, responses.trials, responses.readings)
    else:
        responses = _read(samples, task.name, session.settings)
        session.note(*responses.findings, *task.notes, *_option_order(plan, table))
        observations = _graded(session, plan, responses)
    if (cluster := session.settings.cluster) and not plan.settings.cluster:
        firsts = [next(iter(sample.rows.values())).number for sample in samples]
        observations = with_clusters_of_rows(observations, table, firsts, cluster)
    tokens = table.column(named.tokens) if named.tokens else table.find(TOKENS)
    counts = counts_of(table, tokens, is_named=bool(named.tokens))
    if counts:
        observations = _with_tokens(
            observations, samples, dict(zip(table.rows, counts, strict=True))
        )
    models = list(dict.fromkeys(responses.models))
    setup = {
        "model": ", ".join(models),
        "tasks": [task.name],
        "file": str(table.path),
        "chat": None,
    }
    session.record(
        tasks=plan.describe_tasks(),
        setup=setup | ({"tokens_column": tokens} if counts else {}),
        readers={"text": "text"},
        factors=list(FACTORS),
        response_column=named.response,
        responses_hash=hash_of(table.path),
        join=_counted(joined, rows, task.items),
    )
    return observations, _lines(table, samples, joined.left_out)


def _plan(given: object, responses: Table, settings: Settings) -> tuple[Plan, bool]:
    """Also whether the items have their own ids. A column's flag is for the table that has it."""
    items, changes = _items_table(given, settings), dict[str, Any](shots=0, readout=["text"])
    for name in ("id_column", "question_column"):
        column = getattr(settings, name)
        if column and not (items and items.find([column])):
            if column != NONE:
                responses.column(column)
            changes[name] = None
    cluster = settings.cluster
    if cluster and responses.find([cluster]) and not (items and items.find([cluster])):
        changes["cluster"] = None
    plan = make_plan([given], settings.model_copy(update=changes))
    ids = [item.id for item in plan.tasks[0].items]
    is_numbered = ids == [str(number) for number in range(1, len(ids) + 1)]
    own = plan.settings.id_column or (items and any(items.find([name]) for name in IDS))
    return plan, not (items and is_numbered and not own)


def _items_table(given: object, settings: Settings) -> Table | None:
    if not (is_rows(given) or is_path(given)):
        return None
    source = source_of(given)
    if isinstance(source, Path) and not (source.is_file() and suffix_of(source) in SUFFIXES):
        return None
    return open_table(source, settings)


def _prompts(task: Task) -> tuple[dict[str, Prompt], dict[str, list[str]]]:
    """By item: the prompt to keep, and the ways in which the task words its question.

    What the model was really shown is unknown, so the bare question is kept where it will do.
    """
    prompts, worded = {}, {}
    for subtask in task.subtasks:
        for item in subtask.items:
            chat, text = (
                Variant(chat=x).render(item, (), subtask.style, "asked") for x in (True, False)
            )
            worded[item.id] = [chat.messages[-1].content, text.messages[-1].content]
            is_bare = not item.needs_chat and (item.kind == "code" or not item.fields)
            prompts[item.id] = replace(chat, context=item.question) if is_bare else chat
    return prompts, worded


def _samples(
    rows: Sequence[SavedRow], items: Mapping[int, str], prompts: Mapping[str, Prompt], table: Table
) -> list[_Sample]:
    """A model's second row for the same item and turn begins its second sample."""
    samples: dict[tuple[str, str, int], _Sample] = {}
    seen, options = Counter[tuple[str, str, int]](), table.find(["options", "choices"])
    for row in rows:
        if (id_ := items.get(row.number)) is None:
            continue
        prompt = prompts[id_]
        if options and prompt.labels:
            prompt = _as_listed(prompt, decoded(table.rows[row.number].get(options)))
        replies, turns = _own_replies(row, prompt.item), 1 + len(prompt.item.follow_ups)
        first = 1
        # Beside an item's earlier turns, the number of its only turn may count those too.
        if len(replies) == 1 and (turns > 1 or not prompt.item.history):
            counts = [seen[row.model, id_, number] for number in range(1, turns + 1)]
            first = row.turn or (_turn_of(row, prompt.item, counts) if turns > 1 else 1)
        repeat = seen[row.model, id_, first]
        sample = samples.setdefault((row.model, id_, repeat), _Sample(row.model, prompt, repeat))
        for number, reply in enumerate(replies, start=first):
            seen[row.model, id_, number] += 1
            sample.replies[number], sample.rows[number] = reply, row
        # A row of several replies is a whole sample, even if it stops early.
        for number in range(len(replies) + 1, turns + 1) if len(replies) > 1 else ():
            seen[row.model, id_, number] += 1
    return list(samples.values())


def _turn_of(row: SavedRow, item: Item, counts: Sequence[int]) -> int:
    """Of a row with one reply and no number: the turn with its prompt, or else the next."""
    texts = [joining.plain(turn.question) for turn in (item, *item.follow_ups)]
    asked = joining.plain(row.asked[-1]) if len(row.asked) == 1 else None
    fitting = [index for index, text in enumerate(texts) if text == asked] or range(len(texts))
    return min(fitting, key=counts.__getitem__) + 1


def _own_replies(row: SavedRow, item: Item) -> Sequence[SavedReply]:
    """A saved conversation may begin with the item's earlier turns, which are not the model's."""
    earlier = sum(message.role == "user" for message in item.history)
    has_earlier = len(row.replies) > earlier and (
        len(row.replies) > 1 + len(item.follow_ups)
        or joining.plain(row.replies[0].user) == joining.plain(joining.user_turns(item)[0])
    )
    return row.replies[earlier:] if has_earlier else row.replies


def _as_listed(prompt: Prompt, listed: object) -> Prompt:
    """A row that lists the item's options in another order says which letter each had."""
    own = prompt.item.options
    if not isinstance(listed, list) or len(set(own)) < len(own):
        return prompt
    texts = [str(text) for text in listed]
    is_same = sorted(texts) == sorted(own)
    return replace(prompt, order=tuple(map(own.index, texts))) if is_same else prompt


def _option_order(plan: Plan, table: Table) -> Iterator[Finding]:
    task, settings = plan.tasks[0], plan.settings
    if table.find(["options", "choices"]) or not any(item.options for item in task.items):
        return
    (other,) = load_tasks(plan.given, settings.model_copy(update={"seed": settings.seed + 1}))
    if [item.options for item in other.items] != [item.options for item in task.items]:
        message = (
            "The task shuffles its options, so a letter in a response means the option that it "
            f"does with --seed {settings.seed}. If the model saw another order, list that in a "
            "column 'options'."
        )
        yield Finding("option-order-unknown", "warn", {"task": task.name}, message)


def _read(samples: Sequence[_Sample], task: str, settings: Settings) -> Responses:
    played = [sample.played() for sample in samples]
    written = [
        Written(sample.model, sample.prompt, reply.generated(), bool(reply.finish))
        for sample, (replies, _) in zip(samples, played, strict=True)
        for reply in replies
    ]
    split, findings = split_replies(written, settings.think_tags)
    answers, responses = iter(split), Responses(findings=findings)
    for sample, (replies, error) in zip(samples, played, strict=True):
        trial = Trial(task, FACTORS, sample.prompt, Text(repeat=sample.repeat))
        turns = [Played(next(answers), reply.steps) for reply in replies]
        responses.add(sample.model, trial, replayed(trial, turns, error))
    return responses


def _read_judgments(samples: Sequence[_Sample], task: str) -> Responses:
    responses = Responses()
    for sample in samples:
        trial = Trial(task, FACTORS, sample.prompt, Text(repeat=sample.repeat))
        responses.add(sample.model, trial, judgments.judged_reading(trial, sample.replies))
    return responses


def _graded(session: Session, plan: Plan, responses: Responses) -> pl.DataFrame:
    (task,) = plan.tasks
    kinds = set() if task.grader else task.kinds
    grading = open_grading(
        plan.settings, kinds, [task], None, session.allowance, may_import=session.may_import
    )
    session.grade_with(grading)
    keep_grader_check(session, check_plan(plan, grading.sandbox))
    models = set(responses.models)
    model = models.pop() if len(models) == 1 else ""
    readings = grading.grade(responses.trials, responses.readings, model)
    return tabulate(responses.models, responses.trials, readings)


def _with_tokens(
    observations: pl.DataFrame, samples: Sequence[_Sample], counts: Mapping[int, int | None]
) -> pl.DataFrame:
    totals, has_reasons = [], False
    for sample in samples:
        own = [counts[number] for number in {row.number for row in sample.rows.values()}]
        totals.append(None if None in own else sum(filter(None, own)))
        has_reasons |= any(reply.finish for reply in sample.replies.values())
    observations = observations.with_columns(response_tokens=pl.Series(totals, dtype=pl.Int64))
    # With no finish reasons, the counts must show which samples were cut off.
    no_reason = pl.lit(None, pl.String)
    return observations if has_reasons else observations.with_columns(finish_reason=no_reason)


def _counted(
    joined: joining.Join, rows: Sequence[SavedRow], items: Sequence[Item]
) -> dict[str, Any]:
    reasons = Counter(joined.left_out.values())
    return {
        "rows": len(rows),
        "by_id": len(joined.items) - joined.by_prompt,
        "by_prompt": joined.by_prompt,
        "id_column": joined.id_column,
        "unjoined": reasons[joining.NO_ITEM],
        "ambiguous": reasons[joining.AMBIGUOUS],
        "prompts_disagree": len(joined.disagreeing),
        "unanswered": {x: len(ids) for x, ids in joining.unanswered(joined, rows, items).items()},
    }


def _lines(table: Table, samples: Sequence[_Sample], left_out: Mapping[int, str]) -> list[Line]:
    lines = {
        row: Line(table.originals.get(row, cells), None, left_out=left_out.get(row, ""))
        for row, cells in table.rows.items()
    }
    for index, sample in enumerate(samples):
        is_split = len({row.number for row in sample.rows.values()}) > 1
        for turn, row in sample.rows.items():
            lines[row.number] = Line(lines[row.number].record, index, turn if is_split else None)
    return list(lines.values())
