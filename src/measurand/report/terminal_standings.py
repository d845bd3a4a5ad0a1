"""Fit the table of models by tasks to a screen, and say what that leaves to the report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from measurand.core.phrases import counted, some
from measurand.report.text import inert, spelled_out
from measurand.report.view import Score, Standings

# A wide table goes on below itself, for as long as it has no more lines than this.
MOST_LINES = 26
GAP, MOST_NOTES, SHORTEST_NAME, LONGEST_HEADING = 2, 3, 20, 12
# The forms of a cell, from the fullest, each with what must then be said.
_FORMS = {
    "interval": "",
    "margin": "\u00b1 is the interval's longer side.",
    "bare": "The intervals are in the report.",
}
_SYMBOLS = {"leader": "*", "tied": "="}
_ELLIPSIS = "\u2026"


def show_standings(table: Standings, console: Console) -> None:
    names = [_one_line(name) for name in table.rows]
    longest = max(map(cell_len, names), default=0)
    most_groups = max(1, MOST_LINES // (len(names) + 2))
    # The mean comes first, so that it is never the column that does not fit.
    order = list(range(len(table.columns)))
    if table.has_mean:
        order.insert(0, order.pop())
    whole = [_one_line(table.columns[n]) for n in order]
    for form in _FORMS:
        cells = [[_cell(row[n], form) for row in table.rows.values()] for n in order]
        needs = [max(cell.cell_len for cell in column) for column in cells]
        room = console.width - min(longest, max(SHORTEST_NAME, console.width // 3))
        widths = [max(need, cell_len(x)) for need, x in zip(needs, whole, strict=True)]
        if len(_groups(widths, room)) > most_groups:
            widths = [
                max(need, min(x, LONGEST_HEADING)) for need, x in zip(needs, widths, strict=True)
            ]
        if len(groups := _groups(widths, room)) <= most_groups:
            break
    shown = groups[:most_groups]
    used = max((sum(widths[n] + GAP for n in group) for group in shown), default=0)
    name_width = max(1, min(longest, console.width - used))
    labels = distinct_labels(names, [name_width] * len(names))
    headings = distinct_labels(whole, widths)
    for group in shown:
        console.print()
        lines = [[inert(""), *(inert(headings[n], "bold") for n in group)]]
        lines += ([inert(x), *(cells[n][row] for n in group)] for row, x in enumerate(labels))
        for line in lines:
            for text, width in zip(line, [name_width, *(widths[n] for n in group)], strict=True):
                text.align("left", width)
            (joined := Text(" " * GAP).join(line)).rstrip()
            console.print(joined, soft_wrap=True)
    said = [table.key("*", "="), _FORMS[form], *table.caption]
    if hidden := [whole[n] for group in groups[most_groups:] for n in group]:
        said.append(f"Only the report has room for {some(hidden)}.")
    if labels != names or any(headings[n] != whole[n] for group in shown for n in group):
        said.append("The report has the names in full.")
    console.print("\n", inert(" ".join(filter(None, said)), "dim"), sep="")
    for note in _first_notes(table.notes):
        console.print(inert(note, "dim"))


def _one_line(name: str) -> str:
    return spelled_out(name).replace("\n", "\\n").replace("\t", "\\t")


def _first_notes(notes: Sequence[str]) -> Iterator[str]:
    yield from notes[:MOST_NOTES]
    if more := notes[MOST_NOTES:]:
        yield f"The report has {counted(len(more), 'more note')} on the marks."


def _cell(score: Score, form: str) -> Text:
    spread = ""
    if score.interval and form != "bare":
        spread = f" {score.interval}" if form == "interval" else f"\u00b1{score.margin}"
    symbol = _SYMBOLS.get(score.standing or "", "")
    value = (f"{score.value or '-':>4}", "bold" if symbol else "")
    return Text.assemble(value, (spread, "dim"), (symbol, "bold"), (score.marks, "yellow"))


def _groups(widths: Sequence[int], room: int) -> list[list[int]]:
    groups: list[list[int]] = []
    for place, width in enumerate(widths):
        if not groups or sum(widths[n] + GAP for n in groups[-1]) + width + GAP > room:
            groups.append([])
        groups[-1].append(place)
    return groups


def distinct_labels(names: Sequence[str], widths: Sequence[int]) -> list[str]:
    """Each name within its width. Those that would look alike keep the part where they differ."""
    labels = [_both_ends(name, width) for name, width in zip(names, widths, strict=True)]
    for label in [label for label, count in Counter(labels).items() if count > 1]:
        twins = [n for n, other in enumerate(labels) if other == label]
        letters = zip(*(names[n] for n in twins), strict=False)
        start = len(list(takewhile(lambda column: len(set(column)) == 1, letters)))
        for n in twins:
            head = set_cell_size(names[n], widths[n] // 3)
            rest = names[n][max(len(head), start - 3) :]
            labels[n] = _start(f"{head}{_ELLIPSIS}{rest}", widths[n])
    if len(set(labels)) == len(labels):
        return labels
    return [
        _start(f"{n + 1}:{x}", width)
        for n, (x, width) in enumerate(zip(labels, widths, strict=True))
    ]


def _start(name: str, width: int) -> str:
    return name if cell_len(name) <= width else set_cell_size(name, width - 1) + _ELLIPSIS


def _both_ends(name: str, width: int) -> str:
    if cell_len(name) <= width:
        return name
    head = (width - 1) // 3
    return set_cell_size(name, head) + _ELLIPSIS + set_cell_size(name[::-1], width - 1 - head)[::-1]
