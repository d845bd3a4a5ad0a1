from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import Encoding, Seed, Sheet


def rank(
    sources: Annotated[
        list[Path],
        typer.Argument(help="Tables of models by tasks, run folders or lm-eval's results."),
    ],
    ordinal: Annotated[
        bool, typer.Option("--ordinal", help="Rank by pairwise wins, and add irrelevant models.")
    ] = False,
    lower: Annotated[
        str | None, typer.Option(help="Tasks where less is better, with commas.")
    ] = None,
    leave_out: Annotated[
        str | None, typer.Option(help="Columns that are no tasks, with commas.")
    ] = None,
    distinct: Annotated[
        bool, typer.Option("--distinct", help="Count identical columns once.")
    ] = False,
    epsilon: Annotated[
        float, typer.Option(help="The least weight that label noise leaves.")
    ] = 0.01,
    top: Annotated[
        int | None, typer.Option(help="The leaders that models are added to. Default: a fifth.")
    ] = None,
    readout: Annotated[
        str | None, typer.Option(help="Of runs. Default: one that all have, text if it can be.")
    ] = None,
    metric: Annotated[str, typer.Option(help="Of runs, such as accuracy_norm.")] = "accuracy",
    seed: Seed = 1234,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> measurand.Result:
    """Rank models over many tasks, and say how arbitrary that order is.

    Example: measurand rank leaderboard.csv --lower perplexity --leave-out Average
    """
    return measurand.rank(
        sources,
        ordinal=ordinal,
        lower=lower or (),
        leave_out=leave_out or (),
        distinct=distinct,
        epsilon=epsilon,
        top=top,
        readout=readout,
        metric=metric,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        **options,
    )
