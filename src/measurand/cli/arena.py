from pathlib import Path
from typing import Annotated, Any

import typer

import measurand
from measurand.cli.shared import Encoding, Sheet, reported_errors, study_command


def serve(
    sources: Annotated[list[Path], typer.Argument(help="Run folders, or files of responses.")],
    votes: Annotated[Path, typer.Option(help="The database to add votes to.")] = Path(
        "votes.sqlite"
    ),
    drawn: Annotated[
        Path | None, typer.Option(help="Ask only about the rows that 'debias --draw' wrote.")
    ] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8765,
    token: Annotated[
        str | None, typer.Option(envvar="MEASURAND_ARENA_TOKEN", help="What voters need to get in.")
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Serve a page on which people vote between two anonymous responses.

    Example: measurand arena serve runs/old runs/new
    """
    with reported_errors(resume=f"The votes are in {votes}."):
        measurand.arena_serve(
            sources,
            votes=votes,
            drawn=drawn,
            host=host,
            port=port,
            token=token,
            sheet=sheet,
            encoding=encoding,
        )


def rate(
    votes: Annotated[
        Path, typer.Argument(help="The page's database, or a table of model_a, model_b and winner.")
    ],
    cluster: Annotated[
        str | None,
        typer.Option(help="Widen intervals for votes that share a prompt, voter or column."),
    ] = None,
    style_control: Annotated[
        bool, typer.Option("--style-control", help="Hold length and markdown equal.")
    ] = False,
    winner_column: Annotated[str | None, typer.Option(help="Default: winner.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    **options: Any,
) -> measurand.Result:
    """Rate models from votes on pairs. A folder with a report is written if --out is given.

    Example: measurand arena rate votes.sqlite --cluster voter
    """
    return measurand.arena_rate(
        votes,
        cluster=cluster,
        style_control=style_control,
        winner_column=winner_column,
        sheet=sheet,
        encoding=encoding,
        **options,
    )


def export(
    votes: Annotated[Path, typer.Argument(help="The page's database.")],
    csv: Annotated[Path, typer.Argument(help="A new CSV file.")],
) -> measurand.Result:
    """Write the votes as CSV.

    Example: measurand arena export votes.sqlite votes.csv
    """
    return measurand.arena_export(votes, csv)


app = typer.Typer(
    help="Collect people's votes on pairs of responses, and rate the models."
    "\n\nExample: measurand arena serve runs/old runs/new",
    no_args_is_help=True,
)
app.command("serve")(serve)
app.command("rate")(study_command(rate, options=None))
app.command("export")(study_command(export, options=None, writes=False))
