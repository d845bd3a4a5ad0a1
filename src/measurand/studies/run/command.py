"""measurand run"""

from inspect import signature
from typing import Any

from measurand.core.records import Result
from measurand.core.settings import MODEL_SETTINGS, TASK_SETTINGS
from measurand.session.command import BUILD_FLAGS, Session, command
from measurand.session.experiment import spread
from measurand.session.parameters import ModelsLike, TasksLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    example="measurand run mmlu/anatomy -m HuggingFaceTB/SmolLM2-135M-Instruct --shots 5",
    settings=(*TASK_SETTINGS, *MODEL_SETTINGS),
    asks=True,
    saves="always",
    spread=spread,
    options=(*BUILD_FLAGS, "allow_key"),
)
def run(session: Session, tasks: TasksLike, model: ModelsLike = None) -> Result:
    """Score a model by each way of reading it, and say whether the ways agree.

    From Python, a task may also be a `Task`, a list of items or rows, and the model a function or
    a loaded transformers model. A dry run needs no model. Several models, in a list or in a dict by
    their labels, give one table.

    Args:
        tasks: A task's name, lm-eval:TASK, a task file, or a file of questions. Or one
            experiment file, which names the models too.
    """
    from measurand.session.benchmark import open_benchmark
    from measurand.session.planning import make_plan

    settings = session.settings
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
