"""Cross a task's items with variants and readouts."""

from collections.abc import Iterator, Sequence

from measurand.errors import UsageError
from measurand.prompts.render import Variant
from measurand.prompts.shots import choose_shots
from measurand.readouts.base import Readout
from measurand.runs.runner import Trial
from measurand.settings import Settings
from measurand.tasks.task import Task


def select(task: Task, settings: Settings) -> Task:
    """The items that the settings ask for, once the task is known to have enough shots."""
    shots = settings.shots or 0
    for subtask in task.subtasks:
        available = len(subtask.pool) - (subtask.items[0] in subtask.pool)
        if shots > available:
            raise UsageError(
                f"--shots {shots} needs that many other questions with answers, and {task.name} "
                f"has {available}. Lower --shots."
            )
    if settings.limit:
        return task.limited(settings.limit)
    return task.sampled(settings.sample, settings.seed) if settings.sample else task


def cross(
    task: Task, variants: Sequence[Variant], readouts: Sequence[Readout], settings: Settings
) -> Iterator[Trial]:
    forms = {readout.form for readout in readouts}
    factors = [{"order": variant.order, "chat": variant.chat} for variant in variants]
    for subtask in task.subtasks:
        all_shots = choose_shots(
            subtask.items,
            subtask.pool,
            settings.shots or 0,
            seed=settings.seed,
            in_order=subtask.ordered_pool,
            resample=settings.resample_shots,
        )
        for item, shots in zip(subtask.items, all_shots, strict=True):
            for variant, levels in zip(variants, factors, strict=True):
                if variant.applies_to(item):
                    prompts = {f: variant.render(item, shots, subtask.style, f) for f in forms}
                    for readout in readouts:
                        yield Trial(task.name, levels, prompts[readout.form], readout)
