"""A folder for each study, named for its command. This finds them, and those of other packages."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from measurand.core import plugins
from measurand.core.errors import UsageError
from measurand.session import experiment
from measurand.session.command import Command, command_of
from measurand.session.study import Study

BUILT_IN = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)


def commands_of(study: str) -> list[Command]:
    if study in BUILT_IN:
        functions = list(vars(import_module(f"{__name__}.{study}.command")).values())
    elif point := plugins.installed("studies").get(study):
        functions = [plugins.imported(point)]
        declared = command_of(functions[0])
        if declared is None or declared.study.name != study:
            raise UsageError(f"{point.value} must be made by @command, for a Study named {study}.")
    else:
        raise UsageError(f"The study {study!r} is not installed. Install the package that adds it.")
    return [declared for declared in map(command_of, functions) if declared]


def find_study(name: str) -> Study:
    return experiment.STUDY if name == experiment.STUDY.name else commands_of(name)[0].study


def study_that_shows(manifest: Mapping[str, Any]) -> Study:
    """A repeat holds the observations of one study, and the result of another."""
    if manifest["command"] == "rerun" and manifest["study"] != experiment.STUDY.name:
        return find_study("rerun")
    # The stored name may be a whole command's, as "arena rate" is.
    return find_study(manifest["study"].partition(" ")[0])
