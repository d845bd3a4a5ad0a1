"""Figures as Matplotlib draws them, and as inline SVG. Knows nothing of results.

Text takes its colour from the page, and the marks' colours suit a light page and a dark one.
"""

import io
import json
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import singledispatch
from itertools import cycle
from typing import Any
from urllib.parse import quote
from weakref import WeakKeyDictionary, proxy

import matplotlib as mpl
import numpy as np
from matplotlib.collections import Collection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from measurand.report import figures
from measurand.report.terminal_standings import distinct_labels
from measurand.report.text import one_line, told_apart

COLOURS = ("#2f7fd1", "#d9730d", "#1a9c77", "#b368c9", "#d1495b", "#a39a1c", "#3bb3c9")
MARKERS = "os^Dv<>x"
_DASHES = ("-", "--", "-.", ":")
GREY = "#8a939d"
# In inches: as wide as a phone shows at a readable size.
WIDTH, ROW, CHARACTER = 4.3, 0.2, 0.074
MOST_CHARACTERS = 26
PANELS_ACROSS = 4
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}
_RULED: dict[str, Any] = {"color": GREY, "linewidth": 0.5, "alpha": 0.3, "zorder": 0}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "measurand",
    # Embedded as TrueType, which publishers ask for, and which can be searched and copied.
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": GREY,
    "grid.alpha": 0.25,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}


# Each figure's marks, and their labels as item_links.js reads them. Only a page gets these.
_LINKS: WeakKeyDictionary[Figure, list[tuple[Any, list[str]]]] = WeakKeyDictionary()


def _link(figure: Figure, marks: Any, points: Iterable[object]) -> None:
    labels = [(dict(getattr(x, "by", {})), getattr(x, "name", "")) for x in points]
    if all(by for by, _ in labels):
        # A proxy, since the marks hold their figure.
        links = [f"#{quote(json.dumps(own))}" for own in labels]
        _LINKS.setdefault(figure, []).append((proxy(marks), links))


@contextmanager
def drawing() -> Iterator[None]:
    # The user's own matplotlib settings are set aside, and then restored.
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)  # type: ignore[arg-type]
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def svg(spec: figures.Drawn, *, linked: bool = False) -> str:
    stream, blank = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with drawing():
        figure = draw(spec)
        for marks, links in _LINKS.get(figure, ()) if linked else ():
            marks.set_urls(links) if isinstance(marks, Collection) else marks.set_url(links[0])
        figure.savefig(stream, format="svg", transparent=True, metadata=blank)
    return "<svg" + stream.getvalue().partition("<svg")[2]


def _label(text: str, *, end: bool = True) -> str:
    """Names of models and folders differ at their ends, and sentences at their starts."""
    if len(text := one_line(text)) <= MOST_CHARACTERS:
        return text
    return "\u2026" + text[1 - MOST_CHARACTERS :] if end else text[: MOST_CHARACTERS - 1] + "\u2026"


def _labels(names: Iterable[str], *, end: bool = True) -> list[str]:
    """Short, and no two the same."""
    whole = [one_line(name) for name in told_apart(names)]
    if len(set(labels := [_label(name, end=end) for name in whole])) == len(whole):
        return labels
    return distinct_labels(whole, [MOST_CHARACTERS] * len(whole))


def wrapped(text: str, width: int = MOST_CHARACTERS) -> str:
    return textwrap.fill(one_line(text), width)


def _in_full(names: Iterable[str], width: int) -> list[str]:
    return [wrapped(name, width) for name in told_apart(names)]


def _marker(number: int) -> str:
    return MARKERS[number % len(MARKERS)]


