from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import Encoding, Positive, Seed, Sheet, Threshold


def calibration(
    file: Annotated[Path, typer.Argument(help="A table, or the folder that 'risk' wrote.")],
    score: Annotated[str, typer.Option(help="The column of probabilities.")] = "score",
    label: Annotated[str, typer.Option(help="The outcome's column.")] = "label",
    positive: Positive = None,
    by: Annotated[str | None, typer.Option(help="A column of groups.")] = None,
    threshold: Threshold = 0.5,
    seed: Seed = 1234,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> measurand.Result:
    """See whether a file's scores rank the outcomes, and whether they are probabilities.

    Example: measurand calibration scores.csv --score risk --label defaulted --by region
    """
    return measurand.calibration(
        file,
        score=score,
        label=label,
        positive=positive,
        by=by,
        threshold=threshold,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        **options,
    )
