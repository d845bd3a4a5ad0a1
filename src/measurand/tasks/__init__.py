"""Find a task by its name or path."""

from collections.abc import Callable
from pathlib import Path

from measurand.errors import unknown
from measurand.settings import Settings
from measurand.tables import SUFFIXES
from measurand.tasks import arc, mmlu
from measurand.tasks.files import load_file
from measurand.tasks.task import Task

BUILT_IN: dict[str, Callable[[str], Task]] = {
    "arc-challenge": arc.load,
    **dict.fromkeys(mmlu.NAMES, mmlu.load),
}


def load_task(name: str | Path, settings: Settings) -> Task:
    if isinstance(name, str) and name in BUILT_IN:
        return BUILT_IN[name](name)
    path = Path(name).expanduser()
    if path.is_file() or path.suffix.lower() in SUFFIXES:
        return load_file(path, settings)
    raise unknown(
        "task", str(name), BUILT_IN, otherwise="mmlu, mmlu/SUBJECT, arc-challenge, a file"
    )
