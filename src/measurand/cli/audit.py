from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import Model


def audit(
    task: Annotated[str, typer.Argument(help="A task's name, or a file of questions.")],
    model: Model,
    **options: Any,
) -> measurand.Result:
    """Ask every question under each rotation of its options, and say if the score holds.

    Example: measurand audit my_questions.csv -m HuggingFaceTB/SmolLM2-360M-Instruct
    """
    return measurand.audit(task, model, **options)
