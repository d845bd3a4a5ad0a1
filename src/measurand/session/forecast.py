"""What a round will cost before it is asked: the models' requests, and then their graders'."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from measurand.backends.function.names import name_of
from measurand.backends.kinds import ModelKind, kind_of
from measurand.backends.protocol import Backend
from measurand.backends.spending import Allowance
from measurand.checks.judged import Rubric
from measurand.checks.registry import JUDGED, prepare, split_type
from measurand.core.phrases import listed
from measurand.core.prices import MODEL, Price
from measurand.core.records import KEYED, Usage
from measurand.core.settings import Settings, as_given
from measurand.runs.cost import (
    Exchange,
    Workload,
    exchanges,
    further_workload,
    responses,
    text_only,
    tokens_in,
    workload,
)
from measurand.runs.runner import Pending
from measurand.runs.thoughts import thought_budget
from measurand.session.asked_model import Model
from measurand.tasks.task import Judge, Task

# Our instructions and examples around a response, and a verdict's usual budget, in tokens.
INSTRUCTION_TOKENS, VERDICT_TOKENS = 500, 512

log = logging.getLogger(__name__)


class _Payee(NamedTuple):
    """A model that is paid for by the request."""

    name: str
    role: str
    keeps_budget: bool


def forecast(
    batches: Sequence[tuple[Model, Pending]],
    later_rounds: tuple[int, str],
    tasks: Sequence[Task],
    settings: Settings,
    allowance: Allowance,
) -> dict[str, Any]:
    """The counts are of the models under test. `by_model` has all that is paid for, judges too.

    `later_rounds` are the most requests that each model gets after these, and their longest prompt.
    """
    total, loads, is_unlimited = Workload(), defaultdict[_Payee, Workload](Workload), False
    least_requests = 0
    judges = {task.name: task.judge for task in tasks if task.judge}
    for model, batch in batches:
        backend, load = model.backend, workload(model.runner, batch, model.settings.max_steps)
        load += further_workload(batch, *later_rounds)
        total += load
        is_unlimited |= bool(load.most_written) and not backend.keeps_budget
        if backend.assumed and (trials := text_only(batch)):
            sure = workload(model.runner, model.runner.prepare(trials), model.settings.max_steps)
            load = _with_the_rest_possible(sure, load)
        least_requests += load.requests
        if account := backend.account:
            loads[_Payee(account.name, account.role, backend.keeps_budget)] += load
        elif backend.metered and allowance.most_cost is not None:
            raise allowance.cannot_cap(backend.name)
        for payee, load in _grading(batch, judges, settings) if tasks else ():
            loads[payee] += load
    by_model = [_priced(payee, load, allowance) for payee, load in loads.items()]
    thoughts = (thought_budget(request) for _, batch in batches for request in batch.requests)
    return {
        "observations": sum(len(batch.trials) for _, batch in batches),
        "requests": total.requests,
        "least_requests": least_requests,
        "cached": total.cached,
        "later_turns": total.later_turns,
        "most_further_requests": total.possible,
        "tokens_to_read": total.read,
        "most_tokens_to_read": None if is_unlimited else total.most_read,
        "most_tokens_to_write": None if is_unlimited else total.most_written,
        "thought_budget": max(thoughts, default=0),
        "assumed": any(model.backend.assumed for model, _ in batches),
        "by_model": by_model,
        "least_cost": _sum([entry["least_cost"] for entry in by_model]),
        "most_cost": _sum([entry["most_cost"] for entry in by_model]),
        "max_cost": allowance.most_cost,
    }


def warn_of_unused_prices(allowance: Allowance) -> None:
    paid = [f"{account.name} ({account.role})" for account in allowance.accounts]
    advice = (
        f"Write it as NAME=PRICE, with the name or role of {listed(paid)}."
        if paid
        else "Only servers, endpoints and functions have a price."
    )
    for key in allowance.unused_prices():
        which = "the model under test" if key == MODEL else repr(key)
        log.warning("The price for %s applies to nothing here. %s", which, advice)


def _with_the_rest_possible(sure: Workload, whole: Workload) -> Workload:
    """A server that has not been probed may lack all but what is `sure`."""
    rest = (whole.requests - whole.cached) - (sure.requests - sure.cached)
    possible = whole.possible + rest
    return replace(
        sure, possible=possible, most_read=whole.most_read, most_written=whole.most_written
    )


def _grading(
    batch: Pending, judges: dict[str, Judge], settings: Settings
) -> Iterator[tuple[_Payee, Workload]]:
    """All of it is only possible: a verdict may be cached, and most responses need no extractor."""
    has_helper = judges or settings.judge or settings.extractor or settings.matcher
    payees: dict[tuple[str, int], _Payee | None] = {}
    for _, trial, request in responses(batch) if has_helper else ():
        for turn in exchanges(trial, request, settings.max_steps):
            for role, model, shown, budget in _questions(turn, judges.get(trial.task), settings):
                if (key := (role, id(model))) not in payees:
                    payees[key] = _payee(model, role)
                read = INSTRUCTION_TOKENS + turn.read + turn.written + tokens_in(shown)
                if payee := payees[key]:
                    yield payee, Workload(possible=1, most_read=read, most_written=budget)


def _questions(
    turn: Exchange, judge: Judge | None, settings: Settings
) -> Iterator[tuple[str, object, str, int]]:
    """For each request about a turn: the role, the model, what else it is shown, and its budget."""
    item, key = turn.item, " ".join(turn.item.answers)
    if judge:
        yield "judge", judge.model, f"{judge.rubric}{judge.prompt or ''}{key}", VERDICT_TOKENS
    for check in item.checks if settings.judge else ():
        if split_type(check.type)[0] in JUDGED:
            rubric = prepare(check, item).test
            assert isinstance(rubric, Rubric)
            texts = rubric.rubric, rubric.prompt or "", rubric.system, rubric.context, key
            shown = "".join([*texts, *rubric.references])
            yield "judge", as_given(settings.judge), shown, rubric.max_tokens
    if item.kind in KEYED and settings.extractor:
        # A choice is asked about in two orders.
        for _ in range(2 if item.options else 1):
            yield "extractor", as_given(settings.extractor), "", 32
    if item.kind in KEYED and settings.matcher and not judge:
        yield "matcher", as_given(settings.matcher), key, 128


def _payee(model: Any, role: str) -> _Payee | None:
    """Without opening it, which a dry run must not."""
    if isinstance(model, Backend):
        return _Payee(model.name, role, model.keeps_budget) if model.metered else None
    if (kind := kind_of(model)) in (ModelKind.CHECKPOINT, ModelKind.LOADED, ModelKind.PLUGIN):
        return None
    return _Payee(name_of(model) if callable(model) else str(model), role, kind == ModelKind.SERVED)


def _priced(payee: _Payee, load: Workload, allowance: Allowance) -> dict[str, Any]:
    price = allowance.for_role(payee.role).account(payee.name).price
    least, most = (None, None) if price is None else _range(price, load, payee)
    entry = {"model": payee.name, "role": payee.role, **asdict(load)}
    return entry | {"least_cost": least, "most_cost": most}


def _range(price: Price, load: Workload, payee: _Payee) -> tuple[float, float | None]:
    """At the least, a server's own cache holds every prompt and the model writes nothing."""
    certain = load.requests - load.cached
    least = min(price.of(Usage(load.read, cached), certain) for cached in (0, load.read))
    if price.is_by_token and not payee.keeps_budget and certain + load.possible:
        return least, None
    most = Usage(prompt_tokens=load.most_read, completion_tokens=load.most_written)
    return least, price.of(most, certain + load.possible)


def _sum(amounts: Sequence[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known and len(known) == len(amounts) else None
