"""measurand run"""

from inspect import signature
from typing import Annotated, Any

from measurand.core.budget import Budget, as_texts
from measurand.core.margins import DEFAULT_MARGIN, parse_margin
from measurand.core.records import Result
from measurand.core.settings import MODEL_SETTINGS, TASK_SETTINGS
from measurand.session.command import BUILD_FLAGS, Session, command
from measurand.session.experiment import spread
from measurand.session.parameters import Flag, ModelsLike, Takes, TasksLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)
BudgetLike = Annotated[
    Any, Takes("a budget", lambda _: True, "value", typed_as=str), Flag(repeats=True)
]


@command(
    STUDY,
    example="measurand run mmlu/anatomy -m HuggingFaceTB/SmolLM2-135M-Instruct --shots 5",
    settings=(*TASK_SETTINGS, *MODEL_SETTINGS),
    asks=True,
    saves="always",
    spread=spread,
    options=(*BUILD_FLAGS, "allow_key"),
)
def run(
    session: Session,
    tasks: TasksLike,
    model: ModelsLike = None,
    *,
    settle: bool = False,
    margin: str | None = None,
    budget: BudgetLike = None,
) -> Result:
    """Score a model by each way of reading it, and say whether the ways agree.

    From Python, a task may also be a `Task`, a list of items or rows, and the model a function or
    a loaded transformers model. A dry run needs no model. Several models, in a list or in a dict by
    their labels, give one table.

    Args:
        tasks: A task's name, lm-eval:TASK, a task file, or a file of questions. Or one
            experiment file, which names the models too.
        settle: Ask two models in rounds, until one is better or they are within the margin.
        margin: With --settle, a difference too small to matter, as 0.02 or 2%. Default: 2%.
        budget: Stop settling after so many requests, so long or so much money, as in 5000, 20m or
            2usd. Repeat it for several.
    """
    from measurand.session.benchmark import open_benchmark
    from measurand.session.planning import make_plan

    settings = session.settings
    if settle:
        from measurand.studies.run.race import race

        limits = Budget.parse(as_texts(budget) or (), has_price=bool(settings.price))
        close = DEFAULT_MARGIN if margin is None else parse_margin(margin)
        return race(session, tasks, model, close, limits)
    if settings.limit or settings.sample:
        session.preview_items = None
    opened, plan = open_benchmark(session, make_plan(tasks, settings), model)
    session.ask(opened, plan.trials(chat=opened.chat))
    return session.finish()


def preview(tasks: TasksLike, model: ModelsLike = None, **settings: Any) -> Result:
    """The prompts that `run` would send, in `details["prompts"]`: `run` with `dry_run=True`."""
    return run(tasks, model, dry_run=True, **settings)


preview.__dict__["__signature__"] = signature(run).replace(
    parameters=[p for p in signature(run).parameters.values() if p.name not in ("dry_run", "out")]
)
