"""The table of models by tasks as Markdown, in which every name stays text."""

import re

from rich.cells import cell_len

from measurand.report.text import one_line, told_apart
from measurand.report.view import Score, Standings

# An underscore inside a word is no emphasis, and most tasks' names have one.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$^#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:)|(?<=www)\.", re.IGNORECASE
)
# GitHub links an address, an @name or a #number even where it is escaped, but not in a code span.
_LINKED = re.compile(r"[^`|]*(@\w|#\d)[^`|]*")
_STARTS_A_LIST = re.compile(r"^(\d+(?=[.)])|(?=[-+]))")
_EMPHASIS = {"leader": "**", "tied": "*"}


def as_markdown(table: Standings, stamp: str) -> str:
    grid = [["Model", *map(_escaped, told_apart(table.columns))]]
    for name, scores in zip(told_apart(table.rows), table.rows.values(), strict=True):
        grid.append([_escaped(name), *map(_cell, scores)])
    widths = [max(3, *map(cell_len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = []
    for row in grid:
        cells = (x + " " * (width - cell_len(x)) for x, width in zip(row, widths, strict=True))
        lines.append(f"| {' | '.join(cells)} |")
    caption = filter(None, [*table.caption, table.key("Bold", "italic")])
    lines += ["", *map(_line, caption), ""]
    if table.notes:
        lines += [*(f"- {_line(note)}" for note in table.notes), ""]
    return "\n".join([*lines, f"<!-- {stamp} -->", ""])


def _cell(score: Score) -> str:
    emphasis = _EMPHASIS.get(score.standing or "", "")
    value = emphasis + (score.value or "\u2013") + emphasis
    return f"{value}{score.marks and f'<sup>{score.marks}</sup>'} {score.interval}".rstrip()


def _line(text: str) -> str:
    return _STARTS_A_LIST.sub(r"\1\\", _escaped(text))


def _escaped(text: str) -> str:
    return " ".join(
        f"`{word}`" if _LINKED.fullmatch(word) else _MARKUP.sub(r"\\\g<0>", word)
        for word in one_line(text).split(" ")
    )
