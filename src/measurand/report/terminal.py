"""A result in the terminal: compact tables, then findings."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from measurand.records import Estimate, Finding, Result
from measurand.report import layout
from measurand.report.listings import show_catalogue, show_prompts
from measurand.report.text import inert

COLOURS = {"pass": "green", "warn": "yellow", "fail": "bold red", "undetermined": "cyan"}
# Longer breakdowns are left to the report.
MOST_ROWS = 12


def show(result: Result, console: Console) -> None:
    if "prompts" in result.details:
        show_prompts(result.details, console)
    elif result.command == "tasks":
        show_catalogue(result.details["tasks"], console)
    else:
        _show_study(result, console)


def _show_study(result: Result, console: Console) -> None:
    setup = result.details["setup"]
    console.print(inert(setup["model"], "bold"), inert(layout.setup_text(setup)), sep="\n")
    for grid in layout.grids(result):
        if grid.breakdown == "order" or (grid.breakdown and len(grid.cells) > MOST_ROWS):
            continue
        console.print()
        console.print(inert(grid.title, "bold"))
        console.print(_table(grid))
        for line in grid.counts:
            console.print(inert(line, "dim"))
    for finding in result.findings:
        console.print()
        _show_finding(finding, layout.about(finding, result), console)
    if result.run is not None:
        console.print(inert(f"\nReport: {result.run / 'report.html'}"), soft_wrap=True)


def _table(grid: layout.Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in ("", *grid.columns, "items"):
        table.add_column(inert(heading), overflow="fold")
    for name, row in grid.cells.items():
        cells = [_cell(row[column]) if column in row else "" for column in grid.columns]
        table.add_row(inert(name), *cells, layout.n_text(row.values()))
    return table


def _cell(found: Estimate) -> Text:
    return Text.assemble(layout.value_text(found), " ", (layout.interval_text(found), "dim"))


def _show_finding(finding: Finding, about: str, console: Console) -> None:
    console.print(
        Text(finding.level.upper(), COLOURS[finding.level]),
        inert(f"{finding.code} ({about})" if about else finding.code, "bold"),
    )
    console.print(inert(finding.message))
