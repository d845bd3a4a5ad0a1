from pathlib import Path
from typing import Annotated, Any

import typer

import measurand


def score(
    source: Annotated[
        Path, typer.Argument(help="A run folder, a file of responses, or lm-eval's samples file.")
    ],
    write: Annotated[
        Path | None,
        typer.Option(help="A .jsonl file for the rows with status, parsed and correct."),
    ] = None,
    response_column: Annotated[
        str | None, typer.Option(help="The response's column.", rich_help_panel="Your file")
    ] = None,
    **options: Any,
) -> measurand.Result:
    """Say what saved responses state, and whether they are right. Needs no model.

    Example: measurand score responses.csv --kind number --write answers.jsonl
    """
    return measurand.score(source, write=write, response_column=response_column, **options)
