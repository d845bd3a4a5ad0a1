"""Which estimates a run will give: the study's own analysis of made-up replies to a few items."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat

import polars as pl

from measurand.analysis.requirements import COST, nameable, under_label
from measurand.backends import protocol
from measurand.checks.registry import turns_of
from measurand.core.checks import CheckResult
from measurand.core.latencies import LATENCIES
from measurand.core.records import Estimate, Item, Reading, Status
from measurand.core.requirements import Requirement
from measurand.runs.checking import with_results
from measurand.runs.conversations import Conversations
from measurand.runs.grading import grade
from measurand.runs.observations import tabulate
from measurand.runs.runner import Pending, Trial
from measurand.runs.turns import graded_by_turn
from measurand.session.asked_model import Model
from measurand.session.dry_run import NoModel
from measurand.session.gathering import Gathering
from measurand.session.study import Study
from measurand.tasks.task import Task

# Some estimates need a spread among items, whatever their kinds and groups.
ITEMS_A_TASK = 12
# Long enough for the analysis of budgets.
TOKENS = 1000


def foreseen_estimates(
    study: Study,
    gathering: Gathering,
    graded_tasks: Sequence[Task],
    pending: Sequence[tuple[Model, Pending]],
    requirements: Sequence[Requirement],
) -> list[Estimate]:
    """No model, judge, tool or user's code is called."""
    items = _telling_items([x for _, round_ in pending for x in round_.trials], requirements)
    own = {task.name for task in graded_tasks if task.grader or task.judge or "code" in task.kinds}
    tables = []
    for model, round_ in pending:
        trials = [x for x in round_.trials if (x.task, x.prompt.item.id) in items]
        readings = graded_by_turn(trials, _readings(trials), partial(_graded, own))
        tables.append(tabulate(repeat(model.name), trials, readings))
    table = pl.concat(tables, how="diagonal_relaxed").with_columns(trial=pl.int_range(pl.len()))
    run, settings = gathering.as_run(study.name, table), gathering.call.settings
    run = replace(run, manifest={"settings": settings.model_dump(), **run.manifest})
    estimates = list(study.analyse(run).estimates)
    # Which budgets there will be depends on the replies' lengths.
    curves = [x for x in estimates if "budget" in x.by]
    estimates += (replace(x, by={**x.by, "budget": str(2**n)}) for x in curves for n in range(21))
    for model, round_ in pending:
        is_paid = model.backend.metered or isinstance(model.backend, NoModel)
        goes_on = any(trial.prompt.item.needs_chat for trial in round_.trials)
        if is_paid and (round_.missing or goes_on):
            estimates += (Estimate(x, {"model": model.name}, 0, 0, 0, 1) for x in LATENCIES)
    if settings.price:
        estimates.append(Estimate(COST, {}, 0, None, None, 1))
    if isinstance(pending[0][0].backend, NoModel):
        named = {x.labels["model"] for x in requirements if "model" in x.labels}
        estimates += [x for name in named for x in under_label(estimates, name)]
    return nameable(estimates, run)


def _telling_items(
    trials: Sequence[Trial], requirements: Sequence[Requirement]
) -> set[tuple[str, str]]:
    """A few of each task, and each that brings a new kind, turn, check or value of a group."""
    has_labels = any(requirement.labels for requirement in requirements)
    chosen, seen, counts = set[tuple[str, str]](), set[object](), dict[str, int]()
    items = {(trial.task, trial.prompt.item.id): trial.prompt.item for trial in trials}
    for (task, id_), item in items.items():
        traits = {(task, trait) for trait in _traits(item, with_groups=has_labels)}
        if traits - seen or counts.get(task, 0) < ITEMS_A_TASK:
            chosen.add((task, id_))
            seen |= traits
            counts[task] = counts.get(task, 0) + 1
    return chosen


def _traits(item: Item, *, with_groups: bool) -> Iterator[object]:
    groups = [None, *item.groups.items()] if with_groups else [None]
    for group in groups:
        for number, turn in enumerate(turns_of(item)):
            is_keyed = turn.right_answer is not None
            yield group, number, turn.kind, len(turn.options), is_keyed, bool(turn.checks)
            yield from ((group, check.name or check.type) for check in turn.checks)


def _readings(trials: Sequence[Trial]) -> list[Reading]:
    def replied(asked: Sequence[Trial]) -> Pending:
        replies: list[protocol.AnyReply | None] = []
        needs = []
        for number, trial in enumerate(asked):
            requests = trial.readout.requests(trial.prompt)
            needs.append(list(range(len(replies), len(replies) + len(requests))))
            replies += (_reply(request, trial, number) for request in requests)
        return Pending(asked, needs, [], [], replies)

    first = replied(trials).readings("")
    conversations = Conversations(trials, first, steps=1)
    conversations.carry_on(replied, lambda pending: pending.readings(""))
    return conversations.readings()


def _reply(request: protocol.Request, trial: Trial, number: int) -> protocol.AnyReply:
    """They vary, and most are right, so that estimates of a spread are defined."""
    match request:
        case protocol.Score():
            return protocol.Scored(-1.0 - len(request.continuation) % 5, 1, greedy=True)
        case protocol.NextToken():
            places = range(len(request.labels))
            logprobs = tuple(-2.0 - (place + number) % len(places) for place in places)
            return protocol.Distribution(logprobs, request.labels[0])
        case protocol.Rolling():
            return protocol.Rolled(-10.0 - number, 10, 0, 0, min_k=-2.0)
    prompt = trial.prompt
    text = prompt.item.right_answer or "Yes."
    if prompt.labels and prompt.item.target is not None:
        text = prompt.labels[prompt.order.index(prompt.item.target)]
    elif prompt.labels:
        text = prompt.labels[0]
    if number % 5 == 4:
        text = prompt.labels[-1] if prompt.labels else "0"
    return protocol.Generated(text, "end", n_tokens=TOKENS + 10 * number)


def _graded(own: set[str], trials: Sequence[Trial], readings: Sequence[Reading]) -> list[Reading]:
    """`own` are the tasks whose grading would run a judge, the user's code or the model's."""
    graders = dict.fromkeys(own, lambda item, text: float(text != "0"))
    graded = grade(trials, readings, graders=graders, sandbox=None)
    for index, (trial, reading) in enumerate(zip(trials, graded, strict=True)):
        checks = trial.prompt.item.checks
        if checks and trial.readout.role == "response" and reading.status != Status.FAILED:
            results = [CheckResult(x.name or x.type, x.type, passed=True) for x in checks]
            has_grader = trial.task in own
            graded[index] = with_results(trial.prompt, reading, results, has_grader=has_grader)
    return graded
