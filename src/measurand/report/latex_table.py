"""The table of models by tasks as LaTeX that needs only booktabs, and fits an article's page.

Where it is too wide, the intervals go under the scores, and then the columns go on in a further
block. Where it is too long, it goes on in a further float.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from measurand.report.latex_text import as_printed, escaped
from measurand.report.text import told_apart
from measurand.report.view import Score, Standings

# In points: the text block of the article class, and what a line and the rules take of it.
_WIDTH, _HEIGHT, _LINE, _RULES, _GAP = 345, 540, 11, 22, 8
_WIDEST_NAME, _WIDEST_HEADING, _CAPTION_CHARACTERS_PER_POINT = 125, 60, 5.5
# LaTeX first sets a caption on one line, which may not be 5 metres long. The rest goes below.
_LONGEST_CAPTION, _LONGEST_NOTES = 900, 600
# It can hold only so many floats that wait for a page.
_MOST_WAITING = 15
_STYLES = {"leader": r"\textbf{%s}", "tied": r"\underline{%s}"}


@dataclass(frozen=True)
class _Column:
    """`width` is in points. Text that is wider wraps."""

    heading: str
    scores: Sequence[Score]
    width: float


def as_latex(table: Standings, name: str, stamp: str) -> str:
    """`name` goes into the table's label."""
    label = "tab:" + re.sub(r"[^A-Za-z0-9]+", "-", name)
    caption, below = list[str](), list[str]()
    for sentence in filter(None, [*table.caption, table.key("Bold", "underlined")]):
        fits = _length([*caption, sentence]) <= _LONGEST_CAPTION
        (caption if fits else below).append(sentence)
    below += table.notes
    notes, after = (below, []) if _length(below) <= _LONGEST_NOTES else ([], below)
    room = _HEIGHT - 40 - _length(caption + notes) / _CAPTION_CHARACTERS_PER_POINT
    lines = [r"% Needs \usepackage{booktabs}."]
    for number, blocks in enumerate(_floats(table, room)):
        if number and not number % _MOST_WAITING:
            lines.append(r"\clearpage")
        lines += [r"\begin{table}[htbp]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
        if number:
            lines.append(rf"\caption[]{{Table~\ref{{{label}}}, continued.}}")
        else:
            lines += [rf"\caption[{table.title}]{{{_text(caption)}}}", rf"\label{{{label}}}"]
        lines += (rf"\par\smallskip{block}" for block in blocks)
        if notes and not number:
            lines.append(rf"\par\smallskip{{\footnotesize\raggedright {_text(notes)}\par}}")
        lines.append(r"\end{table}")
    if after:
        lines.append(rf"{{\footnotesize\raggedright Notes to Table~\ref{{{label}}}.")
        lines.append(rf"{_text(after)}\par}}")
    return "\n".join([*lines, f"% {stamp}", ""])


def _length(sentences: Sequence[str]) -> int:
    return sum(len(as_printed(sentence)) + 1 for sentence in sentences)


def _text(sentences: Sequence[str]) -> str:
    return "\n".join(escaped(sentence, breakable=True) for sentence in sentences)


def _points(text: str) -> float:
    """About its width in Computer Modern at 9 points, and seldom less."""
    sizes = {"iljtfr.,:;'!|-()[] ": 3.5, "mwMW@%&#": 8.6, "ABCDEFGHKLNOPQRTUVXYZ+=<>": 7.2}
    return sum(next((sizes[x] for x in sizes if c in x), 4.9) for c in as_printed(text))


def _floats(table: Standings, room: float) -> Iterator[list[str]]:
    """Each with as many blocks as `room` has points for."""
    blocks, used = list[str](), 0.0
    for block, height in _blocks(table, room):
        if blocks and used + height > room:
            yield blocks
            blocks, used = [], 0.0
        blocks.append(block)
        used += height
    yield blocks


def _blocks(table: Standings, room: float) -> Iterator[tuple[str, float]]:
    """Each tabular, with its height."""
    names = told_apart(table.rows, escaped)
    longest = max(map(_points, ["Model", *names]))
    for stacked in (False, True):
        columns = list(_columns(table, stacked=stacked))
        spare = _WIDTH - sum(column.width + _GAP for column in columns)
        name_width = min(longest, max(_WIDEST_NAME, spare))
        if spare >= name_width:
            break
    for group in _side_by_side(columns, _WIDTH - name_width):
        headings = [_wrapped(column.heading, column.width, "b", "centering") for column in group]
        head = _RULES + _LINE * max(_lines(column.heading, column.width) for column in group)
        start = [
            "\n" + rf"\begin{{tabular}}{{@{{}}l{'c' * len(group)}@{{}}}}",
            *(r"\toprule", _row(["Model", *headings]), r"\midrule"),
        ]
        parts, heights = [list[str]()], [head]
        for place, name in enumerate(names):
            height = _LINE * max(_lines(name, name_width), 1 + stacked) + 2
            if parts[-1] and heights[-1] + height > room:
                parts.append([])
                heights.append(head)
            cells = [_cell(column.scores[place], stacked=stacked) for column in group]
            parts[-1].append(_row([_wrapped(name, name_width, "t", "raggedright"), *cells]))
            heights[-1] += height
        for rows, height in zip(parts, heights, strict=True):
            yield "\n".join([*start, *rows, r"\bottomrule", r"\end{tabular}"]), height


def _columns(table: Standings, *, stacked: bool) -> Iterator[_Column]:
    for place, heading in enumerate(told_apart(table.columns, escaped)):
        scores = [row[place] for row in table.rows.values()]
        sizes = [(1.15 * _points(x.value + x.marks), 0.82 * _points(x.interval)) for x in scores]
        widest = max(max(size) if stacked else sum(size) + 3 for size in sizes)
        yield _Column(heading, scores, max(widest, min(_points(heading), _WIDEST_HEADING)))


def _side_by_side(columns: Sequence[_Column], room: float) -> list[list[_Column]]:
    groups: list[list[_Column]] = []
    for column in columns:
        if not groups or sum(x.width + _GAP for x in [*groups[-1], column]) > room:
            groups.append([])
        groups[-1].append(column)
    return groups


def _lines(text: str, width: float) -> int:
    # A line that is broken is seldom full.
    return 1 if _points(text) <= width else math.ceil(1.4 * _points(text) / width)


def _wrapped(text: str, width: float, baseline: str, alignment: str) -> str:
    if _points(text) <= width:
        return escaped(text)
    inside = rf"\{alignment}\strut {escaped(text, breakable=True)}\strut"
    return rf"\parbox[{baseline}]{{{width:.0f}pt}}{{{inside}}}"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(score: Score, *, stacked: bool) -> str:
    value = _STYLES.get(score.standing or "", "%s") % (score.value or "--")
    if score.marks:
        value += rf"\textsuperscript{{{score.marks}}}"
    if not score.interval:
        return value
    interval = rf"{{\scriptsize {score.interval}}}"
    if stacked:
        return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{value}\\[-2pt]{interval}\end{{tabular}}"
    return f"{value} {interval}"
