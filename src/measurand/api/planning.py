"""From tasks and settings to trials. Whatever can be wrong with them shows before a model loads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from measurand.bridge.tasks import is_lm_eval_task, load_lm_eval_task
from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.core.storage import Location
from measurand.files.sources import as_list
from measurand.prompts.render import Variant
from measurand.readouts import check_needs, choose_readouts
from measurand.readouts.base import Readout
from measurand.readouts.text import Text
from measurand.runs.runner import Trial
from measurand.studies.design import cross, select
from measurand.tasks import load_task
from measurand.tasks.task import Task

TaskLike = Location | Task


def load_tasks(given: TaskLike | Sequence[TaskLike], settings: Settings) -> list[Task]:
    entries = as_list(given)
    if not entries:
        raise UsageError("Name at least one task.")
    tasks = {
        entry.name if isinstance(entry, Task) else str(entry): _load(entry, settings)
        for entry in entries
    }
    objects = [entry.name for entry in entries if isinstance(entry, Task)]
    if len(set(objects)) < len(objects):
        raise UsageError(f"Give each task its own name; these are {', '.join(objects)}.")
    uses = Counter(task.name for task in tasks.values())
    # Two files called test.csv go by their paths.
    return [replace(t, name=name) if uses[t.name] > 1 else t for name, t in tasks.items()]


def _load(entry: TaskLike, settings: Settings) -> Task:
    if isinstance(entry, Task):
        return entry
    return load_lm_eval_task(entry) if is_lm_eval_task(entry) else load_task(entry, settings)


@dataclass(frozen=True)
class Plan:
    """`tasks` hold the items of `whole` that the settings select."""

    settings: Settings
    whole: list[Task]
    tasks: list[Task]
    readouts: dict[str, list[Readout]]

    def is_plain(self, task: Task) -> bool:
        """Running text is never put in a chat template."""
        documents = all(readout.form == "document" for readout in self.readouts[task.name])
        return documents or task.kinds == {"completion"}

    def system(self, task: Task) -> str | None:
        return task.system if self.settings.system is None else self.settings.system

    def baseline(self, task: Task, *, chat: bool) -> Variant:
        return Variant(
            chat=chat and not self.is_plain(task),
            system=self.system(task),
            prefill=self.settings.prefill or "",
            chain_of_thought=self.settings.chain_of_thought,
        )

    def trials(self, *, chat: bool) -> list[Trial]:
        trials: list[Trial] = []
        for task in self.tasks:
            baseline = self.baseline(task, chat=chat)
            trials += cross(task, [baseline], self.readouts[task.name], self.settings)
        return trials

    def describe_tasks(self) -> list[dict[str, Any]]:
        return [
            {
                "name": task.name,
                **task.source,
                "data_hash": task.data_hash(),
                "items": len(used.items),
                "readouts": list(dict.fromkeys(r.name for r in self.readouts[task.name])),
                "kinds": sorted(used.kinds),
                "max_tokens": next(
                    (r.max_tokens for r in self.readouts[task.name] if type(r) is Text), None
                ),
                "stop": sorted({stop for s in task.subtasks for stop in s.style.stop}),
                "own_grader": task.judge.model if task.judge else task.grader is not None,
            }
            for task, used in zip(self.whole, self.tasks, strict=True)
        ]


def make_plan(whole: list[Task], settings: Settings) -> Plan:
    tasks = [select(task, settings) for task in whole]
    readouts = {task.name: choose_readouts(task, settings) for task in tasks}
    check_needs({readout.name for own in readouts.values() for readout in own}, settings)
    plan = Plan(settings, whole, tasks, readouts)
    if settings.chat and all(map(plan.is_plain, tasks)):
        raise UsageError("Running text is scored with no chat template. Leave --chat out.")
    return plan
