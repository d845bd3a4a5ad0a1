from pathlib import Path
from typing import Annotated, Any

import typer

import measurand


def rerun(
    run: Annotated[Path, typer.Argument(help="The folder of a run or an audit.")],
    model: Annotated[
        str | None, typer.Option("--model", "-m", help="Where the model is now, if it has moved.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(help="Where each task's file is now, if it has moved.")
    ] = None,
    **options: Any,
) -> measurand.Result:
    """Repeat a run with no cache, and say what differs in the environment and the answers.

    Example: measurand rerun runs/old
    """
    return measurand.rerun(run, model=model, tasks=task, **options)
