"""Turn what a user gives as a task (a name, a file, rows or items) into a `Task`."""

import os
from types import ModuleType
from typing import Any

from measurand.core import plugins
from measurand.core.errors import UsageError, unknown
from measurand.core.settings import Settings
from measurand.files import tables
from measurand.files.sources import ROWS_ACCEPTED, is_items, is_rows, path_of, source_of, suffix_of
from measurand.tasks import task_file
from measurand.tasks.bfcl import is_bfcl, load_bfcl
from measurand.tasks.builtin import BUILT_IN, NAMES
from measurand.tasks.clusters import with_clusters
from measurand.tasks.files import PROSE, load_questions, task_of
from measurand.tasks.mt_bench_folder import is_mt_bench, load_mt_bench
from measurand.tasks.task import Task

ACCEPTED = f"A task is a name, a file's path, a Task, a list of Items, or rows: {ROWS_ACCEPTED}."


def load_task(given: object, settings: Settings) -> Task:
    """A text is a built-in name first, then a file, then a name that a package has registered.

    Rows become the task "rows", and a list of items the task "items". Neither has a `source`.
    """
    return with_clusters(_load(given, settings), settings.cluster)


def _load(given: object, settings: Settings) -> Task:
    if isinstance(given, Task):
        return given
    if is_items(given):
        return task_of("items", given, {})
    if is_rows(given):
        return load_questions(source_of(given), settings)
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"{ACCEPTED} {_what_is_wrong(given)}")
    if isinstance(given, str) and given in NAMES:
        module = BUILT_IN[given.partition("/")[0]]
        is_seeded = getattr(module, "SEEDED", False)
        task: Task = module.load(given, settings.seed) if is_seeded else module.load(given)
        return task
    path = path_of(given)
    if is_bfcl(path):
        return load_bfcl(path)
    if is_mt_bench(path):
        return load_mt_bench(path)
    if path.suffix.lower() in task_file.SUFFIXES:
        return task_file.load_task_file(path, settings)
    if path.is_file() or suffix_of(path) in (*tables.SUFFIXES, *PROSE):
        return load_questions(path, settings)
    installed = plugins.installed("tasks")
    if isinstance(given, str) and given in installed:
        return plugins.load(installed[given], Task)
    known = [*NAMES, *installed]
    raise unknown("task", str(given), known, otherwise="a file, or what 'measurand tasks' lists")


def _what_is_wrong(given: object) -> str:
    kind = type(given).__name__
    if isinstance(given, list | tuple):
        content = f"starts with a {type(given[0]).__name__}" if given else "is empty"
        return f"This {kind} {content}."
    if isinstance(given, dict) and kind.endswith("DatasetDict"):
        return f"Choose one split of this {kind}: {', '.join(map(str, given))}."
    if isinstance(given, dict):
        return "This is one dict. Put a row in a list, or columns in a data frame."
    return f"This is of type {kind}."


def catalogue() -> list[dict[str, Any]]:
    """What can be run by name. Loads no data, and imports no other package."""
    entries = [
        {
            "name": name,
            "source": module.DATASET,
            "version": str(module.VERSION),
            "summary": _summary(name, module),
        }
        for name, module in BUILT_IN.items()
    ]
    return entries + [
        {
            "name": name,
            "source": point.value,
            "version": point.dist.version if point.dist else "",
            "summary": f"from the package {point.dist.name}" if point.dist else "",
        }
        for name, point in plugins.installed("tasks").items()
        if name not in BUILT_IN
    ]


def _summary(name: str, module: ModuleType) -> str:
    usual = str(module.__doc__).partition("\n")[0].partition(": ")[2].partition(" (")[0]
    return str(getattr(module, "SUMMARIES", {}).get(name, usual))
