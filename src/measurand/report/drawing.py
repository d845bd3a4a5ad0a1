"""Figures as inline SVG. Knows nothing of results.

Text takes its colour from the page, and the marks' colours suit a light page and a dark one.
"""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import singledispatch
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from measurand.report import figures
from measurand.report.text import spelled_out

COLOURS = ("#2f7fd1", "#d9730d", "#1a9c77", "#b368c9")
MARKERS = "os^Dv<>x"
GREY = "#8a939d"
# In inches: as wide as a phone shows at a readable size.
WIDTH, ROW, CHARACTER = 4.3, 0.2, 0.074
MOST_CHARACTERS = 26
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "measurand",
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


@contextmanager
def _drawing() -> Iterator[None]:
    # The user's own matplotlib settings are set aside, and then restored.
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)  # type: ignore[arg-type]
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def svg(spec: figures.Drawn) -> str:
    stream, blank = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with _drawing():
        _draw(spec).savefig(stream, format="svg", transparent=True, metadata=blank)
    return "<svg" + stream.getvalue().partition("<svg")[2]


def _label(text: str, *, end: bool = True) -> str:
    """Names of models and folders differ at their ends, and sentences at their starts."""
    if len(text := " ".join(spelled_out(text).split())) <= MOST_CHARACTERS:
        return text
    return "\u2026" + text[1 - MOST_CHARACTERS :] if end else text[: MOST_CHARACTERS - 1] + "\u2026"


def _percent(axis: Any, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axis.grid(True)


@singledispatch
def _draw(spec: object) -> Figure:
    raise TypeError(f"{spec!r} is no figure.")


@_draw.register
def _intervals(spec: figures.Intervals) -> Figure:
    rows, panels = spec.rows, spec.panels
    names, height = [_label(row) for row in rows], ROW * len(rows) + 0.55
    figure = Figure((WIDTH, height))
    left = (CHARACTER * max(map(len, names)) + 0.15) / WIDTH
    margins = {"left": left, "right": 0.955, "top": 1 - 0.25 / height, "bottom": 0.25 / height}
    axes = figure.subplots(1, len(panels), squeeze=False, gridspec_kw=margins | {"wspace": 0.25})
    for ax, (title, points), colour in zip(axes[0], panels.items(), COLOURS, strict=False):
        drawn = [
            (y, p.value, p.low, p.high, "none" if row in spec.hollow else colour)
            for y, row in enumerate(rows)
            if (p := points.get(row)) and p.value is not None
        ]
        if drawn:
            ys, values, lows, highs, fills = zip(*drawn, strict=True)
            ax.hlines(ys, lows, highs, color=colour, linewidth=1.3, alpha=0.7)
            ax.scatter(values, ys, 22, facecolors=fills, edgecolors=colour, zorder=3)
        if (line := spec.lines.get(title)) is not None:
            ax.axvline(line, color=GREY, linewidth=1, linestyle="--")
        for section in spec.sections:
            ax.axhline(section - 0.5, color=GREY, linewidth=0.5, alpha=0.4)
        ax.set_yticks(
            range(len(rows)) if ax is axes[0, 0] else [], names if ax is axes[0, 0] else []
        )
        ax.set(title=_label(title), ylim=(len(rows) - 0.5, -0.5), xlim=spec.limits.get(title))
        ax.spines["left"].set_visible(False)
        ax.xaxis.grid(True)
        if spec.percent:
            _percent(ax.xaxis, 5 if len(panels) == 1 else 3)
    return figure


@_draw.register
def _bars(spec: figures.Bars) -> Figure:
    series = spec.series
    groups = list(dict.fromkeys(group for points in series.values() for group in points))
    figure, width = Figure((WIDTH, 2.1)), 0.8 / len(series)
    ax = figure.add_axes((0.125, 0.12, 0.86, 0.74))
    for number, (name, points) in enumerate(series.items()):
        known = [
            (x, p) for x, g in enumerate(groups) if (p := points.get(g)) and p.value is not None
        ]
        xs = [x - 0.4 + width * (number + 0.5) for x, _ in known]
        values, lows, highs = ([getattr(p, a) for _, p in known] for a in ("value", "low", "high"))
        ax.bar(xs, values, width * 0.9, color=COLOURS[number % len(COLOURS)], label=_label(name))
        ax.vlines(xs, lows, highs, color=GREY, linewidth=1.2)
    if spec.line is not None:
        ax.axhline(spec.line, color=GREY, linewidth=1, linestyle="--")
    ax.set_xticks(range(len(groups)), [_label(group) for group in groups])
    _percent(ax.yaxis, 4)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0, handlelength=1)
    return figure


