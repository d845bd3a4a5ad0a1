"""The kinds of figure that a chart may hold, as plain data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from measurand.core.phrases import Bounded

# With more rows than this, a table serves better than a chart.
MOST_CHART_ROWS = 60
# Points by the name of their series, and then of their row.
Series = Mapping[str, Mapping[str, Bounded]]


@dataclass(frozen=True)
class Intervals:
    """A dot and its interval for each row, in panels side by side.

    `sections` are the rows with a rule above them. `lines` and `limits` go by panel.
    """

    rows: Sequence[str]
    panels: Series
    _: KW_ONLY
    hollow: Collection[str] = ()
    sections: Sequence[int] = ()
    lines: Mapping[str, float | None] = field(default_factory=dict)
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    percent: bool = True


@dataclass(frozen=True)
class Bars:
    """Shares with their intervals, a group of bars for each row. `line` is dashed."""

    series: Series
    line: float | None = None


@dataclass(frozen=True)
class Dots:
    """Several series on the same rows. `line` is dashed."""

    series: Series
    line: float | None = None
    _: KW_ONLY
    percent: bool = False


@dataclass(frozen=True)
class Reliability:
    """Each bin has confidence, value, low, high and n. `x` and `y` name the axes."""

    bins: Sequence[Mapping[str, float]]
    x: str
    y: str


@dataclass(frozen=True)
class Curves:
    series: Mapping[str, Sequence[tuple[float, float]]]
    x: str
    y: str


@dataclass(frozen=True)
class BudgetCurves:
    """By series, a share at each budget, shaded from `least` up to `most`."""

    budgets: Sequence[float]
    least: Mapping[str, Sequence[float]]
    most: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class NamedPoints:
    series: Mapping[str, Mapping[str, tuple[float, float]]]
    x: str
    y: str


@dataclass(frozen=True)
class Histograms:
    """Counts of scores in equal bins from 0 to 1."""

    series: Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Point:
    """A value with its interval, and the letters of its marks."""

    value: float | None
    low: float | None
    high: float | None
    marks: str = ""
    filled: bool = True
    by: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Scoreboard:
    """Every model's score in a panel for each task. `percent` are the panels of shares."""

    rows: Sequence[str]
    panels: Mapping[str, Mapping[str, Point]]
    percent: Collection[str]


@dataclass(frozen=True)
class Checkpoints:
    """By panel and then by series: at each place on the x axis a score, and under it a change.

    `levels` are the scores of models that have no place. `ticks` name the places, where those are
    no counts of `x`. `percent` are the panels of shares.
    """

    scores: Mapping[str, Mapping[str, Mapping[int, Point]]]
    changes: Mapping[str, Mapping[str, Mapping[int, Point]]]
    levels: Mapping[str, Mapping[str, Point]]
    x: str
    ticks: Sequence[str]
    percent: Collection[str]


@dataclass(frozen=True)
class Shaded:
    """A heatmap's cell. `shade` runs from -1, against, to 1, for. `hint` shows on pointing."""

    text: str = ""
    shade: float = 0.0
    hint: str = ""


@dataclass(frozen=True)
class Heatmap:
    """`title` says what the columns are, and `corner` what the rows are. Also a block of a view."""

    title: str
    columns: Sequence[str]
    rows: Mapping[str, Sequence[Shaded]]
    corner: str = ""


Drawn = (
    (Intervals | Bars | Dots | Reliability | Curves | BudgetCurves | NamedPoints | Histograms)
    | Scoreboard
    | Checkpoints
)
Figure = Drawn | Heatmap
