"""What other installed packages offer through entry points. Nothing is imported until it is used."""

from importlib.metadata import EntryPoint, entry_points
from typing import Literal, TypeVar

from measurand.core.errors import UsageError

Group = Literal["tasks", "readouts", "backends", "factors", "studies"]
T = TypeVar("T")


def installed(group: Group) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"measurand.{group}")}


def load(point: EntryPoint, kind: type[T]) -> T:
    """The entry point names an object of this `kind`, or a function that makes one."""
    about = f"{point.name} ({point.value}, in {point.group})"
    try:
        offered = point.load()
        if callable(offered) and not isinstance(offered, kind):
            offered = offered()
    except Exception as error:  # Another package's code.
        raise UsageError(f"Cannot load {about}: {error}") from error
    if not isinstance(offered, kind):
        raise UsageError(f"{about} must be a measurand.extend.{kind.__name__}.")
    return offered
