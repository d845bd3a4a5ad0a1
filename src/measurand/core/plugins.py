"""What other packages offer through entry points. Nothing is imported until it is used."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import EntryPoint, entry_points
from typing import Literal, TypeVar

from measurand.core.errors import UsageError

Group = Literal["tasks", "readouts", "backends", "factors", "studies"]
T = TypeVar("T")


def installed(group: Group) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"measurand.{group}")}


def imported(point: EntryPoint) -> object:
    with _blaming(point):
        return point.load()


def load(point: EntryPoint, kind: type[T]) -> T:
    """The entry point names an object of this `kind`, or a function that makes one."""
    offered = imported(point)
    if callable(offered) and not isinstance(offered, kind):
        with _blaming(point):
            offered = offered()
    if not isinstance(offered, kind):
        raise UsageError(f"{about(point)} must be a measurand.extend.{kind.__name__}.")
    return offered


def about(point: EntryPoint) -> str:
    return f"{point.name} ({point.value}, in {point.group})"


@contextmanager
def _blaming(point: EntryPoint) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Another package's code.
        raise UsageError(f"Cannot load {about(point)}: {error}") from error
