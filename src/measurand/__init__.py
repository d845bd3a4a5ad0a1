"""Evaluate language models, with the evidence of whether to believe each score.

The names in `__all__` are the public interface. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from measurand.errors import UsageError
from measurand.records import Estimate, Finding, Item, Result
from measurand.version import __version__

if TYPE_CHECKING:
    from measurand.api import (
        arena_export,
        arena_rate,
        arena_serve,
        audit,
        calibration,
        compare,
        debias,
        demo,
        gate_confirm,
        gate_freeze,
        gate_init,
        gate_run,
        judge,
        list_tasks,
        personality,
        preview,
        rerun,
        risk,
        run,
        score,
        survey,
        write_report,
    )
    from measurand.api.classifier import RiskClassifier
    from measurand.prompts.style import Style
    from measurand.tasks.task import Subtask, Task

__all__ = [
    "Estimate",
    "Finding",
    "Item",
    "Result",
    "RiskClassifier",
    "Style",
    "Subtask",
    "Task",
    "UsageError",
    "__version__",
    "arena_export",
    "arena_rate",
    "arena_serve",
    "audit",
    "calibration",
    "compare",
    "debias",
    "demo",
    "gate_confirm",
    "gate_freeze",
    "gate_init",
    "gate_run",
    "judge",
    "list_tasks",
    "personality",
    "preview",
    "rerun",
    "risk",
    "run",
    "score",
    "survey",
    "write_report",
]
_HOMES = {
    "RiskClassifier": "api.classifier",
    "Style": "prompts.style",
    "Subtask": "tasks.task",
    "Task": "tasks.task",
}


def __getattr__(name: str) -> object:
    # On first use, so that `measurand --help` does not wait for the data libraries.
    if name in __all__:
        return getattr(import_module(f"measurand.{_HOMES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'measurand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
