"""Questions that need no model: which tasks there are, and what they would ask."""

from collections.abc import Sequence
from typing import Any, Unpack

from measurand.api.planning import TaskLike, load_tasks, make_plan
from measurand.api.session import Session
from measurand.backends.local.backend import chat_renderer
from measurand.backends.served.address import prefix_of
from measurand.core.options import Options, parse_settings
from measurand.core.records import Context, Result
from measurand.core.storage import Location
from measurand.runs.cost import cost
from measurand.session.models import PREFIXES, check_flags, running, uses_chat
from measurand.tasks import catalogue

PREVIEW_ITEMS = 3


def list_tasks() -> Result:
    """The built-in and installed tasks, in `details["tasks"]`."""
    return Result("tasks", (), (), {"tasks": catalogue()})


def preview(
    tasks: TaskLike | Sequence[TaskLike], model: Location | None = None, **options: Unpack[Options]
) -> Result:
    """The prompts that `run` would send, in `details["prompts"]`. Loads no weights.

    Three items a task, unless `limit` or `sample` is given. `model` supplies the chat template.
    For a model behind a server, `details["cost"]` is that of the whole run, and nothing is sent.
    """
    settings = parse_settings(options)
    plan = make_plan(load_tasks(tasks, settings), settings)
    render, chat, session = None, bool(settings.chat), None
    if model is not None and prefix_of(model) in PREFIXES:
        session = Session(plan, tasks, model, dry_run=True)
        plan, chat = session.plan, session.chat
    elif model is not None:
        check_flags(model, settings, [task.judge.model for task in plan.tasks if task.judge])
        render = chat_renderer(str(model))
        chat = uses_chat(str(model), settings, has_template=render is not None)
    items = {task.name: task.items for task in plan.tasks}
    most = None if settings.limit or settings.sample else PREVIEW_ITEMS
    shown = {(name, item.id) for name, own in items.items() for item in own[:most]}
    prompts: dict[tuple[str, str, Context], dict[str, Any]] = {}
    trials = plan.trials(chat=chat)
    for trial in trials:
        prompt, name = trial.prompt, trial.readout.name
        if (trial.task, prompt.item.id) not in shown:
            continue
        scored = [(option.context, [option.lead + option.text]) for option in prompt.candidates]
        for context, continuations in scored or [(prompt.context, [])]:
            entry = prompts.setdefault(
                (trial.task, prompt.item.id, context),
                {
                    "task": trial.task,
                    "item": prompt.item.id,
                    "readouts": [],
                    "text": context if isinstance(context, str) else render and render(context),
                    "messages": None
                    if isinstance(context, str)
                    else [m._asdict() for m in context],
                    "continuations": [],
                    "stop": list(prompt.stop),
                },
            )
            entry["readouts"] = list(dict.fromkeys([*entry["readouts"], name]))
            entry["continuations"] += continuations
    counts: dict[str, Any] = {"items": sum(map(len, items.values())), "items_shown": len(shown)}
    if session:
        with running(session.backend, settings) as runner:
            counts["cost"] = cost([runner.prepare(trials)], session.backend)
    return Result("run", (), (), {"prompts": list(prompts.values()), **counts})