@_draw.register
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


@_draw.register
def _curves(spec: figures.Curves) -> Figure:
    series, joined = spec.series, spec.joined
    figure = Figure((WIDTH, 2.9))
    ax = figure.add_axes((0.17, 0.16, 0.8, 0.83 - 0.08 * -(-len(series) // 4)))
    lines = []
    for number, points in enumerate(series.values()):
        xs, ys = zip(*points, strict=True)
        colour, style = COLOURS[number % len(COLOURS)], MARKERS[number] + ("-" if joined else "")
        # Points that coincide must both show.
        size, fill = (7, "none") if number and not joined else (3.5, "full")
        lines += ax.plot(xs, ys, style, color=colour, markersize=size, linewidth=1, fillstyle=fill)
    if joined:
        ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    ax.set(xlabel=spec.x, ylabel=spec.y)
    ax.grid(True)
    _legend(ax, lines, series)
    return figure


@_draw.register
def _budget_curves(spec: figures.BudgetCurves) -> Figure:
    figure = Figure((WIDTH, 2.9))
    ax, lines = figure.add_axes((0.17, 0.16, 0.8, 0.8 - 0.07 * len(spec.least))), []
    for name, colour, style in zip(spec.least, COLOURS, ("-", "--", "-.", ":"), strict=False):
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


@_draw.register
def _named_points(spec: figures.NamedPoints) -> Figure:
    series = spec.series
    figure = Figure((WIDTH, 4))
    ax, marks = figure.add_axes((0.15, 0.12, 0.82, 0.8)), []
    for points, colour, marker in zip(series.values(), COLOURS, MARKERS, strict=False):
        marks += ax.plot(*zip(*points.values(), strict=True), marker, color=colour, markersize=5)
        for name, at in points.items():
            # Towards the middle, so that it stays in the figure.
            side, shift = ("left", 4) if at[0] < 0.5 else ("right", -4)
            ax.annotate(_label(name), at, (shift, 2), textcoords="offset points", ha=side, size=7)
    ax.set(xlabel=spec.x, ylabel=spec.y, xlim=(0, 1), ylim=(0, None))
    ax.grid(True)
    _legend(ax, marks, series)
    return figure


def _legend(
    ax: Any, marks: Sequence[Any], names: Iterable[str], right: bool = False, columns: int = 4
) -> None:
    ax.legend(
        marks,
        list(map(_label, names)),
        loc="lower right" if right else "lower left",
        bbox_to_anchor=(int(right), 1),
        ncols=columns,
        borderaxespad=0,
        columnspacing=1,
        handletextpad=0.3,
        handlelength=1.2,
    )


@_draw.register
def _dots(spec: figures.Dots) -> Figure:
    series = spec.series
    rows = list(dict.fromkeys(row for points in series.values() for row in points))
    names, height = [_label(row, end=False) for row in rows], 1.3 * ROW * len(rows) + 0.6
    figure, left = Figure((WIDTH, height)), (CHARACTER * max(map(len, names)) + 0.15) / WIDTH
    ax = figure.add_axes((left, 0.25 / height, 0.95 - left, 1 - 0.58 / height))
    marks = []
    for number, (points, colour) in enumerate(zip(series.values(), COLOURS, strict=False)):
        ys = [rows.index(row) + 0.2 * (number - (len(series) - 1) / 2) for row in points]
        values, lows, highs = (
            np.array([getattr(point, part) for point in points.values()], float)
            for part in ("value", "low", "high")
        )
        ax.hlines(ys, lows, highs, color=colour, linewidth=1.3, alpha=0.7)
        marks += ax.plot(values, ys, MARKERS[number], color=colour, markersize=4)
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


@_draw.register
def _histograms(spec: figures.Histograms) -> Figure:
    series = spec.series
    figure = Figure((WIDTH, 2.9))
    ax = figure.add_axes((0.17, 0.16, 0.77, 0.75))
    marks = [
        ax.stairs(counts, np.linspace(0, 1, len(counts) + 1), fill=True, color=colour, alpha=0.5)
        for counts, colour in zip(series.values(), COLOURS, strict=False)
    ]
    ax.set(xlim=(0, 1), xlabel="score", ylabel="rows")
    _percent(ax.xaxis)
    _legend(ax, marks, series)
    return figure
