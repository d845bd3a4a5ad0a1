"""The public functions. Each runs a study, and most write its folder."""

from measurand.api.asking import audit, demo, run
from measurand.api.listing import list_tasks, preview
from measurand.api.scoring import score

__all__ = ["audit", "demo", "list_tasks", "preview", "run", "score"]
