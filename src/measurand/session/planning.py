"""From tasks and settings to trials. Whatever can be wrong with them shows before a model loads."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from measurand.backends.function.names import name_of
from measurand.bridge.tasks import is_lm_eval_task, load_lm_eval_task
from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.sources import as_list
from measurand.prompts.render import Variant
from measurand.readouts import check_needs, choose_readouts
from measurand.readouts.base import Readout
from measurand.readouts.text import Text
from measurand.runs.runner import Trial
from measurand.session.design import cross, select
from measurand.session.imported_tools import with_imported_tools
from measurand.session.parameters import is_path
from measurand.tasks import ACCEPTED, load_task
from measurand.tasks.additions import additions_in
from measurand.tasks.task import Task


def load_tasks(given: object, settings: Settings) -> list[Task]:
    entries = as_list(given)
    if not entries:
        raise UsageError(f"Name at least one task. {ACCEPTED}")
    objects = [entry.name for entry in entries if isinstance(entry, Task)]
    if len(set(objects)) < len(objects):
        raise UsageError(f"Give each task its own name; these are {', '.join(objects)}.")
    settings = with_imported_tools(settings)
    additions = additions_in(settings)
    # By a name that no other has, for two files called test.csv or two tables in memory.
    tasks: dict[str, Task] = {}
    for number, entry in enumerate(entries, start=1):
        is_theirs = is_path(entry) and is_lm_eval_task(entry)
        task = load_lm_eval_task(entry) if is_theirs else load_task(entry, settings)
        task = additions.to_task(task)
        if is_path(entry):
            tasks[str(entry)] = task
        else:
            tasks[task.name if isinstance(entry, Task) else f"{task.name}-{number}"] = task
    uses = Counter(task.name for task in tasks.values())
    return [replace(t, name=name) if uses[t.name] > 1 else t for name, t in tasks.items()]


@dataclass(frozen=True)
class Plan:
    """`tasks` hold the items of `whole` that the settings select. `given` is what the user gave."""

    settings: Settings
    given: Sequence[object]
    whole: list[Task]
    tasks: list[Task]
    readouts: dict[str, list[Readout]]
    # Whether the model has turned out to have no interface for tools.
    lacks_tools: bool = False

    @property
    def tool_mode(self) -> str | None:
        """How tools are offered, if any item has some, or has calls in its earlier turns."""
        items = (item for task in self.tasks for item in task.items)
        if not any(item.tools or any(x.tool_calls for x in item.history) for item in items):
            return None
        return "text" if self.lacks_tools or self.settings.tool_mode == "text" else "interface"

    def is_plain(self, task: Task) -> bool:
        """Running text is never put in a chat template."""
        documents = all(readout.role == "document" for readout in self.readouts[task.name])
        return documents or task.kinds == {"completion"}

    def system(self, task: Task) -> str | None:
        return task.system if self.settings.system is None else self.settings.system

    def shots(self, task: Task) -> int:
        if all(readout.role == "document" for readout in self.readouts[task.name]):
            return 0
        return max(subtask.shots(self.settings) for subtask in task.subtasks)

    def baseline(self, task: Task, *, chat: bool) -> Variant:
        return Variant(
            chat=task.needs_chat or (chat and not self.is_plain(task)),
            system=self.system(task),
            prefill=self.settings.prefill or "",
            chain_of_thought=self.settings.chain_of_thought,
            tools_as_text=self.lacks_tools or self.settings.tool_mode == "text",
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
                "own_grader": _own_grader(task),
            }
            for task, used in zip(self.whole, self.tasks, strict=True)
        ]


def _own_grader(task: Task) -> str | bool:
    """The name of its judge, or else whether it has a grader."""
    if task.judge is None:
        return task.grader is not None
    return task.judge.model if isinstance(task.judge.model, str) else name_of(task.judge.model)


def _check_later_tools(task: Task) -> None:
    for item in task.items:
        if not item.tools and any(turn.tools for turn in item.follow_ups):
            raise UsageError(
                f"Item {item.id} of {task.name} has tools in a later turn, and none in its first. "
                "Give them to the first turn, from which they hold for all."
            )


def make_plan(given: object, settings: Settings, fit: Callable[[Task], Task] | None = None) -> Plan:
    """`fit` may change each task, before its items are selected."""
    whole = [fit(task) if fit else task for task in load_tasks(given, settings)]
    tasks = [select(task, settings) for task in whole]
    for task in tasks:
        _check_later_tools(task)
    readouts = {task.name: choose_readouts(task, settings) for task in tasks}
    check_needs({readout.name for each in readouts.values() for readout in each}, settings)
    plan = Plan(settings, as_list(given), whole, tasks, readouts)
    if settings.chat and all(map(plan.is_plain, tasks)):
        raise UsageError("Running text is scored with no chat template. Leave --chat out.")
    return plan
