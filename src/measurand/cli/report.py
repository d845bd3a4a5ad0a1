from pathlib import Path
from typing import Annotated

import typer

import measurand
from measurand.cli.shared import Json, print_result, reported_errors


def report(
    runs: Annotated[list[Path], typer.Argument(help="Run folders.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A .html file, or a folder for report.html. Default: one under runs/."),
    ] = None,
    write: Annotated[
        Path | None, typer.Option(help="A new CSV file for every observation.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Build one report over several runs. Needs no model.

    Example: measurand report runs/old runs/new --out both.html
    """
    with reported_errors(resume="The runs are as they were."):
        result = measurand.write_report(runs, out=out, write=write)
    print_result(result, as_json=as_json)