def _percent(axis: Any, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    _shares(axis)
    axis.grid(True)


@singledispatch
def draw(spec: object) -> Figure:
    raise TypeError(f"{spec!r} is no figure.")


@draw.register
def _intervals(spec: figures.Intervals) -> Figure:
    rows, panels = spec.rows, spec.panels
    names, height = _labels(rows), ROW * len(rows) + 0.55
    figure = Figure((WIDTH, height))
    left = (CHARACTER * max(map(len, names)) + 0.15) / WIDTH
    margins = {"left": left, "right": 0.955, "top": 1 - 0.25 / height, "bottom": 0.25 / height}
    axes = figure.subplots(1, len(panels), squeeze=False, gridspec_kw=margins | {"wspace": 0.25})
    titles = dict(zip(panels, _labels(panels), strict=True))
    for ax, (title, points), colour in zip(axes[0], panels.items(), cycle(COLOURS)):
        drawn = [
            (y, p.value, p.low, p.high, "none" if row in spec.hollow else colour)
            for y, row in enumerate(rows)
            if (p := points.get(row)) and p.value is not None
        ]
        if drawn:
            ys, values, lows, highs, fills = zip(*drawn, strict=True)
            ax.hlines(ys, lows, highs, color=colour, linewidth=1.3, alpha=0.7)
            dots = ax.scatter(values, ys, 22, facecolors=fills, edgecolors=colour, zorder=3)
            _link(figure, dots, (points[rows[y]] for y in ys))
        if (line := spec.lines.get(title)) is not None:
            ax.axvline(line, color=GREY, linewidth=1, linestyle="--")
        for section in spec.sections:
            ax.axhline(section - 0.5, color=GREY, linewidth=0.5, alpha=0.4)
        ax.set_yticks(
            range(len(rows)) if ax is axes[0, 0] else [], names if ax is axes[0, 0] else []
        )
        ax.set(title=titles[title], ylim=(len(rows) - 0.5, -0.5), xlim=spec.limits.get(title))
        ax.spines["left"].set_visible(False)
        ax.xaxis.grid(True)
        if spec.percent:
            _percent(ax.xaxis, 5 if len(panels) == 1 else 3)
    return figure


@draw.register
def _bars(spec: figures.Bars) -> Figure:
    series = spec.series
    groups = list(dict.fromkeys(group for points in series.values() for group in points))
    figure, width = Figure((WIDTH, 2.1)), 0.8 / len(series)
    ax = figure.add_axes((0.125, 0.12, 0.86, 0.74))
    for number, (name, points) in enumerate(zip(_labels(series), series.values(), strict=True)):
        known = [
            (x, p) for x, g in enumerate(groups) if (p := points.get(g)) and p.value is not None
        ]
        xs = [x - 0.4 + width * (number + 0.5) for x, _ in known]
        values, lows, highs = ([getattr(p, a) for _, p in known] for a in ("value", "low", "high"))
        bars = ax.bar(xs, values, width * 0.9, color=COLOURS[number % len(COLOURS)], label=name)
        for bar, (_, point) in zip(bars, known, strict=True):
            _link(figure, bar, [point])
        ax.vlines(xs, lows, highs, color=GREY, linewidth=1.2)
    if spec.line is not None:
        ax.axhline(spec.line, color=GREY, linewidth=1, linestyle="--")
    ax.set_xticks(range(len(groups)), _labels(groups))
    _percent(ax.yaxis, 4)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0, handlelength=1)
    return figure


@draw.register
def _reliability(spec: figures.Reliability) -> Figure:
    figure = Figure((WIDTH, 2.9))
    ax = figure.add_axes((0.17, 0.16, 0.77, 0.8))
    xs, ys, lows, highs, ns = (
        [b[k] for b in spec.bins] for k in ("confidence", "value", "low", "high", "n")
    )
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    ax.vlines(xs, lows, highs, color=COLOURS[0], linewidth=1.3, alpha=0.7)
    ax.scatter(xs, ys, [12 + 130 * n / sum(ns) for n in ns], COLOURS[0], zorder=3, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel=spec.x, ylabel=spec.y)
    _percent(ax.xaxis)
    _percent(ax.yaxis)
    return figure


