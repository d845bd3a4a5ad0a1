"""Try each task's grader on its keys and on non-answers. No model or judge is asked."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

import polars as pl

from measurand.analysis.pass_rates import NOT_MADE
from measurand.answers.sandbox import Sandbox
from measurand.backends.protocol import Generated
from measurand.checks.base import Response
from measurand.checks.registry import needs_outside_help, prepare, turns_of
from measurand.core.phrases import counted, shortened, some
from measurand.core.records import KEYED, Finding, Item, Prompt, Reading, Status
from measurand.prompts.labels import alphabet_for, labels_for
from measurand.readouts.text import Text
from measurand.runs.checking import Checking
from measurand.runs.grading import ALREADY_GRADED, grade
from measurand.runs.non_answers import KEY, NON_ANSWERS, MadeUp, made_up_replies
from measurand.runs.observations import tabulate
from measurand.runs.responses import Responses
from measurand.runs.runner import Trial, reading_of
from measurand.runs.turns import is_keyed
from measurand.session.isolation import NotIsolated, call_isolated
from measurand.session.planning import Plan
from measurand.stats.intervals import bounded_mean
from measurand.tasks.task import Grader

T = TypeVar("T")
CODES = ("key-fails", "non-answer-passes", "grader-raises", "grader-not-checked")
# Tasks share the items, down to the least for each.
MOST_ITEMS, LEAST_ITEMS = 200, 20
# Fewer where grading is slow, or may be.
MOST_BY_KIND, MOST_FOR_OWN_GRADER = {"math": 30, "code": 4}, 100
PASS_MARK = 0.5
# A question may hold its own answer by coincidence, so a few passes are no flaw of the grader.
TOLERANCE = 0.02
NO_RESPONSE = (
    "The items' checks are of a written response, and no readout gives one, so only their keys "
    "count. Add --readout text."
)


@dataclass
class GraderCheck:
    """`scores` are for the result's details: what each made-up reply scores on each task."""

    scores: list[dict[str, Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def add(
        self,
        task: str,
        prompts: Sequence[Prompt],
        seed: int,
        grader: Grader | None = None,
        sandbox: Sandbox | None = None,
    ) -> None:
        replies = list(made_up_replies(prompts, seed, any_format=grader is not None))
        if not replies:
            return
        graders = {task: grader} if grader else {}

        def read_all() -> list[Reading]:
            return [_best_reading(task, reply, graders, sandbox) for reply in replies]

        try:
            # A user's grader may count its calls, keep a log or ask a model.
            readings = call_isolated(read_all) if grader else read_all()
        except NotIsolated as reason:
            message = (
                f"The task's grader was not tried on keys and non-answers, because it {reason}. "
                "Check yourself that it passes a key, and fails an empty reply."
            )
            self.findings.append(
                Finding("grader-not-checked", "undetermined", {"task": task}, message)
            )
            return
        table = _tabulated(task, replies, readings)
        for (name,), rows in table.drop_nulls("score").group_by("reply", maintain_order=True):
            interval = bounded_mean(rows["score"].to_numpy())
            self.scores.append({"task": task, "reply": name, **asdict(interval)})
        self.findings += _findings(table, {"task": task})


def check_plan(plan: Plan, sandbox: Sandbox | None) -> GraderCheck:
    """Code is tried only with a `sandbox`, and a task with a judge is not tried."""
    check, seed = GraderCheck(), plan.settings.seed
    for task in plan.tasks:
        readouts = [x for x in plan.readouts[task.name] if x.role == "response"]
        if task.judge or not readouts:
            if not readouts and any(item.checks for item in task.items):
                check.findings.append(Finding(NOT_MADE, "warn", {"task": task.name}, NO_RESPONSE))
            continue
        if not task.grader:
            checked = [item for item in task.items if _is_graded_by_checks_alone(item)]
            size = _size(checked, len(plan.tasks))
            check.findings += _lax_checks(task.name, _sample(checked, size, seed))
        items = task.items
        if task.grader:
            size = min(MOST_FOR_OWN_GRADER, _size(items, len(plan.tasks)))
        elif any(type(readout) is Text for readout in readouts):
            items = [x for x in items if _has_key(x) or (x.kind == "code" and sandbox)]
            size = _size(items, len(plan.tasks))
        else:
            continue
        prompts = list(map(_bare_prompt, _sample(items, size, seed)))
        check.add(task.name, prompts, seed, task.grader, sandbox)
    return check


def _is_graded_by_checks_alone(item: Item) -> bool:
    """By those that can be tried now, with no judge and no import."""
    turns = list(turns_of(item))
    checks = [check for turn in turns for check in turn.checks]
    is_at_hand = all(callable(x.value) or not needs_outside_help(x) for x in checks)
    return bool(checks) and is_at_hand and not any(map(is_keyed, turns))


def _lax_checks(task: str, items: Sequence[Item]) -> Iterator[Finding]:
    with_functions = [
        item for item in items if any(callable(x.value) for t in turns_of(item) for x in t.checks)
    ]
    passes = _passed_by_non_answers([item for item in items if item not in with_functions])
    if with_functions:
        try:
            passes += call_isolated(partial(_passed_by_non_answers, with_functions))
        except NotIsolated as reason:
            message = (
                f"The checks of {counted(len(with_functions), 'item')} were not tried on "
                f"non-answers, because a function of theirs {reason}."
            )
            yield Finding("grader-not-checked", "undetermined", {"task": task}, message)
    flaws = [
        f"{NON_ANSWERS[name]} passes every check of {len(ids):,} of the "
        f"{counted(len(items), 'item')} tried ({some(ids, 3)})"
        for name in ("empty", "echo")
        if (ids := [repr(item) for reply, item in passes if reply == name])
    ]
    if flaws:
        message = (
            f"Some checks ask for no answer: {'; '.join(flaws)}. A model can pass those items "
            "without knowing anything. If they are yours, add a check that only an answer can pass."
        )
        yield Finding("non-answer-passes", "warn", {"task": task}, message)


def _passed_by_non_answers(items: Sequence[Item]) -> list[tuple[str, str]]:
    """The name of each reply, and the id of each item, that pass when it is given in every turn."""
    checking = Checking()

    def passes(turn: Item, text: str) -> bool:
        reading, response = Reading(Status.ANSWERED, response=text), Response(text, turn)
        outcomes = (checking.outcome(prepare(x, turn), response, reading) for x in turn.checks)
        return all(outcome and outcome.passed for outcome in outcomes)

    return [
        (name, item.id)
        for item in items
        for name in ("empty", "echo")
        if all(passes(turn, turn.question if name == "echo" else "") for turn in turns_of(item))
    ]


def check_responses(responses: Responses, seed: int) -> GraderCheck:
    """Of the items whose saved responses our rules will grade."""
    tasks: dict[str, dict[str, Prompt]] = {}
    for trial, reading in zip(responses.trials, responses.readings, strict=True):
        is_read = type(trial.readout) is Text and reading.rule not in ALREADY_GRADED
        if is_read and _has_key(trial.prompt.item):
            tasks.setdefault(trial.task, {}).setdefault(trial.prompt.item.id, trial.prompt)
    check = GraderCheck()
    for task, by_item in tasks.items():
        prompts = list(by_item.values())
        size = _size([prompt.item for prompt in prompts], len(tasks))
        drawn = _sample(prompts, size, seed)
        check.add(task, [replace(prompt, prefill="") for prompt in drawn], seed)
    return check


def _bare_prompt(item: Item) -> Prompt:
    count = len(item.options)
    labels = labels_for(alphabet_for("letters", count), count)
    return Prompt(item.question, item, labels, tuple(range(count)))


def _has_key(item: Item) -> bool:
    return item.kind in KEYED and item.right_answer is not None


def _size(items: Sequence[Item], tasks: int) -> int:
    limits = {MOST_BY_KIND.get(item.kind, MOST_ITEMS) for item in items}
    return min(len(items), max(LEAST_ITEMS, MOST_ITEMS // tasks), *limits)


def _sample(population: Sequence[T], size: int, seed: int) -> list[T]:
    return [population[i] for i in sorted(random.Random(seed).sample(range(len(population)), size))]


def _best_reading(
    task: str, reply: MadeUp, graders: Mapping[str, Grader], sandbox: Sandbox | None
) -> Reading:
    """That of the spelling which scores most. It has failed if the grader raises on them all."""
    trial, readings = Trial(task, {}, reply.prompt, Text()), list[Reading]()
    for text in reply.spellings:
        try:
            reading = reading_of(trial, [Generated(text, "end")])
            readings += grade([trial], [reading], graders=graders, sandbox=sandbox)
        except Exception as error:
            if graders and isinstance(error, OSError):
                raise NotIsolated("uses a file or a connection") from error
            readings.append(Reading(Status.FAILED, response=text, error=repr(error)))
        if readings[-1].scores.get("score") == 1:
            break
    return max(readings, key=lambda x: (x.status != Status.FAILED, x.scores.get("score", 0)))


def _tabulated(task: str, replies: Sequence[MadeUp], readings: Sequence[Reading]) -> pl.DataFrame:
    trials = [
        Trial(task, {"reply": reply.name, "may_pass": reply.may_pass}, reply.prompt, Text())
        for reply in replies
    ]
    return tabulate(repeat(""), trials, readings)


def _findings(table: pl.DataFrame, by: Mapping[str, str]) -> Iterator[Finding]:
    scored, passes = table.drop_nulls("score"), pl.col("score") >= PASS_MARK
    keys = scored.filter(reply=KEY)
    if (failing := keys.filter(~passes)).height:
        message = (
            f"The grader fails {failing.height:,} of {counted(keys.height, 'key')} when the key "
            f"itself is the reply, as on {_examples(failing)}. Right answers may score 0 there: "
            "check those keys, and the form that the grader expects."
        )
        yield Finding("key-fails", "warn", by, message)
    flaws: list[str] = []
    for name, words in NON_ANSWERS.items():
        rows = scored.filter(reply=name)
        wrong = rows.filter(~pl.col("may_pass"))
        if (bounded_mean(wrong.select(passes).to_series().to_numpy()).low or 0) > TOLERANCE:
            share = rows.select(pl.mean("score")).item()
            flaws.append(
                f"{words} scores {share:.0%} on {counted(rows.height, 'item')}, as on "
                f"{_examples(wrong.filter(passes), 1 if flaws else 2)}"
            )
    if flaws:
        message = (
            f"The grader passes replies that give no answer: {'; '.join(flaws)}. A model can earn "
            "that much without knowing anything, so read the responses that pass."
        )
        yield Finding("non-answer-passes", "warn", by, message)
    if (raising := table.filter(status=Status.FAILED)).height:
        message = (
            f"The grader raised an error on {raising.height:,} of {table.height:,} made-up "
            f"replies, as on {_examples(raising, 1)}: {shortened(raising['error'][0], 160)}. Such "
            "a reply from the model would stop the run. Return None for one that cannot be read."
        )
        yield Finding("grader-raises", "warn", by, message)


def _examples(rows: pl.DataFrame, most: int = 3) -> str:
    first = rows.select("item", "response").head(most).iter_rows()
    return some([f"item {item!r} ({shortened(reply or '', 40)!r})" for item, reply in first])
