"""Checks and tools for every item of a task, from the settings or from a task file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import RootModel

from measurand.checks.notation import parse_check
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Item
from measurand.core.settings import Settings, as_given
from measurand.core.tools import Tool
from measurand.files.documents import PlainLoader, parse_document
from measurand.files.sources import path_of
from measurand.files.tables import read_text
from measurand.tasks.script_flaws import tools_flaw
from measurand.tasks.scripted.tools import merged, read_tools
from measurand.tasks.task import Task

TOOL_FILES = (".json", ".yaml", ".yml", ".toml")


@dataclass(frozen=True)
class Additions:
    checks: Sequence[Check] = ()
    tools: Sequence[Tool] = ()

    def to_task(self, task: Task) -> Task:
        if not (self.checks or self.tools):
            return task
        subtasks = []
        for subtask in task.subtasks:
            items = {item.id: self.to_item(item) for item in subtask.items}
            # An item that is also a shot must stay equal to itself.
            before = {item.id: item for item in subtask.items}
            pool = [items[x.id] if before.get(x.id) == x else x for x in subtask.pool]
            subtasks.append(replace(subtask, items=list(items.values()), pool=pool))
        return replace(task, subtasks=subtasks)

    def to_item(self, item: Item) -> Item:
        """The checks hold for every turn."""
        later = tuple(replace(x, checks=(*x.checks, *self.checks)) for x in item.follow_ups)
        tools, checks = merged(item.tools, self.tools), (*item.checks, *self.checks)
        is_open = item.kind == "text" and not item.answers
        kind = "reference" if is_open else item.kind
        return replace(item, follow_ups=later, tools=tools, checks=checks, kind=kind)


def additions_in(settings: Settings) -> Additions:
    checks = [parse_check(as_given(given)) for given in settings.check or ()]
    return Additions(checks, tools_in(settings))


def tools_in(settings: Settings) -> tuple[Tool, ...]:
    return tools_of(as_given(settings.tools), Path())


def tools_of(given: Any, folder: Path) -> tuple[Tool, ...]:
    """From objects, or from a file whose path is relative to `folder`. Nothing is imported."""
    where = "The list of tools"
    if isinstance(given, str | os.PathLike):
        path = folder / path_of(given)
        if path.suffix.lower() not in TOOL_FILES:
            raise UsageError(f"{given} is no file of tools: one of {', '.join(TOOL_FILES)}.")
        given = parse_document(path, read_text(path), RootModel[Any], {}, PlainLoader).root
        where = str(path)
        if not given:
            raise UsageError(f"{path} has no tools.")
    try:
        tools = read_tools(given)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
    if problem := tools_flaw(tools):
        raise UsageError(f"{where} {problem}.")
    return tools
