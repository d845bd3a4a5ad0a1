"""A chart as an SVG or PDF file: on white, with its caption, and the same bytes each time."""

import io
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure

from measurand.report.drawing import WIDTH, draw, drawing, wrapped
from measurand.report.text import code_point
from measurand.report.view import Chart

_CAPTION_CHARACTERS_PER_INCH = 16


def as_svg(chart: Chart, creator: str) -> bytes:
    stream, about = io.BytesIO(), {"Creator": creator, "Date": None}
    with drawing():
        _captioned(chart).savefig(stream, format="svg", bbox_inches="tight", metadata=about)
    return stream.getvalue()


def as_pdf(chart: Chart, creator: str) -> bytes:
    stream, about = io.BytesIO(), {"Creator": creator, "CreationDate": None}
    with drawing():
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
        known = frozenset(map(chr, font.get_charmap())) | {"\n", "\t"}
        figure = _captioned(_in_font(chart, known))
        figure.savefig(stream, format="pdf", bbox_inches="tight", metadata=about)
    return stream.getvalue()


def _captioned(chart: Chart) -> Figure:
    figure = draw(chart.figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    # Under whatever was drawn, which may reach beyond the figure's own edges.
    drawn = figure.get_tightbbox()
    caption = wrapped(chart.caption, int(_CAPTION_CHARACTERS_PER_INCH * max(WIDTH, drawn.width)))
    left, top = drawn.x0 / figure.get_figwidth(), (drawn.y0 - 0.12) / figure.get_figheight()
    figure.text(left, top, caption, size=8, va="top")
    return figure


def _in_font(part: Any, known: frozenset[str]) -> Any:
    """With code points for what the font lacks, or two names could be the same row of boxes."""
    if isinstance(part, str):
        return "".join(x if x in known else code_point(x) for x in part)
    if isinstance(part, Mapping):
        return {_in_font(key, known): _in_font(value, known) for key, value in part.items()}
    if type(part) in (list, tuple, set, frozenset):
        return type(part)(_in_font(value, known) for value in part)
    if is_dataclass(part) and not isinstance(part, type):
        return replace(
            part, **{x.name: _in_font(getattr(part, x.name), known) for x in fields(part)}
        )
    return part
