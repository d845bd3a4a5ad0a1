"""The kinds of argument that commands take: how each is checked, typed as a flag and recorded."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Result
from measurand.files.sources import ROWS_ACCEPTED, as_list, is_rows, path_of


@dataclass(frozen=True)
class Takes:
    """`accepted` says in words what `holds` lets through.

    `rerun` looks for an input where the run was made, and leaves an output out. With `many`, one
    value or several are taken, and the command gets a list. `typed_as` is the flag's type.
    """

    accepted: str
    holds: Callable[[object], bool]
    use: Literal["model", "input", "output", "value"] = "input"
    many: bool = False
    typed_as: type = Path
    hashed: bool = True


@dataclass(frozen=True)
class Flag:
    """Where the command line differs from the function.

    `spreads` lets `--runs a b` stand for `--runs a --runs b`, as a shell's `runs/*` needs.
    `trailing` names a hidden last argument, whose words are added to the flag's values.
    `repeats` gives the command a list of the flag's values.
    """

    names: tuple[str, ...] = ()
    envvar: str | None = None
    panel: str | None = None
    spreads: bool = False
    python_only: bool = False
    trailing: str = ""
    repeats: bool = False


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


# Opening a model, and loading a task, say what is wrong with one.
MODEL = Takes("a model", lambda _: True, "model", typed_as=str, hashed=False)
TASK = Takes("a task", lambda _: True, typed_as=str, hashed=False)
FILE = Takes("a path", is_path)
RUN = Takes("a run folder's path or a Result", lambda x: is_path(x) or isinstance(x, Result))
TABLE = Takes(f"a path, a Result, or rows: {ROWS_ACCEPTED}", lambda x: RUN.holds(x) or is_rows(x))
NAMES = Takes(
    "a text with commas, or a list of names",
    lambda x: all(isinstance(name, str) for name in as_list(x)),
    "value",
    typed_as=str,
)

ModelLike = Annotated[Any, MODEL, Flag(("--model", "-m"))]
ModelsLike = Annotated[Any, MODEL, Flag(("--model", "-m"), repeats=True)]
TaskLike = Annotated[Any, TASK]
TasksLike = Annotated[Any, replace(TASK, many=True)]
TableLike = Annotated[Any, TABLE]
TablesLike = Annotated[Any, replace(TABLE, many=True)]
RunLike = Annotated[str | Path | Result, RUN]
RunsLike = Annotated[Any, replace(RUN, many=True)]
InputFile = Annotated[str | Path, FILE]
OutputFile = Annotated[str | Path, replace(FILE, use="output")]
Names = Annotated[Any, NAMES]


@dataclass(frozen=True)
class Parameter:
    """One of a command's own. `plain` is its type without markers, and `takes` None for a value."""

    name: str
    default: Any
    is_positional: bool
    plain: Any
    takes: Takes | None
    flag: Flag

    @classmethod
    def of(cls, declared: inspect.Parameter, hint: Any) -> "Parameter":
        plain, markers = _unwrapped(hint)
        last = {type(marker): marker for marker in markers}
        is_positional = declared.kind != declared.KEYWORD_ONLY
        takes, flag = last.get(Takes), last.get(Flag, Flag())
        return cls(declared.name, declared.default, is_positional, plain, takes, flag)

    @property
    def is_required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def use(self) -> str:
        return self.takes.use if self.takes else "value"

    def checked(self, given: Any) -> Any:
        """None stands for the default, and so does an empty path, which would be this folder."""
        is_empty = self.use in ("input", "output") and isinstance(given, str) and not given
        if not self.is_required and (given is None or given is self.default or is_empty):
            return self.default
        if self.takes is NAMES and not isinstance(given, str):
            # A generator can be read only once.
            given = as_list(given)
        if self.takes is None:
            return given if self.flag.python_only else self._checked_value(given)
        values = as_list(given) if self.takes.many else [given]
        for value in values:
            if isinstance(value, Mapping) and self.takes.use == "input":
                # In a list of tasks or tables, it would pass for a table of one row.
                raise self._wrong(value, f"no dict. Give a path, or rows: {ROWS_ACCEPTED}")
            if not self.takes.holds(value):
                several = ", or a list of those" if self.takes.many else ""
                raise self._wrong(value, f"{self.takes.accepted}{several}")
        return values if self.takes.many else given

    def _checked_value(self, given: object) -> Any:
        adapter = TypeAdapter(self.plain, config=ConfigDict(coerce_numbers_to_str=True))
        try:
            return adapter.validate_python(given)
        except ValidationError as error:
            raise self._wrong(
                given, error.errors()[0]["msg"].removeprefix("Input should be ")
            ) from None

    def _wrong(self, given: object, accepted: str) -> UsageError:
        shown = type(given).__name__
        if isinstance(given, str | int | float | list | tuple):
            shown += " " + shortened(repr(given), 40)
        return UsageError(f"{self.name} takes {accepted}. It got {shown}.")

    def recorded(self, given: Any) -> Any:
        """As JSON, or `IN_MEMORY` for what has no name to find it by."""
        if not (self.takes and self.takes.many):
            return _recorded(given, self.use)
        values = [_recorded(value, self.use) for value in given or ()]
        return IN_MEMORY if IN_MEMORY in values else values


IN_MEMORY = {"in_memory": True}


def _recorded(given: object, use: str) -> Any:
    if isinstance(given, Result):
        return str(path_of(given))
    if isinstance(given, os.PathLike):
        return os.fspath(given)
    if isinstance(given, str | int | float | None):
        return given
    if isinstance(given, list | tuple) and (use in ("value", "model") or not given):
        values = [_recorded(value, use) for value in given]
        return IN_MEMORY if IN_MEMORY in values else values
    return IN_MEMORY


def _unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """A type without `| None` and `Annotated`, and the markers that those held."""
    if get_origin(hint) is Annotated:
        plain, markers = _unwrapped(get_args(hint)[0])
        return plain, [*markers, *get_args(hint)[1:]]
    members = [member for member in get_args(hint) if member is not NoneType]
    if get_origin(hint) in (Union, UnionType) and len(members) == 1:
        return _unwrapped(members[0])
    return hint, []
