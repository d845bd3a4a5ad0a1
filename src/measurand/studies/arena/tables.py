"""Read the votes as a table, to rate it or to export it."""

from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Analysis, Result
from measurand.files.sources import hash_of, path_of, source_of
from measurand.report.spreadsheet import write_csv
from measurand.runs.folder import new_csv
from measurand.runs.preferences import open_votes
from measurand.runs.vote_table import IS_RATED, vote_table
from measurand.runs.votes import Votes
from measurand.session.session import Session


def rate(
    session: Session, votes: object, cluster: str | None, winner: str | None, *, style_control: bool
) -> Result:
    source, settings = source_of(votes), session.settings
    frame = open_votes(source, [winner], sheet=settings.sheet, encoding=settings.encoding)
    table = vote_table(frame, winner=winner, cluster=cluster, style=style_control)
    if not (count := table.select(IS_RATED.sum()).item()):
        raise UsageError(f"{source} has no vote between two different models.")
    how = [counted(count, "vote")]
    if cluster:
        how.append(f"intervals clustered by {cluster}")
    if style_control:
        how.append("style control")
    session.describe(f"Ratings from {source.name}", *how)
    session.record(study="arena rate", file=str(source), data_hash=hash_of(source))
    session.record(cluster=cluster, style_control=style_control, winner_column=winner)
    return session.finish(table)


def export(votes: object, csv: object) -> Analysis:
    table, path = Votes(path_of(votes)).table(), new_csv(path_of(csv), "The export")
    write_csv(table, path)
    about = {"title": f"Wrote {counted(table.height, 'vote')} to {path}", "subtitle": ""}
    return Analysis((), (), {"about": about, "csv": str(path), "votes": table.height})
