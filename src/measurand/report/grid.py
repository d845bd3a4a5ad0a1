"""A table of estimates, before any view has formatted it."""

from dataclasses import dataclass, field

from measurand.core.records import Estimate, Level


@dataclass(frozen=True)
class Grid:
    """`cells[row][column]`. `breakdown` names the label that the rows go by, if there is one.

    `levels` say, by row and column, how a cell stands against a threshold. `order` is that of the
    columns, where it is not the order in which they were filled.
    """

    title: str
    cells: dict[str, dict[str, Estimate]] = field(default_factory=dict)
    breakdown: str | None = None
    notes: list[str] = field(default_factory=list)
    levels: dict[tuple[str, str], Level] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return self.order or list(
            dict.fromkeys(column for row in self.cells.values() for column in row)
        )

    def put(self, row: str, column: str, found: Estimate) -> None:
        self.cells.setdefault(row, {})[column] = found
