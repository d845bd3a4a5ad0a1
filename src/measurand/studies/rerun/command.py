"""measurand rerun"""

from collections.abc import Mapping
from typing import Annotated, Any

from measurand.core.records import Result
from measurand.core.settings import REACH_SETTINGS
from measurand.session.command import Session, command
from measurand.session.parameters import Flag, ModelLike, RunLike, TasksLike
from measurand.session.study import Study, no_analysis


@command(
    Study("rerun", no_analysis, Study.in_package(__package__).view),
    example="measurand rerun runs/old",
    # What a manifest may not decide, or may have moved.
    settings=(
        *(*REACH_SETTINGS, "allow_code", "allow_import", "trust_remote_code"),
        *("extractor", "matcher", "judge", "tools", "corrections"),
    ),
    asks=True,
    saves="always",
)
def rerun(
    session: Session,
    run: RunLike,
    *,
    model: ModelLike = None,
    tasks: Annotated[TasksLike, Flag(("--task",))] = None,
    inputs: Annotated[Mapping[str, Any] | None, Flag(python_only=True)] = None,
) -> Result:
    """Repeat a run with no cache, and say what differs in the environment and the answers.

    Args:
        run: The folder of any command that asked a model.
        model: The model again, if it has moved, or was a function or another Python object.
        tasks: Each task again, or the command's first file, if it has moved or was in memory.
        inputs: Any other argument of the command that has moved or was in memory, by its name.
    """
    from measurand.studies.rerun.repeating import repeat

    return repeat(session, run, model, tasks, inputs or {})
