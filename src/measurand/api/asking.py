"""run: a model's scores on some tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from measurand.analysis import benchmark
from measurand.api.collecting import few_collections
from measurand.api.planning import TaskLike, load_tasks, make_plan
from measurand.api.session import Outcome, Session
from measurand.backends.protocol import Backend
from measurand.core.options import Options, parse_settings
from measurand.core.records import Result
from measurand.core.settings import Settings
from measurand.core.storage import Location
from measurand.runs import folder
from measurand.session.models import running


@few_collections()
def run(
    tasks: TaskLike | Sequence[TaskLike],
    model: Location | Backend,
    *,
    out: Location | None = None,
    **options: Unpack[Options],
) -> Result:
    """Score `model` on `tasks` by each readout, and say whether the readouts agree.

    A task is a name, a file or a `Task`. The options are the command line's flags.
    """
    settings = parse_settings(options)
    folder.prepare(Path(out or "runs"))
    return conduct_run(tasks, model, settings).saved(out)


def conduct_run(
    tasks: TaskLike | Sequence[TaskLike], model: Location | Backend, settings: Settings
) -> Outcome:
    session = Session(make_plan(load_tasks(tasks, settings), settings), tasks, model)
    trials = session.plan.trials(chat=session.chat)
    with running(session.backend, settings) as runner:
        readings = runner.read(trials)
        session.note_work(trials, runner)
    table = session.tabulate(trials, readings)
    return session.outcome("run", table, benchmark.analyse(table))
