from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import DryRun, Model, Positive, Threshold


def _census(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Census tasks")


def risk(
    table: Annotated[
        str,
        typer.Argument(
            help="A table. Or, to download one: acs-income, acs-employment, acs-public-coverage, "
            "acs-mobility or acs-travel-time."
        ),
    ],
    model: Model,
    question: Annotated[str | None, typer.Option(help="A yes-or-no question about a row.")] = None,
    label: Annotated[str | None, typer.Option(help="The outcome's column. Default: label.")] = None,
    positive: Positive = None,
    context: Annotated[str | None, typer.Option(help="A sentence on what the rows are.")] = None,
    features: Annotated[
        str | None, typer.Option(help="Columns to show, with commas. Default: all the others.")
    ] = None,
    by: Annotated[str | None, typer.Option(help="A column of groups.")] = None,
    dictionary: Annotated[
        list[Path] | None,
        typer.Option(help="What codes mean: variable, code and label, or the Census dictionary."),
    ] = None,
    task: Annotated[str | None, _census("The task, for a file of person records.")] = None,
    year: Annotated[int | None, _census("Default: that in the file's name, or 2018.")] = None,
    state: Annotated[str | None, _census("To download, as in CA,NY. Default: all.")] = None,
    readout: Annotated[
        str | None,
        typer.Option(help="first-token, number or reasoning. Default: first-token, if it can."),
    ] = None,
    orders: Annotated[int, typer.Option(help="2 averages both orders of yes and no; or 1.")] = 2,
    threshold: Threshold = 0.5,
    write: Annotated[
        Path | None, typer.Option(help="A new CSV file for the scores. Scores all rows but shots.")
    ] = None,
    dry_run: DryRun = False,
    **options: Any,
) -> measurand.Result:
    """Have a model give each row a probability, and see how good those are. By default, 1,000 rows.

    Example: measurand risk users.csv -m openai:gpt-4o --question "Will they leave?" --label left
    """
    return measurand.risk(
        table,
        model,
        question=question,
        label=label,
        positive=positive,
        context=context,
        features=features or (),
        by=by,
        task=task,
        dictionary=dictionary or (),
        year=year,
        state=state or (),
        readout=readout,
        orders=orders,
        threshold=threshold,
        write=write,
        dry_run=dry_run,
        **options,
    )
