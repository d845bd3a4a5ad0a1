"""measurand arena serve, rate and export"""

from typing import Annotated

from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS
from measurand.session.command import Session, command
from measurand.session.parameters import Flag, InputFile, OutputFile, TableLike, TablesLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    name="arena serve",
    example="measurand arena serve runs/old runs/new",
    settings=FILE_SETTINGS,
    saves="never",
    interrupted="The votes so far are in the database.",
)
def arena_serve(
    session: Session,
    sources: TablesLike,
    *,
    votes: OutputFile = "votes.sqlite",
    drawn: TableLike = None,
    mark: int | None = None,
    host: str = "127.0.0.1",
    port: int = 8765,
    token: Annotated[str | None, Flag(envvar="MEASURAND_ARENA_TOKEN")] = None,
) -> None:
    """Serve a page on which people vote between two anonymous responses, until interrupted.

    Args:
        sources: Run folders, or files of responses.
        votes: The database to add votes to.
        drawn: Ask only about the rows that 'debias --draw' wrote.
        mark: Ask whether each of N random responses of one run is right, for 'debias --marks'.
        host: The address to listen on. Any but loopback needs a token.
        port: The port to listen on. 0 takes a free one.
        token: What voters need to get in.
    """
    from measurand.studies.arena.serving import serve

    serve(session.settings, sources, votes, drawn, mark, host=host, port=port, token=token)


@command(
    STUDY,
    name="arena rate",
    example="measurand arena rate votes.sqlite --cluster voter",
    settings=FILE_SETTINGS,
    interrupted="The votes are as they were.",
)
def arena_rate(
    session: Session,
    votes: TableLike,
    *,
    cluster: str | None = None,
    style_control: bool = False,
    winner_column: str | None = None,
) -> Result:
    """Rate models from votes on pairs. A folder with a report is written if --out is given.

    Args:
        votes: The page's database, or a table of model_a, model_b and winner.
        cluster: Widen intervals for votes that share a prompt, voter or column.
        style_control: Hold length and markdown equal.
        winner_column: The column that says who won. Default: winner.
    """
    from measurand.studies.arena.tables import rate

    return rate(session, votes, cluster, winner_column, style_control=style_control)


@command(
    STUDY,
    name="arena export",
    example="measurand arena export votes.sqlite votes.csv",
    saves="never",
    interrupted="The votes are as they were.",
)
def arena_export(session: Session, votes: InputFile, csv: OutputFile) -> Result:
    """Write the voting page's votes as CSV.

    Args:
        votes: The page's database.
        csv: A new CSV file.
    """
    from measurand.studies.arena.tables import export

    return session.result(export(votes, csv))
