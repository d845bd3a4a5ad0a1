"""A result in the terminal: compact tables, then findings, and last what to report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from measurand.core.records import Finding, Result
from measurand.report import findings, gates, layout, pivots, wording
from measurand.report.grid import Grid
from measurand.report.listings import show_catalogue, show_prompts
from measurand.report.text import inert

COLOURS = {"pass": "green", "warn": "yellow", "fail": "bold red", "undetermined": "cyan"}
# Longer breakdowns are left to the report.
MOST_ROWS = 12
GAP = 2


def show(result: Result, console: Console) -> None:
    details = result.details
    if "prompts" in details:
        show_prompts(details, console)
    elif result.command == "tasks":
        show_catalogue(details["tasks"], console)
    elif result.command == "report":
        console.print(inert(f"Report: {details['report']}"), soft_wrap=True)
        if details["csv"]:
            console.print(inert(f"Observations: {details['csv']}"), soft_wrap=True)
    elif result.command in ("gate init", "gate freeze"):
        console.print(inert("\n".join(gates.protocol_lines(result))), soft_wrap=True)
    elif "cost" in details and "setup" not in details:
        console.print(inert(wording.cost_text(details["cost"])), "No model was asked.", sep="\n")
    else:
        console.print(inert(wording.title_text(result), "bold"))
        if subtitle := wording.subtitle_text(result):
            console.print(inert(subtitle))
        view = _show_audit if "verdict" in details else _show_study
        (_show_gate if "decision" in details else view)(result, console)
        for line in wording.usage_lines(result):
            console.print("\n", inert(line, "dim"), sep="")
        if result.run is not None:
            console.print(inert(f"\nReport: {result.run / 'report.html'}"), soft_wrap=True)


def _show_study(result: Result, console: Console) -> None:
    listed = findings.labelled(result)
    # What differs in the set-up must be read before any number.
    first = [pair for pair in listed if pair[1].code in ("setup-differs", "environment-changed")]
    for about, finding in first:
        _show_finding(finding, about, console)
    for grid in layout.grids(result):
        if not grid.breakdown or len(grid.cells) <= MOST_ROWS:
            _show_grid(grid, console)
        elif grid.breakdown == "model" and len(result.details["tables"]) == 1:
            title = f"The first {MOST_ROWS} of {len(grid.cells):,} models"
            _show_grid(
                replace(grid, title=title, cells=dict(islice(grid.cells.items(), MOST_ROWS))),
                console,
            )
    _show_wins(result, console)
    rest = [pair for pair in listed if pair not in first]
    topics = findings.topics(result)
    # Findings are hidden only where that saves much.
    if "about" in result.details and len(rest) > max(MOST_ROWS, 1.5 * len(topics)):
        rest = [topic.lead for topic in topics]
        console.print(
            "\n", inert(f"{wording.tally_text(result.findings)} The worst of each kind:"), sep=""
        )
    lead = findings.headline(result)
    for about, finding in rest:
        if finding is not lead:
            _show_finding(finding, about, console)
    if lead:
        console.print("\n", inert(lead.message, f"bold {COLOURS[lead.level]}"), sep="")


def _show_wins(result: Result, console: Console) -> None:
    if not (rows := pivots.win_matrix(result)):
        return
    if len(rows) > MOST_ROWS:
        console.print("\nThe win-rate matrix is in --json, and in the report that --out writes.")
        return
    table = _empty_table([str(number) for number in range(1, len(rows) + 1)])
    for number, (name, cells) in enumerate(rows, start=1):
        table.add_row(inert(f"{number}. {name}"), *(f"{r:.0%}" if n else "" for r, n in cells))
    console.print("\n", Text("Win rate of each row against each column", "bold"), sep="")
    console.print(table)


def _show_audit(result: Result, console: Console) -> None:
    for grid in layout.audit_summary(result):
        _show_grid(grid, console)
    readouts, levels = findings.matrix(result)
    if levels:
        table = _empty_table(readouts)
        for code, row in levels.items():
            table.add_row(
                code, *(Text(row[r], COLOURS[row[r]]) if r in row else "" for r in readouts)
            )
        console.print("\n", Text("Checks", "bold"), sep="")
        console.print(table)
    for topic in findings.topics(result):
        about, finding = topic.lead
        # The table says enough of the rest, unless they are few.
        if finding.level in ("fail", "warn") or topic.code not in levels or len(levels) <= 6:
            _show_finding(finding, about, console)
    verdict = result.details["verdict"]
    console.print("\n", inert(verdict["headline"], "bold"), sep="")
    for line in verdict["advice"]:
        console.print(inert(line))
    if gate := result.details.get("fail_on"):
        console.print(
            "\n", inert(wording.gate_text(gate), "bold red" if gate["failed"] else ""), sep=""
        )


def _show_gate(result: Result, console: Console) -> None:
    for grid in layout.grids(result):
        _show_grid(grid, console)
    (_, decision), *others = findings.labelled(result)
    for about, finding in others:
        _show_finding(finding, about, console)
    console.print("\n", inert(decision.message, f"bold {COLOURS[decision.level]}"), sep="")
    for key, heading in gates.HEADINGS.items():
        if lines := result.details["statement"][key]:
            console.print("\n", Text(f"{heading}:", "bold"), sep="")
            console.print(inert("\n".join(f"- {line}" for line in lines)))


def _empty_table(headings: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("", *headings):
        table.add_column(inert(heading), overflow="fold")
    return table


def _show_grid(grid: Grid, console: Console) -> None:
    counts = {found.n for row in grid.cells.values() for found in row.values()}
    same = Text(f" (n = {min(counts):,})" if len(counts) == 1 else "", "dim")
    console.print("\n", inert(grid.title, "bold"), same, sep="")
    for columns in _that_fit(grid, console.width, with_counts=not same):
        table = _empty_table(columns if same else [*columns, "items"])
        for name, row in grid.cells.items():
            if own := [row[column] for column in columns if column in row]:
                cells = [_cell(grid, name, column) if column in row else "" for column in columns]
                table.add_row(inert(name), *cells, *([] if same else [layout.n_text(own)]))
        console.print(table)
    for line in grid.notes:
        console.print(inert(line, "dim"))


def _that_fit(grid: Grid, width: int, *, with_counts: bool) -> Iterator[list[str]]:
    """The columns in groups, so that no interval has to wrap."""
    room = width - min(max(map(cell_len, grid.cells)), width // 3)
    group, used = list[str](), 0
    for column in grid.columns:
        cells = [
            _cell(grid, name, column).cell_len for name, row in grid.cells.items() if column in row
        ]
        need = max(cell_len(column), *cells) + GAP
        rows = ([row[c] for c in (*group, column) if c in row] for row in grid.cells.values())
        counts = max(len("items"), *(len(layout.n_text(row)) for row in rows)) + GAP
        if group and used + need + counts * with_counts > room:
            yield group
            group, used = [], 0
        group, used = [*group, column], used + need
    yield group


def _cell(grid: Grid, row: str, column: str) -> Text:
    found, level = grid.cells[row][column], grid.levels.get((row, column))
    text = Text.assemble(layout.value_text(found), " ", (layout.interval_text(found), "dim"))
    return Text.assemble((level[:5], COLOURS[level]), " ", text) if level else text


def _show_finding(finding: Finding, about: str, console: Console) -> None:
    console.print()
    console.print(
        Text(finding.level.upper(), COLOURS[finding.level]),
        inert(f"{finding.code} ({about})" if about else finding.code, "bold"),
    )
    console.print(inert(finding.message))
