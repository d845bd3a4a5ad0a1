"""measurand audit and measurand demo"""

from importlib.resources import as_file, files

from measurand.core.records import Result
from measurand.session.command import BUILD_FLAGS, Session, command
from measurand.session.experiment import spread
from measurand.session.parameters import ModelLike, ModelsLike, TaskLike
from measurand.session.study import Study
from measurand.studies.audit.settings import AuditSettings

STUDY = Study.in_package(__package__)
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@command(
    STUDY,
    example="measurand audit my_questions.csv -m HuggingFaceTB/SmolLM2-360M-Instruct",
    settings=AuditSettings.model_fields,
    settings_class=AuditSettings,
    asks=True,
    saves="always",
    spread=spread,
    options=BUILD_FLAGS,
)
def audit(session: Session, task: TaskLike, model: ModelsLike) -> Result:
    """Vary the harness's choices one at a time, and say how much of the score is the model's.

    From Python, the task may also be a `Task`, a list of items or rows, and the model a function or
    a loaded transformers model. Several models may be in a list, or in a dict by their labels.

    Args:
        task: A task's name, lm-eval:TASK, a task file, or a file of questions.
    """
    from measurand.studies.audit.asking import run_audit

    return run_audit(session, task, model)


@command(
    STUDY,
    name="demo",
    example="measurand demo",
    settings=AuditSettings.model_fields,
    settings_class=AuditSettings,
    asks=True,
    saves="always",
)
def demo(session: Session, model: ModelLike = DEMO_MODEL) -> Result:
    """Audit a small model on the bundled, model-written questions: by default, for order alone.

    Args:
        model: Any model that `audit` takes.
    """
    from measurand.studies.audit.asking import run_audit

    with as_file(files("measurand.tasks") / "demo_model_written.csv") as questions:
        return run_audit(session, questions, model, default_factors="order")
