"""The public functions. Each runs a study, and most write its folder."""

from measurand.api.asking import run
from measurand.api.auditing import audit, demo
from measurand.api.calibrating import calibration
from measurand.api.comparing import compare
from measurand.api.debiasing import debias
from measurand.api.drafting import gate_init
from measurand.api.forecasting import risk
from measurand.api.freezing import gate_freeze
from measurand.api.judging import judge
from measurand.api.listing import list_tasks, preview
from measurand.api.profiling import personality
from measurand.api.rating import arena_export, arena_rate
from measurand.api.reporting import write_report
from measurand.api.rerunning import rerun
from measurand.api.scoring import score
from measurand.api.screening import gate_confirm, gate_run
from measurand.api.serving import arena_serve
from measurand.api.surveying import survey

__all__ = [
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
