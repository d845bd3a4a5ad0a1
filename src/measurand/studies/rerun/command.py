"""measurand rerun"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from measurand.core.records import Result
from measurand.core.settings import REACH_SETTINGS
from measurand.session.command import Command, Session, command
from measurand.session.parameters import Flag, ModelsLike, RunLike, TasksLike
from measurand.session.study import Study, no_analysis

if TYPE_CHECKING:
    from measurand.session.build import Build


def _spread(rerun: Command, given: Mapping[str, Any], _: "Build | None") -> Any:
    from measurand.studies.rerun.experiments import repeat_all

    return repeat_all(rerun, given)


@command(
    Study("rerun", no_analysis, Study.in_package(__package__).view),
    example="measurand rerun runs/old",
    # What a manifest may not decide, or may have moved.
    settings=(
        *(*REACH_SETTINGS, "allow_code", "allow_import", "trust_remote_code"),
        *("extractor", "matcher", "judge", "tools", "corrections", "extra_body"),
    ),
    asks=True,
    saves="always",
    spread=_spread,
)
def rerun(
    session: Session,
    run: RunLike,
    *,
    model: ModelsLike = None,
    tasks: Annotated[TasksLike, Flag(("--task",))] = None,
    inputs: Annotated[Mapping[str, Any] | None, Flag(python_only=True)] = None,
) -> Result:
    """Repeat a run with no cache, and say what differs in the environment and the answers.

    Args:
        run: The folder of any command that asked a model, or of an experiment.
        model: The model again, if it has moved, or was a function or another Python object.
            For an experiment, repeat it for each function and endpoint file.
        tasks: Each task again, or the command's first file, if it has moved or was in memory.
        inputs: Any other argument of the command that has moved or was in memory, by its name.
    """
    from measurand.studies.rerun.repeating import repeat

    return repeat(session, run, model, tasks, inputs or {})
