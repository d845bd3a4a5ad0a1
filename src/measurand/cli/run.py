from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import MODEL_FLAG, DryRun


def run(
    tasks: Annotated[
        list[str],
        typer.Argument(help="A task's name, lm-eval:TASK, a task file, or a file of questions."),
    ],
    model: Annotated[str | None, MODEL_FLAG] = None,
    dry_run: DryRun = False,
    **options: Any,
) -> measurand.Result:
    """Score a model by each way of reading it, and say whether the ways agree.

    Example: measurand run mmlu/anatomy -m HuggingFaceTB/SmolLM2-135M-Instruct --shots 5
    """
    if dry_run:
        del options["out"]
        return measurand.preview(tasks, model, **options)
    if model is None:
        raise measurand.UsageError("Name a model with -m, or see the prompts with --dry-run.")
    return measurand.run(tasks, model, **options)
