"""Find a task by its name or path."""

from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from measurand.core.errors import UsageError, unknown
from measurand.core.settings import Settings
from measurand.files import tables
from measurand.files.sources import path_of, suffix_of
from measurand.tasks import task_file
from measurand.tasks.builtin import BUILT_IN, NAMES
from measurand.tasks.files import PROSE, load_file
from measurand.tasks.task import Task

ENTRY_POINTS = "measurand.tasks"


def load_task(name: str | Path, settings: Settings) -> Task:
    """A built-in name comes first, then a file, then a name that a package has registered."""
    if isinstance(name, str) and name in NAMES:
        task: Task = BUILT_IN[name.partition("/")[0]].load(name)
        return task
    path = path_of(name)
    if path.suffix.lower() in task_file.SUFFIXES:
        return task_file.load_task_file(path, settings)
    if path.is_file() or suffix_of(path) in (*tables.SUFFIXES, *PROSE):
        return load_file(path, settings)
    installed = _installed()
    if name in installed:
        return _load_installed(installed[str(name)])
    known = [*NAMES, *installed]
    raise unknown("task", str(name), known, otherwise="a file, or what 'measurand tasks' lists")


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
        for name, point in _installed().items()
    ]


def _summary(name: str, module: ModuleType) -> str:
    usual = str(module.__doc__).partition("\n")[0].partition(": ")[2].partition(" (")[0]
    return str(getattr(module, "SUMMARIES", {}).get(name, usual))


def _installed() -> dict[str, EntryPoint]:
    return {p.name: p for p in entry_points(group=ENTRY_POINTS) if p.name not in BUILT_IN}


def _load_installed(point: EntryPoint) -> Task:
    try:
        found = point.load()
        task = found() if callable(found) else found
    except Exception as error:  # Another package's code.
        raise UsageError(f"Cannot load the task {point.name} ({point.value}): {error}") from error
    if not isinstance(task, Task):
        raise UsageError(f"{point.value} must be a measurand.Task, or a function that gives one.")
    return task
