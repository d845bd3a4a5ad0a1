"""The steps of an audit: check its settings, design it, ask, and finish."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from measurand.analysis.drawn import Drawn
from measurand.analysis.pairing import PROBE
from measurand.core.budget import Budget
from measurand.core.errors import UsageError
from measurand.core.records import Finding, Result
from measurand.core.settings import flag
from measurand.session.asked_model import Model
from measurand.session.benchmark import open_benchmark
from measurand.session.parameters import is_path
from measurand.session.planning import Plan, make_plan
from measurand.session.reach import has_tool_interface
from measurand.session.rounds import Order, Rounds
from measurand.session.session import Session
from measurand.studies.audit.checking import open_to_settling
from measurand.studies.audit.design import Design, Reopening, design, with_options_listed
from measurand.studies.audit.factor import Baseline
from measurand.studies.audit.factors import FACTORS, choose_factors, with_nothing_to_vary
from measurand.studies.audit.settings import AUDIT_SAMPLE, AuditSettings
from measurand.studies.audit.settling import Settling, items_to_design_on
from measurand.studies.audit.thresholds import FailOn, parse_tolerances
from measurand.studies.audit.view import plan_lines


def run_audit(
    session: Session, task: object, model: object, default_factors: str | None = None
) -> Result:
    settings = session.settings
    assert isinstance(settings, AuditSettings)
    if default_factors and not settings.factors:
        settings = settings.model_copy(update={"factors": [default_factors]})
    if not (settings.full or settings.limit or settings.sample or settings.settle):
        settings = settings.model_copy(update={"sample": AUDIT_SAMPLE})
    named = [name.casefold() for name in settings.factors or ["default"]]
    factors = choose_factors(named)
    if settings.instruction:
        if "instruction" not in factors:
            raise UsageError("--instruction needs instruction among the --factors.")
        named.append("instruction")
    tolerances = parse_tolerances(settings.tolerance or (), FACTORS | factors)
    fail_on = FailOn.parse(settings.fail_on, FACTORS | factors) if settings.fail_on else None

    fit = partial(with_options_listed, every_readout="readout" in factors)
    rounds = Rounds(session, Budget.parse(settings.budget or (), has_price=bool(settings.price)))
    # When settling, --sample is only the most items that are drawn.
    selecting = settings.model_copy(update={"sample": None}) if settings.settle else settings
    opened, plan = open_benchmark(session, make_plan([task], selecting, fit), model)
    order = Order(plan.tasks, settings.seed)
    chosen = items_to_design_on(plan.tasks[0], order) if settings.settle else plan.tasks[0]
    unmentioned = with_nothing_to_vary(chosen).difference(named)
    varied = [factor for name, factor in factors.items() if name not in unmentioned]
    models: dict[Reopening, Model] = {(): opened}

    def model_for(changes: Reopening) -> Model:
        if changes not in models:
            models[changes] = session.open(
                model, settings=settings.model_copy(update=dict(changes))
            )
        return models[changes]

    other_thinking = None
    if "thinking" in factors and opened.chat:
        other = "off" if opened.thinks() else "on"
        switched = model_for((("thinking", other),))
        has_held = "thinking-switch" not in switched.backend.cautions()
        if has_held and switched.thinks() != opened.thinks():
            other_thinking = other
    baseline = Baseline(
        chosen,
        plan.baseline(chosen, chat=opened.chat),
        settings,
        settings.instruction or (),
        can_switch_chat=opened.backend.has_chat_template
        and not (plan.is_plain(chosen) or chosen.needs_chat),
        dtype=opened.backend.describe().get("dtype") if is_path(model) else None,
        other_thinking=other_thinking,
        can_switch_tools="tools" in factors.keys() - unmentioned and has_tool_interface(opened),
    )
    planned = design(baseline, varied, plan.readouts[chosen.name], model_for, full=settings.full)
    for name in named:
        if name in factors and name in planned.skipped:
            raise UsageError(
                f"The factor {name} changes nothing on {chosen.name}: "
                f"it needs {factors[name].needs}."
            )
    if fail_on:
        fail_on.require(planned.trials)
    added = [factor.described() for name, factor in factors.items() if name not in FACTORS]
    session.record(tolerances=tolerances, added_factors=added)

    facts = _cost_facts(plan, planned)
    session.record(of_items=facts["of_items"])
    if settings.settle:
        settling = Settling(plan.tasks[0], order, planned, models, settings)
        facts |= {"items": settling.most_items, "settles": True}
        further = min(settling.most_further_requests(), rounds.budget.requests or math.inf)
        longest = max((turn.content for x in planned.trials for turn in x.prompt.messages), key=len)
        session.expect_more(int(further), longest)
        look = partial(open_to_settling, plan.describe_tasks(), FACTORS | factors, tolerances)
        recorded = Drawn.recorded(session.repeated)
        settling.ask(rounds, look, recorded, plan=plan_lines(facts), cost_facts=facts)
    else:
        batches = [(models[changes], trials) for changes, trials in planned.by_model.items()]
        session.ask_each(batches, plan=plan_lines(facts), cost_facts=facts)
    for changes in filter(None, planned.by_model):
        name = "other_precision" if "dtype" in dict(changes) else "other_thinking"
        session.details.setdefault("work", dict(opened.work))[name] = models[changes].work
        session.note(*_further_cautions(models[changes], opened, changes))
    return session.finish(rounds.observations() if settings.settle else None)


def _further_cautions(reopened: Model, usual: Model, changes: Reopening) -> Iterator[Finding]:
    """A server may refuse a temperature only while its model thinks, and then answers flip."""
    how = ", ".join(f"{flag(name)} {value}" for name, value in changes)
    for code, said in reopened.backend.cautions().items():
        if code not in usual.backend.cautions():
            yield Finding(code, "warn", {}, f"With {how}: {said}")


def _cost_facts(plan: Plan, planned: Design) -> dict[str, Any]:
    variants: dict[object, dict[object, None]] = {}
    for trial in planned.trials:
        variants.setdefault(trial.factors["factor"], {})[trial.factors["variant"]] = None
    return {
        "items": len(plan.tasks[0].items),
        "of_items": len(plan.whole[0].items),
        "readouts": list(dict.fromkeys(trial.readout.name for trial in planned.trials)),
        "variants": {factor: list(names) for factor, names in variants.items() if factor != PROBE},
        "skipped": planned.skipped,
    }
