"""Ways to get an answer out of a model, by name."""

from collections.abc import Callable

from measurand.errors import UsageError, unknown
from measurand.readouts.base import Readout
from measurand.readouts.first_token import FirstToken
from measurand.readouts.likelihood import Likelihood
from measurand.readouts.text import CHOICE_BUDGET, Text
from measurand.settings import Settings
from measurand.tasks.task import Task

READOUTS: dict[str, Callable[[Settings], Readout]] = {
    "first-token": lambda _: FirstToken(),
    "text": lambda settings: Text(settings.max_tokens or CHOICE_BUDGET),
    "likelihood": lambda _: Likelihood(),
}


def choose_readouts(task: Task, settings: Settings) -> list[Readout]:
    names = dict.fromkeys(settings.readout or task.readouts)
    for name in names:
        if name not in READOUTS:
            raise unknown("readout", name, READOUTS)
        if reason := task.ruled_out.get(name):
            raise UsageError(
                f"{task.name} has no {name} readout: {reason}. Use --readout {task.readouts[0]}."
            )
    return [READOUTS[name](settings) for name in names]
