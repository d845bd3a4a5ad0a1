"""What another package builds on, to add a task, a readout, a back end, a factor or a study.

docs/extending.md says how, and examples/plugin adds one of each. These names keep working in later
releases. Of their attributes and methods, that holds for those that the page names.
"""

from measurand.analysis.estimates import rate
from measurand.backends.protocol import (
    Backend,
    Distribution,
    Failure,
    Generate,
    Generated,
    Lack,
    NextToken,
    Request,
    Score,
    Scored,
)
from measurand.core.records import Analysis, Item, Prompt, Reading, Run, Status
from measurand.core.settings import MODEL_SETTINGS, Settings
from measurand.prompts.style import Style
from measurand.readouts import ReadoutOption
from measurand.readouts.base import Readout
from measurand.readouts.text import Text
from measurand.report.default_view import default_view
from measurand.report.view import Answer, ExitStatus, View
from measurand.session.command import command
from measurand.session.parameters import ModelLike
from measurand.session.session import Session
from measurand.session.study import Study
from measurand.studies.audit.factor import Baseline, Factor
from measurand.tasks.task import Subtask, Task

__all__ = [
    "MODEL_SETTINGS",
    "Analysis",
    "Answer",
    "Backend",
    "Baseline",
    "Distribution",
    "ExitStatus",
    "Factor",
    "Failure",
    "Generate",
    "Generated",
    "Item",
    "Lack",
    "ModelLike",
    "NextToken",
    "Prompt",
    "Reading",
    "Readout",
    "ReadoutOption",
    "Request",
    "Run",
    "Score",
    "Scored",
    "Session",
    "Settings",
    "Status",
    "Study",
    "Style",
    "Subtask",
    "Task",
    "Text",
    "View",
    "command",
    "default_view",
    "rate",
]
