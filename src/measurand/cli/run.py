from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import Model


def run(
    tasks: Annotated[
        list[str],
        typer.Argument(help="A built-in task, lm-eval:TASK, or a file of questions."),
    ],
    model: Model,
    **options: Any,
) -> measurand.Result:
    """Score a model by each way of reading it, and say whether the ways agree.

    Example: measurand run mmlu/anatomy -m HuggingFaceTB/SmolLM2-135M-Instruct --shots 5
    """
    return measurand.run(tasks, model, **options)
