"""debias: the mean that humans would give, from a judge and a few labels."""

import math

import polars as pl

from measurand.api.tabular import finished, new_csv
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.core.storage import Location
from measurand.files.frames import ROW, Frame
from measurand.files.sources import path_of
from measurand.report.spreadsheet import write_csv
from measurand.runs import folder
from measurand.runs.preferences import (
    FIRST,
    SECOND,
    contestants,
    joined_votes,
    open_votes,
)
from measurand.studies.debias import analysis
from measurand.studies.debias.scores import grouped, read_scores


def debias(
    file: Location,
    *,
    judge: str,
    human: str | None = None,
    by: str | None = None,
    votes: Location | None = None,
    id_column: str | None = None,
    ties: str = "half",
    margin: float | None = None,
    draw: int | None = None,
    write: Location | None = None,
    seed: int = 1234,
    sheet: str | None = None,
    encoding: str = "utf-8",
    out: Location | None = None,
) -> Result:
    """The mean that humans would give, from the column `judge` and a random few rows of `human`.

    `margin` is the half-width wanted. `draw` rows with no label are written to `write`.
    """
    path = path_of(file)
    path = path / folder.VERDICTS if path.is_dir() else path
    if ties not in ("half", "loss"):
        raise unknown("way to count ties", ties, ("half", "loss"))
    if margin is not None and not 0 < margin < math.inf:
        raise UsageError("--margin must be above 0, as in 0.02 for plus or minus two points.")
    if (draw is None) != (write is None) or (draw is not None and draw < 1) or seed < 0:
        raise UsageError("--draw N and --write FILE.csv go together, and N and --seed are counts.")
    if not (human or votes or draw):
        raise UsageError("Name the human labels with --human or --votes, or pick some with --draw.")
    frame = open_votes(path, [judge, human, by], sheet=sheet, encoding=encoding)
    scores = read_scores(frame, judge, human)
    if votes:
        (a, b), prompts = contestants(frame), frame.text(frame.need("prompt_id"))
        pairs = pl.DataFrame({"prompt_id": prompts, "model_a": a, "model_b": b})
        cast = joined_votes(pairs, path_of(votes), only_sampled=True)
        if not cast.count():
            raise UsageError(f"No vote in {votes} is on a row of this file that --draw picked.")
        scores = scores.with_columns(pl.col("human").fill_null(cast))
    if not scores["judge"].count():
        raise UsageError(f"The column {judge} of {path} is empty.")
    table, label = grouped(frame, scores, by, id_column, ties)
    found = analysis.analyse(table, label, margin)
    how = f"{scores['human'].count():,} human labels on {counted(scores.height, 'row')}"
    if frame.find(*FIRST) and frame.find(*SECOND):
        own = not by or label in (frame.find(*FIRST), frame.find(*SECOND))
        how += ", as each model's win rate" if own else ", as the first side's share of the wins"
    if draw and write:
        how += f"; {_draw(frame, scores, draw, seed, write)}"
    given = {"judge": judge, "human": human, "by": by, "votes": votes and str(votes), "ties": ties}
    return finished(found, f"{judge}, corrected by humans", how, path, table, given, out)


def _draw(frame: Frame, scores: pl.DataFrame, count: int, seed: int, write: Location) -> str:
    rows = frame.cells.drop(ROW).filter(scores["human"].is_null() & scores["judge"].is_not_null())
    if count > rows.height:
        raise UsageError(f"--draw {count} is more than the {rows.height:,} rows with no label.")
    path = new_csv(write, "--write")
    write_csv(rows.sample(count, seed=seed, shuffle=True), path)
    return f"wrote {count:,} more to label to {path}"
