from pathlib import Path
from typing import Annotated, Any

import typer

import measurand


def judge(
    sources: Annotated[
        list[Path], typer.Argument(help="Run folders, or files of responses or of saved verdicts.")
    ],
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", help="The judge. Leave it out for saved verdicts."),
    ] = None,
    mode: Annotated[
        str | None, typer.Option(help="pairwise, rubric or reference. Default: by what is given.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="The model that the others meet. Default: all pairs.")
    ] = None,
    rubric: Annotated[str | None, typer.Option(help="What to judge by, in words.")] = None,
    prompt: Annotated[
        Path | None, typer.Option(help="A Jinja file that replaces our prompt.")
    ] = None,
    allow_ties: Annotated[bool, typer.Option(help="Let the judge call a tie.")] = True,
    readout: Annotated[
        str, typer.Option(help="text, or first-token for the labels' probabilities.")
    ] = "text",
    human: Annotated[str | None, typer.Option(help="A column of human labels.")] = None,
    votes: Annotated[Path | None, typer.Option(help="Human labels, from the voting page.")] = None,
    judge: Annotated[
        str | None, typer.Option(help="The column of saved verdicts. -m names a judge to ask.")
    ] = None,
    by: Annotated[str | None, typer.Option(help="Columns that split saved verdicts.")] = None,
    family: Annotated[
        str | None,
        typer.Option(help="The first word of the judge's relatives' names, such as gpt."),
    ] = None,
    difficulty: Annotated[
        Path | None, typer.Option(help="A table of item and difficulty, for length control.")
    ] = None,
    **options: Any,
) -> measurand.Result:
    """Have a model judge open-ended responses, and audit that judge.

    Example: measurand judge runs/old runs/new -m openai:gpt-4o
    """
    return measurand.judge(
        sources,
        model,
        mode=mode,
        baseline=baseline,
        rubric=rubric,
        prompt=prompt,
        allow_ties=allow_ties,
        readout=readout,
        human=human,
        votes=votes,
        judge=judge,
        by=by or (),
        family=family,
        difficulty=difficulty,
        **options,
    )
