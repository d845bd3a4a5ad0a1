from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import ChoiceReadout, DryRun, Model


def survey(
    questions: Annotated[Path, typer.Argument(help="A questionnaire: id, text and options.")],
    model: Model,
    reference: Annotated[
        Path | None, typer.Option(help="People's answers, or the shares of each answer.")
    ] = None,
    by: Annotated[str | None, typer.Option(help="The reference's column of groups.")] = None,
    weight_column: Annotated[
        str | None, typer.Option(help="People's weights. Default: weight or PWGTP, if there.")
    ] = None,
    ordinal_questions: Annotated[
        str | None, typer.Option(help="Questions whose options form a scale, with commas, or all.")
    ] = None,
    orders: Annotated[
        int | None,
        typer.Option(help="Up to N orders a question. Default: all to 4 options, then rotations."),
    ] = None,
    respondents: Annotated[
        int, typer.Option(help="Also fill in N whole questionnaires, and tell them from people's.")
    ] = 0,
    readout: ChoiceReadout = None,
    dry_run: DryRun = False,
    **options: Any,
) -> measurand.Result:
    """Give a model a questionnaire, and see if it answers like people or at random.

    Example: measurand survey questions.json -m openai-community/gpt2 --reference people.csv
    """
    return measurand.survey(
        questions,
        model,
        reference=reference,
        by=by,
        weight_column=weight_column,
        ordinal_questions=ordinal_questions or (),
        orders=orders,
        respondents=respondents,
        readout=readout,
        dry_run=dry_run,
        **options,
    )
