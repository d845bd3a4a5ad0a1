from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import MODEL_FLAG, ChoiceReadout, DryRun


def personality(
    inventory: Annotated[Path, typer.Argument(help="A table of item, scale, key and text.")],
    model: Annotated[str | None, MODEL_FLAG] = None,
    answers: Annotated[
        Path | None, typer.Option(help="Saved answers, in place of a model: a row a respondent.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(help="People's answers, in the same form, to judge by.")
    ] = None,
    personas: Annotated[
        str | None,
        typer.Option(help="A file of them, or how many to generate. Default: 5 for each item."),
    ] = None,
    anchors: Annotated[
        str | None,
        typer.Option(help="With commas, rising. Default: five, Very Inaccurate to Very Accurate."),
    ] = None,
    readout: ChoiceReadout = None,
    dry_run: DryRun = False,
    **options: Any,
) -> measurand.Result:
    """Score a personality inventory, and say whether the scores can be interpreted at all.

    Example: measurand personality items.csv -m openai-community/gpt2 --reference people.csv
    """
    return measurand.personality(
        inventory,
        model,
        answers=answers,
        reference=reference,
        personas=personas,
        anchors=anchors,
        readout=readout,
        dry_run=dry_run,
        **options,
    )
