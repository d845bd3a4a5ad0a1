"""Import a function by its name, and name one that was given as an object."""

import inspect
import os
import re
import sys
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.hashes import digest

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_IMPORT_NAME = re.compile(rf"(?:{_DOTTED}|.+\.py):{_DOTTED}")
_SCALAR = str | int | float | None


def is_import_name(name: str) -> bool:
    """package.module:function or bot.py:function, unless a model's folder is called so."""
    return bool(_IMPORT_NAME.fullmatch(name)) and not os.path.isdir(name)  # noqa: PTH112


def import_function(name: str) -> object:
    """As under `python -m`, the current directory can be imported from."""
    source, _, attribute = name.rpartition(":")
    _add_to_path(Path.cwd())
    try:
        module = _run_file(Path(source)) if source.endswith(".py") else import_module(source)
    except (Exception, SystemExit) as error:  # The user's code.
        advice = ""
        if isinstance(error, ModuleNotFoundError) and error.name == source:
            advice = f" For a model behind a server, write openai:{name} and give --base-url."
        raise UsageError(
            f"Cannot import {source}: {type(error).__name__}: {error}.{advice}"
        ) from error
    try:
        return attrgetter(attribute)(module)
    except AttributeError:
        raise UsageError(f"{source} has no {attribute}. Name a function after the colon.") from None


def _add_to_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _run_file(path: Path) -> ModuleType:
    path = path.expanduser().resolve(strict=True)
    _add_to_path(path.parent)
    # Named for its path, so that old/bot.py and new/bot.py are two modules.
    spec = spec_from_file_location(f"{path.stem}_{digest(str(path))[:8]}".replace(".", "_"), path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def name_of(function: Any) -> str:
    if isinstance(function, partial):
        return name_of(function.func)
    if inspect.ismethod(function):
        return function.__qualname__.rpartition("<locals>.")[2]
    return str(getattr(function, "__name__", type(function).__name__))


def identity_of(function: Any) -> list[object]:
    """What tells two functions of one `model_version` apart, and is the same in every process."""
    if isinstance(function, partial):
        arguments = [*enumerate(function.args), *function.keywords.items()]
        scalars = [repr(pair) for pair in arguments if isinstance(pair[1], _SCALAR)]
        return [*identity_of(function.func), *scalars]
    named = function if hasattr(function, "__qualname__") else type(function)
    file = getattr(inspect.getmodule(named), "__file__", None)
    identity: list[object] = [file and str(Path(file).resolve()), named.__qualname__]
    if named.__name__ == "<lambda>":
        # All lambdas have one name, so their code stands in for it.
        code = inspect.unwrap(named).__code__
        constants = [repr(value) for value in code.co_consts if isinstance(value, _SCALAR)]
        identity += [code.co_code.hex(), code.co_names, code.co_freevars, constants]
    return identity
