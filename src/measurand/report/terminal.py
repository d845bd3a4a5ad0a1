"""A view in the terminal: the answer first, then compact tables and findings."""

import re
from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from measurand.core.records import Result
from measurand.report.figures import Heatmap
from measurand.report.numbers import cell_text, interval_text, n_text, value_text
from measurand.report.terminal_standings import show_standings
from measurand.report.text import inert
from measurand.report.usage import usage_lines
from measurand.report.view import (
    Answer,
    Block,
    Findings,
    Grid,
    Levels,
    Lines,
    Prompts,
    TextTable,
    View,
)

COLOURS = {"pass": "green", "warn": "yellow", "fail": "bold red", "undetermined": "cyan"}
GAP = 2
MARKS = {" ": "\u00b7", "\t": "\u2192", "\n": "\u21b5\n"}
END = "\u220e"
# One space between words is plain to see. Any other whitespace is not.
_HIDDEN = re.compile(r"((?<!\S) | (?!\S)|[^\S ]|[\u200b-\u200f\ufeff])")


def show(view: View, result: Result, console: Console, *, verbose: bool = False) -> None:
    if view.answer:
        _show_answer(view.answer, console)
        console.print()
    console.print(inert(view.title, "bold"), soft_wrap=True)
    if view.subtitle:
        console.print(inert(view.subtitle))
    if view.standings:
        show_standings(view.standings, console)
    blocks = view.brief or (*view.summary, *view.checks)
    if verbose:
        blocks = [*map(_in_full, view.checks), *(view.tables or view.summary)]
    for block in (*view.cautions, *blocks):
        _show_block(block, console)
    _show_block(Lines(usage_lines(result), quiet=True), console)
    if result.run is not None:
        console.print(inert(f"\nReport: {result.run / 'report.html'}"), soft_wrap=True)


def _in_full(block: Block) -> Block:
    return Findings(block.everything) if isinstance(block, Findings) and block.everything else block


def _show_block(block: Block, console: Console) -> None:
    match block:
        case Grid():
            _show_grid(block, console)
        case TextTable():
            rows = [[inert(cell_text(cell)) for cell in row] for row in block.rows]
            _show_table(block.title, block.columns, rows, console)
        case Levels():
            rows = [
                [inert(check), *(_level(row.get(column, "")) for column in block.columns)]
                for check, row in block.cells.items()
            ]
            _show_table(block.title, ["", *block.columns], rows, console)
        case Heatmap():
            rows = [[inert(x), *(inert(c.text) for c in cells)] for x, cells in block.rows.items()]
            _show_table(block.title, [block.corner, *block.columns], rows, console)
        case Findings():
            for about, finding in block.shown:
                console.print()
                console.print(
                    Text(finding.level.upper(), COLOURS[finding.level]),
                    inert(f"{finding.code} ({about})" if about else finding.code, "bold"),
                )
                console.print(inert(finding.message))
        case Lines() if block.lines:
            text = inert("\n".join(block.lines), "dim" if block.quiet else "")
            # A path or a command must stay in one piece, to be copied.
            console.print("\n", text, sep="", soft_wrap=True)
        case Prompts() if block.prompts:
            _show_prompts(block, console)


def _show_answer(answer: Answer, console: Console) -> None:
    """Each line stays in one piece, for `head` and for copying a command."""
    for headline in answer.headlines:
        console.print(inert(headline, f"bold {COLOURS[answer.level]}"), soft_wrap=True)
    for heading, points in answer.points.items():
        if heading and points:
            console.print("\n", inert(f"{heading}:", "bold"), sep="")
        for point in points:
            console.print(inert(f"- {point}" if heading else point), soft_wrap=True)


def _level(level: str) -> Text:
    return Text(level, COLOURS.get(level, ""))


def _show_table(
    title: str, headings: Sequence[str], rows: Sequence[Sequence[Text]], console: Console
) -> None:
    if title:
        console.print("\n", inert(title, "bold"), sep="")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for number, heading in enumerate(headings):
        # A column of names with a heading is one to copy from.
        table.add_column(inert(heading), overflow="fold", no_wrap=bool(heading) and number == 0)
    for row in rows:
        table.add_row(*row)
    console.print(table)


def _show_grid(grid: Grid, console: Console) -> None:
    counts = {estimate.n for row in grid.cells.values() for estimate in row.values()}
    n_varies = len(counts) != 1
    shared_n = Text("" if n_varies else f" (n = {min(counts):,})", "dim")
    console.print("\n", inert(grid.title, "bold"), shared_n, sep="")
    for columns in _that_fit(grid, console.width, with_counts=n_varies):
        rows = []
        for name, row in grid.cells.items():
            if present := [row[column] for column in columns if column in row]:
                rows.append([inert(name), *(_cell(grid, name, column) for column in columns)])
                if n_varies:
                    rows[-1].append(Text(n_text(present)))
        _show_table("", ["", *columns, "n"] if n_varies else ["", *columns], rows, console)
    for line in grid.notes:
        console.print(inert(line, "dim"))


def _that_fit(grid: Grid, width: int, *, with_counts: bool) -> Iterator[list[str]]:
    """The columns in groups, so that no interval has to wrap."""
    room = width - min(max(map(cell_len, grid.cells), default=0), width // 3)
    group, used = list[str](), 0
    for column in grid.columns:
        cells = [_cell(grid, name, column).cell_len for name in grid.cells]
        need, counts = max(cell_len(column), *cells) + GAP, 0
        if with_counts:
            rows = ([row[c] for c in (*group, column) if c in row] for row in grid.cells.values())
            counts = max(len(n_text(row)) for row in rows) + GAP
        if group and used + need + counts > room:
            yield group
            group, used = [], 0
        group, used = [*group, column], used + need
    yield group


def _cell(grid: Grid, row: str, column: str) -> Text:
    if (estimate := grid.cells[row].get(column)) is None:
        return Text()
    text = Text.assemble(value_text(estimate, grid), " ", (interval_text(estimate, grid), "dim"))
    level = grid.levels.get((row, column))
    return Text.assemble((level[:5], COLOURS[level]), " ", text) if level else text


def _visible(text: str) -> Text:
    shown = Text()
    for index, part in enumerate(_HIDDEN.split(text)):
        shown += Text(MARKS.get(part, ascii(part)[1:-1]), "dim") if index % 2 else inert(part)
    return shown + Text(END, "dim")


def _show_prompts(block: Prompts, console: Console) -> None:
    for prompt in block.prompts:
        heading = f"{prompt['task']}, item {prompt['item']}: {', '.join(prompt['readouts'])}"
        console.print("\n", inert(heading, "bold"), sep="")
        if prompt["text"] is not None:
            console.print(_visible(prompt["text"]), soft_wrap=True)
        else:
            for turn in prompt["messages"]:
                role = Text(f"[{turn['role']}]\n", "cyan")
                console.print(role + _visible(turn["content"]), soft_wrap=True)
                for call in turn.get("tool_calls", ()):
                    called = "{name} {arguments}".format(**call["function"])
                    console.print(Text("calls", "cyan"), inert(called), soft_wrap=True)
        for continuation in prompt["continuations"]:
            console.print(Text("scores", "cyan"), _visible(continuation), soft_wrap=True)
        if prompt["stop"]:
            console.print(Text("stops at", "cyan"), inert(", ".join(map(repr, prompt["stop"]))))
        for label, text in prompt.get("script", ()):
            console.print(Text(label, "cyan"), inert(text), soft_wrap=True)
    space, tab, line = (mark.strip() for mark in MARKS.values())
    console.print(f"\n{space} space, {tab} tab, {line} new line, {END} end.", style="dim")
