"""The public functions. Each runs a study, and most write its folder."""

from measurand.api.asking import run
from measurand.api.auditing import audit, demo
from measurand.api.comparing import compare
from measurand.api.listing import list_tasks, preview
from measurand.api.reporting import write_report
from measurand.api.rerunning import rerun
from measurand.api.scoring import score

__all__ = [
    "audit",
    "compare",
    "demo",
    "list_tasks",
    "preview",
    "rerun",
    "run",
    "score",
    "write_report",
]
