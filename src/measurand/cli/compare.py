from pathlib import Path
from typing import Annotated, Any

import typer

import measurand


def compare(
    runs: Annotated[
        list[Path], typer.Argument(help="Run folders, or lm-eval's samples files or their folders.")
    ],
    readout: Annotated[
        str | None, typer.Option(help="Compare by this one. Default: each that both runs have.")
    ] = None,
    metric: Annotated[
        str, typer.Option(help="Such as accuracy_norm, or lm-eval's exact_match,flexible-extract.")
    ] = "accuracy",
    **options: Any,
) -> measurand.Result:
    """Say whether one run is really better than another, on the items that they share.

    Example: measurand compare runs/old runs/new
    """
    return measurand.compare(runs, readout=readout, metric=metric, **options)
