"""Several runs from one call: of a list of models, or of an experiment file."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from measurand.core.errors import UsageError
from measurand.core.records import Run
from measurand.session.command import Command
from measurand.session.study import Study

if TYPE_CHECKING:
    from measurand.session.build import Build


def _refuse_analysis(_: Run) -> NoReturn:
    raise UsageError("That is an experiment's folder. Name one of the runs inside it.")


STUDY = Study("experiment", _refuse_analysis, Study.in_package(__package__).view)


def spread(command: Command, given: Mapping[str, Any], build: "Build | None") -> Any:
    """For `run` and `audit`. One model, with no experiment file, is an ordinary run.

    So are two models that `run` is to settle between.
    """
    from measurand.session.experiment import of_file, of_models

    for flag in ("margin", "budget") if "settle" in command.parameters else ():
        if given.get(flag) not in (None, [], ()) and not given.get("settle"):
            raise UsageError(f"--{flag} is for --settle. Give that too.")
    name = "tasks" if "tasks" in command.parameters else "task"
    tasks = command.parameters[name].checked(given.get(name))
    given, models = {**given, name: tasks}, of_models.labelled_models(given.get("model"))
    if "settle" in command.parameters and given.get("settle"):
        return command.call_once(given, build=build)
    if path := of_file.experiment_among(tasks if name == "tasks" else [tasks]):
        plan = partial(of_file.planned, command, given, path)
    elif given.get("allow_key"):
        raise UsageError("--allow-key is for an experiment file, and none is named.")
    elif len(models) > 1:
        plan = partial(of_models.planned, command, given, models)
    else:
        (model,) = models.values()
        return command.call_once(given | {"model": model}, build=build)
    from measurand.session.experiment.conducting import conduct

    return conduct(
        plan(), build, dry_run=command.parameters["dry_run"].checked(given.get("dry_run"))
    )
