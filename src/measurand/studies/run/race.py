"""run --settle: ask two models in rounds, until one is better or they are within a margin."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from measurand.analysis.race import FIRST_STEPS, GROWTH, Standing, differences
from measurand.analysis.setups import named_differences
from measurand.analysis.sides import PREFERRED_READOUTS
from measurand.core.budget import Budget
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, points
from measurand.core.records import Finding, Item, Result, Status
from measurand.core.settings import Settings, checked
from measurand.report.progress import announce
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.benchmark import open_benchmark, setup_of
from measurand.session.design import cross
from measurand.session.experiment import plan as sharing
from measurand.session.experiment.of_models import labelled_models
from measurand.session.planning import Plan, make_plan
from measurand.session.rounds import Order, Rounds, Stop, count_requests, ladder, problem_of
from measurand.session.session import Session

Entrant = tuple[Model, Plan]


def race(session: Session, tasks: object, given: object, margin: float, budget: Budget) -> Result:
    models, settings = labelled_models(given), session.settings
    if len(models) != 2:
        raise UsageError("--settle compares two models. Name both, as in -m A -m B.")
    rounds = Rounds(session, budget)
    entrants = _opened(session, tasks, models)
    order = Order(entrants[0][1].tasks, settings.seed, _unit)
    facts = {
        "models": list(models),
        "readouts": _deciding_readouts(*(plan for _, plan in entrants)),
        "margin": margin,
        "of_items": order.size,
    }
    recorded = session.repeated.get("settling")
    most = recorded["items"] if recorded else min(settings.sample or order.size, order.size)
    steps, standing = ladder(most, FIRST_STEPS, GROWTH), None
    with rounds.until_interrupted():
        for start, stop in pairwise(steps):
            batches = [(x, _trials(x, plan, order, start, stop)) for x, plan in entrants]
            needed = sum(count_requests(trials) for _, trials in batches)
            if not start:
                further = min(needed / stop * (most - stop), budget.requests or math.inf)
                session.expect_more(math.ceil(further / 2), "")
            elif needed > rounds.requests_left():
                rounds.stopped = "budget"
                break
            # The model that is still in memory goes first.
            if not rounds.ask(batches[:: -1 if rounds.count % 2 else 1], order) or rounds.stopped:
                break
            standing = _look(rounds, facts)
            if standing.outcome != "open" and not recorded:
                break
    end: Stop = "settled" if standing and standing.outcome != "open" else "no more items"
    rounds.record({**facts, "items": steps[rounds.count]}, end)
    return session.finish(rounds.observations())


def _unit(item: Item) -> object:
    """Clusters, translations and copies are each one piece of evidence."""
    if item.cluster or problem_of(item) != item.id:
        return item.cluster or problem_of(item)
    return repr((item.question.casefold(), sorted(item.options), item.history, item.follow_ups))


def _opened(session: Session, tasks: object, models: Mapping[str, Any]) -> list[Entrant]:
    """Each gets those of the settings that apply to its kind of model."""
    settings = session.settings
    # --sample is only the most items that are drawn.
    shared = {name: getattr(settings, name) for name in settings.model_fields_set - {"sample"}}
    helpers = [shared[name] for name in sharing.HELPERS if shared.get(name)]
    sharing.check_one_vendor(shared, list(models.values()))
    shares = sharing.shares(shared, [(model, helpers) for model in models.values()])
    entrants = [
        open_benchmark(session, make_plan(tasks, checked(Settings, own)), model, label=label)
        for (label, model), own in zip(models.items(), shares, strict=True)
    ]
    setups = {x.name: setup_of(plan, x) | {"chat": x.chat} for x, plan in entrants}
    first, second = setups.values()
    session.record(setup={**first, "model": ", ".join(setups)}, setups=setups)
    if named := named_differences({x: first[x] for x in ("chat", "thinking")}, second):
        message = f"The set-ups differ: {'; '.join(named)}. The difference may come from that."
        session.note(Finding("setup-differs", "warn", {}, message))
    return entrants


def _deciding_readouts(first: Plan, second: Plan) -> dict[str, str]:
    deciding = {}
    for task, readouts in first.readouts.items():
        both = [x.name for x in readouts if x.name in [y.name for y in second.readouts[task]]]
        if not both:
            raise UsageError(f"The two models share no readout on {task}. Pass --readout text.")
        deciding[task] = next(name for name in (*PREFERRED_READOUTS, *both) if name in both)
    return deciding


def _trials(model: Model, plan: Plan, order: Order, start: int, stop: int) -> Sequence[Trial]:
    trials: list[Trial] = []
    for task in plan.tasks:
        if block := order.part(task, start, stop):
            variant = plan.baseline(task, chat=model.chat)
            trials += cross(block, [variant], plan.readouts[task.name], plan.settings)
    return trials


def _look(rounds: Rounds, facts: Mapping[str, Any]) -> Standing:
    table = rounds.observations()
    if not table["score"].count() and Status.FAILED not in table["status"]:
        raise UsageError("--settle needs items with right answers or checks, and these have none.")
    standing = Standing.of(differences(table, facts), facts["margin"])
    first, second = facts["models"]
    announce(
        f"After {counted(standing.gap.n, 'item')}: {first} less {second} is {points(standing.gap)}."
    )
    return standing
