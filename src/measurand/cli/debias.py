from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import Encoding, Seed, Sheet


def debias(
    file: Annotated[Path, typer.Argument(help="A table, or the folder that 'judge' wrote.")],
    judge: Annotated[str, typer.Option(help="The column of the judge's scores or winners.")],
    human: Annotated[
        str | None, typer.Option(help="The column of human ones, blank but for a random few.")
    ] = None,
    by: Annotated[str | None, typer.Option(help="A column of groups, such as the model.")] = None,
    votes: Annotated[
        Path | None, typer.Option(help="Take human labels from the voting page's database.")
    ] = None,
    id_column: Annotated[
        str | None, typer.Option(help="Pairs rows across groups. Default: the prompt's, if any.")
    ] = None,
    ties: Annotated[str, typer.Option(help="A tie counts as half a win, or as a loss.")] = "half",
    margin: Annotated[
        float | None,
        typer.Option(help="The interval wanted, as plus or minus. Default: half today's."),
    ] = None,
    draw: Annotated[int | None, typer.Option(help="Pick N unlabelled rows at random.")] = None,
    write: Annotated[Path | None, typer.Option(help="A new CSV file for those rows.")] = None,
    seed: Seed = 1234,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> measurand.Result:
    """Correct a judge's scores with a few human ones, and say what the judge was worth.

    Example: measurand debias scores.csv --human human --judge judge --by model
    """
    return measurand.debias(
        file,
        judge=judge,
        human=human,
        by=by,
        votes=votes,
        id_column=id_column,
        ties=ties,
        margin=margin,
        draw=draw,
        write=write,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        **options,
    )
