"""What a study shows, as plain data. The terminal, the report and a notebook render any view."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from measurand.core.records import Estimate, Finding, Level, Run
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


@dataclass(frozen=True)
class Score:
    """A cell of `Standings`, as text. `margin` is the longer side of the `interval`.

    `standing` is "leader", "tied" or "behind", and `marks` are letters. A gap has no `value`.
    """

    value: str
    interval: str = ""
    standing: str | None = None
    marks: str = ""
    margin: str = ""
    by: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Standings:
    """Models by tasks. The last column is the mean if it `has_mean`. `notes` explain each mark."""

    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Score]]
    caption: Sequence[str]
    notes: Sequence[str]
    has_mean: bool = False

    def key(self, leader: str, tied: str) -> str:
        """What the two ways of setting a score mean, if any column has a leader."""
        if not any(score.standing for row in self.rows.values() for score in row):
            return ""
        return (
            f"{leader} leads its column; {tied} cannot be told from the leader by a paired test "
            "that allows for the number of models."
        )


Block = Grid | TextTable | Levels | Heatmap | Findings | Lines | Prompts


@dataclass(frozen=True)
class Chart:
    section: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class View:
    """Everywhere it opens with the `answer`, and goes on with the `standings` and `cautions`.

    The terminal then shows the `summary` and the `checks`, or `brief` in place of both. The report,
    and --verbose, show the checks and the `tables`. `charts` takes the observations, and is called
    only for the report. So is `items`, which may give the observations in the study's own words,
    with a column `facts` of JSON objects.
    """

    title: str
    subtitle: str = ""
    _: KW_ONLY
    answer: Answer | None = None
    standings: Standings | None = None
    cautions: Sequence[Block] = ()
    brief: Sequence[Block] = ()
    summary: Sequence[Block] = ()
    checks: Sequence[Block] = ()
    tables: Sequence[Block] = ()
    charts: Callable[["pl.DataFrame"], Iterable[Chart]] | None = None
    items: Callable[[Run], "pl.DataFrame"] | None = None
    intervals: str = "Intervals are 95%, and taken over items."
    status: ExitStatus = ExitStatus.OK
