"""Evaluate language models, with the evidence of whether to believe each score.

The names in `__all__` are the public interface. Every other module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from measurand.errors import UsageError
from measurand.records import Estimate, Finding, Item, Result
from measurand.version import __version__

if TYPE_CHECKING:
    from measurand.api.asking import run
    from measurand.api.auditing import audit, demo
    from measurand.api.calibrating import calibration
    from measurand.api.classifier import RiskClassifier
    from measurand.api.comparing import compare
    from measurand.api.debiasing import debias
    from measurand.api.drafting import gate_init
    from measurand.api.examining import health
    from measurand.api.forecasting import risk
    from measurand.api.freezing import gate_freeze
    from measurand.api.judging import judge
    from measurand.api.listing import list_tasks, preview
    from measurand.api.profiling import personality
    from measurand.api.ranking import rank
    from measurand.api.rating import arena_export, arena_rate
    from measurand.api.reporting import write_report
    from measurand.api.rerunning import rerun
    from measurand.api.scoring import score
    from measurand.api.screening import gate_confirm, gate_run
    from measurand.api.serving import arena_serve
    from measurand.api.surveying import survey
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
    "health",
    "judge",
    "list_tasks",
    "personality",
    "preview",
    "rank",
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
    "arena_export": "api.rating",
    "arena_rate": "api.rating",
    "arena_serve": "api.serving",
    "audit": "api.auditing",
    "calibration": "api.calibrating",
    "compare": "api.comparing",
    "debias": "api.debiasing",
    "demo": "api.auditing",
    "gate_confirm": "api.screening",
    "gate_freeze": "api.freezing",
    "gate_init": "api.drafting",
    "gate_run": "api.screening",
    "health": "api.examining",
    "judge": "api.judging",
    "list_tasks": "api.listing",
    "personality": "api.profiling",
    "preview": "api.listing",
    "rank": "api.ranking",
    "rerun": "api.rerunning",
    "risk": "api.forecasting",
    "run": "api.asking",
    "score": "api.scoring",
    "survey": "api.surveying",
    "write_report": "api.reporting",
}


def __getattr__(name: str) -> object:
    # On first use, so that a command waits only for the libraries that it needs.
    if name in _HOMES:
        return getattr(import_module(f"measurand.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'measurand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
