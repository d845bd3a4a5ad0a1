"""What a study shows, as plain data. The terminal, the report and a notebook render any view."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from measurand.core.records import Estimate, Finding, Level
from measurand.report.figures import Figure, Heatmap

if TYPE_CHECKING:
    import polars as pl


class ExitStatus(IntEnum):
    OK = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


@dataclass(frozen=True)
class Answer:
    """The command's answer in plain words. `points` follow, under each heading or under ""."""

    level: Level
    headlines: Sequence[str]
    points: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Grid:
    """Estimates as `cells[row][column]`. A `breakdown` may be long, so it starts folded.

    `levels` say, by row and column, how a cell stands against a threshold. `order` is that of the
    columns, where it is not the order in which they were filled. `decimals` go by an estimate's
    name, and are 3 for any other.
    """

    title: str
    cells: dict[str, dict[str, Estimate]] = field(default_factory=dict)
    _: KW_ONLY
    breakdown: bool = False
    notes: list[str] = field(default_factory=list)
    levels: dict[tuple[str, str], Level] = field(default_factory=dict)
    order: Sequence[str] = ()
    decimals: Mapping[str, int] = field(default_factory=dict)

    @property
    def columns(self) -> Sequence[str]:
        return self.order or list(
            dict.fromkeys(column for row in self.cells.values() for column in row)
        )

    def put(self, row: str, column: str, estimate: Estimate) -> None:
        self.cells.setdefault(row, {})[column] = estimate


@dataclass(frozen=True)
class TextTable:
    """Rows of text or numbers, which are no estimates."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded: bool = False


@dataclass(frozen=True)
class Levels:
    """How each check came out, as `cells[check][column]`."""

    title: str
    columns: Sequence[str]
    cells: Mapping[str, Mapping[str, Level]]


@dataclass(frozen=True)
class Findings:
    """Each finding with the labels that tell it from the others.

    Where `shown` is a selection, `everything` is one step away in the report.
    """

    shown: Sequence[tuple[str, Finding]]
    everything: Sequence[tuple[str, Finding]] = ()


@dataclass(frozen=True)
class Lines:
    lines: Sequence[str]
    quiet: bool = False


@dataclass(frozen=True)
class Prompts:
    """Those of a dry run, with their whitespace made visible."""

    prompts: Sequence[Mapping[str, Any]]


Block = Grid | TextTable | Levels | Heatmap | Findings | Lines | Prompts


@dataclass(frozen=True)
class Chart:
    section: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class View:
    """The terminal shows `cautions`, `summary`, `checks` and last the `answer`.

    The report opens with the answer, the cautions and the checks, and has the `charts` and `tables`
    in place of the summary. `charts` takes the observations, and is called only for the report.
    """

    title: str
    subtitle: str = ""
    _: KW_ONLY
    answer: Answer | None = None
    cautions: Sequence[Block] = ()
    summary: Sequence[Block] = ()
    checks: Sequence[Block] = ()
    tables: Sequence[Block] = ()
    charts: Callable[["pl.DataFrame"], Iterable[Chart]] | None = None
    intervals: str = "Intervals are 95%, and taken over items."
    status: ExitStatus = ExitStatus.OK