@draw.register
def _curves(spec: figures.Curves) -> Figure:
    series = spec.series
    figure = Figure((WIDTH, 2.9))
    ax = figure.add_axes((0.17, 0.16, 0.8, 0.83 - 0.08 * -(-len(series) // 4)))
    lines = []
    for number, points in enumerate(series.values()):
        xs, ys = zip(*points, strict=True)
        colour, style = COLOURS[number % len(COLOURS)], _marker(number) + "-"
        lines += ax.plot(xs, ys, style, color=colour, markersize=3.5, linewidth=1)
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    ax.set(xlabel=spec.x, ylabel=spec.y)
    ax.grid(True)
    _legend(ax, lines, series)
    return figure


@draw.register
def _budget_curves(spec: figures.BudgetCurves) -> Figure:
    figure = Figure((WIDTH, 2.9))
    ax, lines = figure.add_axes((0.17, 0.16, 0.8, 0.8 - 0.07 * len(spec.least))), []
    for name, colour, style in zip(spec.least, cycle(COLOURS), cycle(_DASHES)):
        least, most = spec.least[name], spec.most[name]
        ax.fill_between(spec.budgets, least, most, color=colour, alpha=0.25, linewidth=0)
        lines += ax.plot(spec.budgets, least, style, color=colour, linewidth=1.5)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(lambda x, _: f"{x / 1024:g}k" if x >= 1024 else f"{x:g}")
    ax.set(xlabel="budget in tokens", ylabel="accuracy", ylim=(0, 1))
    ax.xaxis.grid(True)
    _percent(ax.yaxis)
    _legend(ax, lines, spec.least, columns=1)
    return figure


@draw.register
def _named_points(spec: figures.NamedPoints) -> Figure:
    series = spec.series
    figure = Figure((WIDTH, 4))
    ax, marks = figure.add_axes((0.15, 0.12, 0.82, 0.8)), []
    for points, colour, marker in zip(series.values(), cycle(COLOURS), cycle(MARKERS)):
        marks += ax.plot(*zip(*points.values(), strict=True), marker, color=colour, markersize=5)
        for name, at in zip(_labels(points), points.values(), strict=True):
            # Towards the middle, so that it stays in the figure.
            side, shift = ("left", 4) if at[0] < 0.5 else ("right", -4)
            ax.annotate(name, at, (shift, 2), textcoords="offset points", ha=side, size=7)
    ax.set(xlabel=spec.x, ylabel=spec.y, xlim=(0, 1), ylim=(0, None))
    ax.grid(True)
    _legend(ax, marks, series)
    return figure


def _legend(
    ax: Any, marks: Sequence[Any], names: Iterable[str], right: bool = False, columns: int = 4
) -> None:
    ax.legend(
        marks,
        _labels(names),
        loc="lower right" if right else "lower left",
        bbox_to_anchor=(int(right), 1),
        ncols=columns,
        borderaxespad=0,
        columnspacing=1,
        handletextpad=0.3,
        handlelength=1.2,
    )


@draw.register
def _dots(spec: figures.Dots) -> Figure:
    series = spec.series
    rows = list(dict.fromkeys(row for points in series.values() for row in points))
    names, height = _labels(rows, end=False), 1.3 * ROW * len(rows) + 0.6
    figure, left = Figure((WIDTH, height)), (CHARACTER * max(map(len, names)) + 0.15) / WIDTH
    ax = figure.add_axes((left, 0.25 / height, 0.95 - left, 1 - 0.58 / height))
    marks, shift = [], min(0.2, 0.8 / len(series))
    for number, (points, colour) in enumerate(zip(series.values(), cycle(COLOURS))):
        ys = [rows.index(row) + shift * (number - (len(series) - 1) / 2) for row in points]
        values, lows, highs = (
            np.array([getattr(point, part) for point in points.values()], float)
            for part in ("value", "low", "high")
        )
        ax.hlines(ys, lows, highs, color=colour, linewidth=1.3, alpha=0.7)
        marks += ax.plot(values, ys, _marker(number), color=colour, markersize=4)
    if spec.line is not None:
        ax.axvline(spec.line, color=GREY, linewidth=1, linestyle="--")
    ax.set_yticks(range(len(rows)), names)
    ax.set(ylim=(len(rows) - 0.5, -0.5))
    ax.spines["left"].set_visible(False)
    ax.xaxis.grid(True)
    if spec.percent:
        _percent(ax.xaxis, 4)
    _legend(ax, marks, series, right=True)
    return figure


@draw.register
def _histograms(spec: figures.Histograms) -> Figure:
    series = spec.series
    figure = Figure((WIDTH, 2.9))
    ax = figure.add_axes((0.17, 0.16, 0.77, 0.75))
    marks = [
        ax.stairs(counts, np.linspace(0, 1, len(counts) + 1), fill=True, color=colour, alpha=0.5)
        for counts, colour in zip(series.values(), cycle(COLOURS))
    ]
    ax.set(xlim=(0, 1), xlabel="score", ylabel="rows")
    _percent(ax.xaxis)
    _legend(ax, marks, series)
    return figure


def _grid(count: int) -> tuple[int, int]:
    """Rows and columns for that many panels, with the last row as full as can be."""
    down = -(-count // PANELS_ACROSS)
    return down, -(-count // down)


def _ends(points: Iterable[figures.Point], scale: float = 1) -> Any:
    """Values, lows and highs, with NaN for those that are undefined."""
    return scale * np.array([(p.value, p.low, p.high) for p in points], float).reshape(-1, 3).T


def _shares(axis: Any) -> None:
    # Close scores need decimals, or every tick would read the same.
    axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):zg}%")


def _annotate(ax: Any, point: figures.Point, at: tuple[float, float]) -> None:
    if point.marks:
        ax.annotate(point.marks, at, (3, 2), textcoords="offset points", size=7)


@draw.register
def _scoreboard(spec: figures.Scoreboard) -> Figure:
    down, across = _grid(len(spec.panels))
    names, titles = _in_full(spec.rows, 44 if across > 1 else 30), _in_full(spec.panels, 20)
    lines = np.array([name.count("\n") + 1.3 for name in names])
    ys = dict(zip(spec.rows, lines.cumsum() - lines / 2, strict=True))
    widest = max(len(line) for name in names for line in name.split("\n"))
    width = max(WIDTH, CHARACTER * widest + 1.7 * across + 0.4)
    height = down * (0.16 * (lines.sum() + max(title.count("\n") for title in titles)) + 0.6)
    figure = Figure((width, height), layout="constrained")
    for number, (panel, points) in enumerate(spec.panels.items()):
        ax = figure.add_subplot(down, across, number + 1)
        values, lows, highs = _ends(points.values())
        places = [ys[row] for row in points]
        fills = [COLOURS[0] if point.filled else "none" for point in points.values()]
        ax.hlines(places, lows, highs, color=COLOURS[0], linewidth=1.3, alpha=0.7)
        dots = ax.scatter(
            values, places, 22, facecolors=fills or None, edgecolors=COLOURS[0], zorder=3
        )
        _link(figure, dots, points.values())
        for row, y in ys.items():
            if point := points.get(row):
                _annotate(ax, point, (point.value or 0, y))
            else:
                at = ax.get_yaxis_transform()
                ax.text(0.5, y, "no score", transform=at, color=GREY, size=7, **_CENTRED)
        # Not ticks, which take a long time to make in every panel.
        ax.hlines(list(ys.values()), 0, 1, transform=ax.get_yaxis_transform(), **_RULED)
        ax.set_yticks(*(([], []) if number % across else (list(ys.values()), names)))
        ax.set(title=titles[number], ylim=(lines.sum(), 0))
        ax.spines["left"].set_visible(False)
        ax.xaxis.grid(True)
        ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        if panel in spec.percent:
            _shares(ax.xaxis)
    return figure


@draw.register
def _checkpoints(spec: figures.Checkpoints) -> Figure:
    down, across = _grid(len(spec.scores))
    panels = [*spec.scores.values(), *spec.levels.values()]
    names = list(dict.fromkeys(name for panel in panels for name in panel))
    legend = dict(zip(names, _in_full(names, 45 * across), strict=True))
    ticks, titles = _in_full(spec.ticks, 30), _in_full(spec.scores, MOST_CHARACTERS)
    below = 0.06 * min(30, max(map(len, ticks), default=0))
    width = max(WIDTH, across * max(2.5, 0.3 * len(ticks)))
    height = down * (3.3 + below) + 0.2 * sum(name.count("\n") + 1 for name in legend.values())
    figure, marks = Figure((width, height), layout="constrained"), {}
    places = figure.add_gridspec(2 * down, across)
    for number, panel in enumerate(spec.scores):
        row, column = divmod(number, across)
        upper = figure.add_subplot(places[2 * row, column], title=titles[number])
        lower = figure.add_subplot(places[2 * row + 1, column], sharex=upper)
        is_share = panel in spec.percent
        for name, scores in spec.scores[panel].items():
            marks[name] = _band(upper, scores, names.index(name), 1)
            _band(lower, spec.changes[panel][name], names.index(name), 100 if is_share else 1)
        for name, level in spec.levels[panel].items():
            marks[name] = _level(upper, level, names.index(name))
        lower.axhline(0, color=GREY, linewidth=1, linestyle="--")
        upper.tick_params(labelbottom=False)
        upper.set(ylabel="score")
        lower.set(ylabel="change, points" if is_share else "change")
        if is_share:
            _shares(upper.yaxis)
        if ticks:
            lower.set_xticks(range(len(ticks)), ticks, rotation=60, ha="right", size=8)
        else:
            lower.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
            lower.xaxis.set_major_formatter(EngFormatter(sep=""))
            lower.set(xlabel=spec.x)
    if any(names):
        figure.legend(marks.values(), [legend[name] for name in marks], loc="outside upper left")
    return figure


def _band(ax: Any, points: Mapping[int, figures.Point], series: int, scale: float) -> Any:
    values, lows, highs = _ends(points.values(), scale)
    xs, colour = list(points), COLOURS[series % len(COLOURS)]
    ax.fill_between(xs, lows, highs, color=colour, alpha=0.12, linewidth=0)
    # A point between two gaps has no band.
    ax.vlines(xs, lows, highs, color=colour, alpha=0.4, linewidth=0.8)
    for x, value, point in zip(xs, values, points.values(), strict=True):
        _annotate(ax, point, (x, value))
    ax.grid(True)
    return ax.plot(xs, values, _marker(series) + "-", color=colour, markersize=3.5, linewidth=1.2)[
        0
    ]


def _level(ax: Any, point: figures.Point, series: int) -> Any:
    colour = COLOURS[series % len(COLOURS)]
    if point.low is not None:
        ax.axhspan(point.low, point.high, color=colour, alpha=0.08, linewidth=0)
    ax.text(1.01, point.value, point.marks, transform=ax.get_yaxis_transform(), size=7, va="center")
    return ax.axhline(point.value, color=colour, linewidth=1, linestyle=_DASHES[1 + series % 3])


@draw.register
def _heatmap(spec: figures.Heatmap) -> Figure:
    """For a file. A page shows a heatmap as a table."""
    cells = list(spec.rows.values())
    side = max(0.3, CHARACTER * max(len(cell.text) for row in cells for cell in row) + 0.15)
    figure = Figure((side * len(spec.columns), 0.3 * len(cells)))
    ax = figure.add_axes((0, 0, 1, 1))
    shades = LinearSegmentedColormap.from_list("shades", [COLOURS[1], "white", COLOURS[0]])
    ax.pcolormesh([[cell.shade / 2 for cell in row] for row in cells], cmap=shades, clim=(-1, 1))
    for y, row in enumerate(cells):
        for x, cell in enumerate(row):
            ax.text(x + 0.5, y + 0.5, one_line(cell.text), **_CENTRED)
    turn = 90 if CHARACTER * max(map(len, spec.columns)) > side else 0
    ax.set_xticks(np.arange(len(spec.columns)) + 0.5, _in_full(spec.columns, 60), rotation=turn)
    ax.set_yticks(np.arange(len(cells)) + 0.5, _in_full(spec.rows, 60))
    ax.set(xlabel=wrapped(spec.title, 60), ylabel=wrapped(spec.corner), ylim=(len(cells), 0))
    return figure
