"""A chart, ready for the page. Matplotlib is imported only if there is one to draw."""

from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True)
class Matrix:
    """`counts[first token][written answer]`."""

    columns: list[str]
    counts: dict[str, dict[str, int]]
    most: int


@dataclass(frozen=True)
class Chart:
    section: str
    caption: str
    svg: str = ""
    matrix: Matrix | None = None


def draw() -> ModuleType:
    from measurand.report import drawing

    return drawing
