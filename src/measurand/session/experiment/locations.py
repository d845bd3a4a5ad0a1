"""What the names in an experiment file stand for. Its paths start at its own folder."""

import re
from collections.abc import Mapping
from glob import escape, glob
from pathlib import Path
from typing import Any

from measurand.backends.endpoint.names import PREFIX, endpoint_path
from measurand.backends.function.names import is_import_name
from measurand.backends.served.address import api_of
from measurand.bridge.tasks import PREFIX as LM_EVAL
from measurand.checks.notation import parse_check
from measurand.core.errors import UsageError
from measurand.files.sources import path_of
from measurand.session.experiment.plan import HELPERS
from measurand.tasks.builtin import NAMES

_CONFIGS = ("config.json", "adapter_config.json")
_STEP = re.compile(r"(?i)(?:step|checkpoint|ckpt|iter(?:ation)?)s?[-_=]?(\d+)")


def model_in(folder: Path, name: str) -> str:
    """Also for tools, which are a file or a Python name."""
    if api_of(name) or folder == Path():
        return name
    if name.casefold().startswith(PREFIX):
        return PREFIX + str(folder / path_of(name[len(PREFIX) :]))
    if is_import_name(name):
        source, _, function = name.rpartition(":")
        is_file = source.endswith(".py")
        file = folder / path_of(source if is_file else f"{source.replace('.', '/')}.py")
        return f"{file}:{function}" if is_file or file.is_file() else name
    there = folder / path_of(name)
    return str(there) if there.exists() or name.startswith(".") or endpoint_path(name) else name


def task_in(folder: Path, name: str) -> str:
    if name in NAMES:
        return name
    if name.startswith(LM_EVAL):
        there = folder / name.removeprefix(LM_EVAL)
        return f"{LM_EVAL}{there}" if there.is_file() else name
    there = folder / path_of(name)
    return str(there) if there.exists() or there.suffix else name


def settings_in(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    found = dict(settings)
    for name in (*HELPERS, "tools", "corrections"):
        if isinstance(value := found.get(name), str) and value:
            is_table = name == "corrections"
            found[name] = str(folder / path_of(value)) if is_table else model_in(folder, value)
        elif value and name in HELPERS:
            raise UsageError(f"{name} must be a model's name.")
    if checks := found.get("check"):
        # As a task file's checks, they read no file outside the folder, and import nothing unasked.
        each = checks if isinstance(checks, list) else [checks]
        found["check"] = [parse_check(check, folder=folder) for check in each]
    return found


def checkpoints_in(folder: Path, pattern: str) -> dict[Path, int | None]:
    """With their steps, in order. `pattern` is their parent folder, or has wildcards."""
    there = folder / path_of(pattern)
    wanted = str(Path(escape(str(folder))) / path_of(pattern))
    paths = there.iterdir() if there.is_dir() else map(Path, glob(wanted))  # noqa: PTH207
    steps = {x: _step(x.name) for x in paths if any((x / name).is_file() for name in _CONFIGS)}
    if not steps:
        raise UsageError(f"{there} holds no checkpoint: a folder with {' or '.join(_CONFIGS)}.")
    order = sorted(steps, key=lambda x: (steps[x] is None, steps[x] or 0, x))
    return {path: steps[path] for path in order}


def _step(name: str) -> int | None:
    numbers = _STEP.findall(name) or re.findall(r"\d+", name)
    return int(numbers[-1]) if numbers else None
