from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import DryRun, Model


def audit(
    task: Annotated[
        str,
        typer.Argument(help="A task's name, lm-eval:TASK, a task file, or a file of questions."),
    ],
    model: Model,
    dry_run: DryRun = False,
    **options: Any,
) -> measurand.Result:
    """Vary the harness's choices one at a time, and say how much of the score is the model's.

    Example: measurand audit my_questions.csv -m HuggingFaceTB/SmolLM2-360M-Instruct
    """
    return measurand.audit(task, model, dry_run=dry_run, **options)
