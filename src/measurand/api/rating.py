"""arena rate and arena export: what the votes say."""

from measurand.api.tabular import finished, new_csv
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.core.storage import Location
from measurand.files.sources import path_of
from measurand.report.spreadsheet import write_csv
from measurand.runs.preferences import (
    open_votes,
)
from measurand.runs.votes import Votes
from measurand.studies.arena import rating
from measurand.studies.arena.votes import vote_table


def arena_rate(
    votes: Location,
    *,
    cluster: str | None = None,
    style_control: bool = False,
    winner_column: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    out: Location | None = None,
) -> Result:
    """Bradley-Terry ratings from a table or the voting page's database.

    `cluster` is prompt, voter or a column. A folder is written only if `out` is given.
    """
    path = path_of(votes)
    frame = open_votes(path, [winner_column], sheet=sheet, encoding=encoding)
    table = vote_table(frame, winner=winner_column, cluster=cluster, style=style_control)
    found = rating.analyse(table)
    if not found.details["votes"]:
        raise UsageError(f"{path} has no vote between two different models.")
    how = [counted(found.details["votes"], "vote")]
    how += [f"intervals clustered by {cluster}"] * bool(cluster) + ["style control"] * style_control
    given = {"cluster": cluster, "style_control": style_control, "winner_column": winner_column}
    return finished(found, f"Ratings from {path.name}", ", ".join(how), path, table, given, out)


def arena_export(votes: Location, csv: Location) -> Result:
    """Write the voting page's votes as CSV."""
    table, path = Votes(path_of(votes)).table(), new_csv(csv, "The export")
    write_csv(table, path)
    about = {"title": f"Wrote {counted(table.height, 'vote')} to {path}", "subtitle": ""}
    return Result("arena export", (), (), {"about": about, "csv": str(path), "votes": table.height})
