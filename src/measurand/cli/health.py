from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import measurand
from measurand.cli.shared import MODEL_FLAG


class ManyPaths(TyperCommand):
    """Lets `--runs a b` stand for `--runs a --runs b`, as a shell's `runs/*` needs."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread, flag = list[str](), None
        for word in args:
            if word.startswith("-"):
                flag = word if word in ("--runs", "--corpus") else None
            elif flag and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


def health(
    task: Annotated[
        str, typer.Argument(help="A task's name, a task file, or a file of questions.")
    ],
    model: Annotated[str | None, MODEL_FLAG] = None,
    runs: Annotated[
        list[Path] | None, typer.Option(help="Runs of this task, for difficulty and wrong keys.")
    ] = None,
    corpus: Annotated[
        list[Path] | None, typer.Option(help="Files or folders of text, JSON Lines or Parquet.")
    ] = None,
    other_split: Annotated[
        str | None, typer.Option(help="A training split. Default: the task's pool of shots.")
    ] = None,
    error_rate: Annotated[float, typer.Option(help="The share of keys taken to be wrong.")] = 0.05,
    readout: Annotated[
        str | None, typer.Option(help="Of the runs, and of the model: first-token or text.")
    ] = None,
    write: Annotated[
        Path | None, typer.Option(help="A new CSV file of the items, to review and correct.")
    ] = None,
    **options: Any,
) -> measurand.Result:
    """Check a benchmark for duplicates, giveaways, wrong keys, saturation and contamination.

    Example: measurand health mmlu/virology --runs runs/* --corpus data/ --write review.csv
    """
    return measurand.health(
        task,
        model,
        runs=runs or (),
        corpus=corpus or (),
        other_split=other_split,
        error_rate=error_rate,
        readout=readout,
        write=write,
        **options,
    )
