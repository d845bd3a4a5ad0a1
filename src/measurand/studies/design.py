"""Cross a task's items with variants and readouts."""

from collections.abc import Iterator, Sequence

from measurand.errors import UsageError
from measurand.prompts.render import Variant
from measurand.readouts.base import Readout
from measurand.runs.runner import Trial
from measurand.settings import Settings
from measurand.tasks.task import Task


def select(task: Task, settings: Settings) -> Task:
    """The items that the settings ask for, once the task is known to have enough shots."""
    for subtask in task.subtasks:
        if (shots := subtask.shots(settings)) > subtask.most_shots():
            raise UsageError(
                f"--shots {shots} needs that many other questions with answers, and {task.name} "
                f"has {subtask.most_shots()}. Lower --shots."
            )
    if settings.limit:
        return task.limited(settings.limit)
    return task.sampled(settings.sample, settings.seed) if settings.sample else task


def cross(
    task: Task, variants: Sequence[Variant], readouts: Sequence[Readout], settings: Settings
) -> Iterator[Trial]:
    forms = {readout.form for readout in readouts}
    factors = {variant: {"order": variant.order, "chat": variant.chat} for variant in variants}
    for subtask in task.subtasks:
        for variant, prompts in subtask.prompts(variants, forms, settings):
            for readout in readouts:
                yield Trial(task.name, factors[variant], prompts[readout.form], readout)
