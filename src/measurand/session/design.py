"""Cross a task's items with variants and readouts."""

from collections.abc import Iterator, Sequence

from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.prompts.render import Variant
from measurand.readouts.base import Readout
from measurand.runs.runner import Trial, factors_of
from measurand.tasks.task import Task


def select(task: Task, settings: Settings) -> Task:
    """The items that the settings ask for, once the task is known to have enough shots."""
    for subtask in task.subtasks:
        if (shots := subtask.shots(settings)) > subtask.most_shots():
            raise UsageError(
                f"--shots {shots} needs that many other questions with answers, and {task.name} "
                f"has {subtask.most_shots()}. Lower --shots."
            )
        if shots and settings.chain_of_thought and not all(s.solution for s in subtask.pool):
            raise UsageError(
                f"--chain-of-thought needs shots with worked solutions, which {task.name} lacks. "
                "Use --shots 0."
            )
    if settings.limit:
        return task.limited(settings.limit)
    return task.sampled(settings.sample, settings.seed) if settings.sample else task


def cross(
    task: Task, variants: Sequence[Variant], readouts: Sequence[Readout], settings: Settings
) -> Iterator[Trial]:
    forms = {readout.form for readout in readouts}
    for subtask in task.subtasks:
        for variant, prompts in subtask.prompts(variants, forms, settings):
            for readout in readouts:
                prompt = prompts[readout.form]
                chat = not isinstance(prompt.context, str)
                factors = factors_of(
                    variant.factor,
                    variant.name,
                    order=variant.order,
                    shift=variant.shift,
                    chat=chat,
                )
                yield Trial(task.name, factors, prompt, readout, variant)
