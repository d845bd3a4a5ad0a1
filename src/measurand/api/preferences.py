"""arena rate, arena export and debias: studies of a table, which ask no model."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.api.planning import Location
from measurand.api.saving import save
from measurand.errors import UsageError, unknown
from measurand.frames import ROW, Frame
from measurand.records import Result
from measurand.report.spreadsheet import write_csv
from measurand.runs import folder
from measurand.runs.preferences import (
    FIRST,
    PROMPT,
    SECOND,
    WINS,
    contestants,
    joined_votes,
    open_votes,
    wins,
)
from measurand.runs.votes import Votes
from measurand.studies import debias as debiasing
from measurand.studies.arena import rating
from measurand.studies.arena.votes import vote_table
from measurand.studies.judge.verdicts import shares
from measurand.studies.phrases import counted
from measurand.tables import key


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
    path = Path(votes).expanduser()
    frame = open_votes(path, [winner_column], sheet=sheet, encoding=encoding)
    table = vote_table(frame, winner=winner_column, cluster=cluster, style=style_control)
    found = rating.analyse(table)
    if not found.details["votes"]:
        raise UsageError(f"{path} has no vote between two different models.")
    how = [counted(found.details["votes"], "vote")]
    how += [f"intervals clustered by {cluster}"] * bool(cluster) + ["style control"] * style_control
    given = {"cluster": cluster, "style_control": style_control, "winner_column": winner_column}
    return _finished(found, f"Ratings from {path.name}", ", ".join(how), path, table, given, out)


def arena_export(votes: Location, csv: Location) -> Result:
    """Write the voting page's votes as CSV."""
    table, path = Votes(Path(votes).expanduser()).table(), _new_csv(csv, "The export")
    write_csv(table, path)
    about = {"title": f"Wrote {counted(table.height, 'vote')} to {path}", "subtitle": ""}
    return Result("arena export", (), (), {"about": about, "csv": str(path), "votes": table.height})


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
    path = Path(file).expanduser()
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
    scores = _scores(frame, judge, human)
    if votes:
        (a, b), prompts = contestants(frame), frame.text(frame.need("prompt_id"))
        pairs = pl.DataFrame({"prompt_id": prompts, "model_a": a, "model_b": b})
        cast = joined_votes(pairs, Path(votes).expanduser(), only_sampled=True)
        if not cast.count():
            raise UsageError(f"No vote in {votes} is on a row of this file that --draw picked.")
        scores = scores.with_columns(pl.col("human").fill_null(cast))
    if not scores["judge"].count():
        raise UsageError(f"The column {judge} of {path} is empty.")
    table, label = _grouped(frame, scores, by, id_column, ties)
    found = debiasing.analyse(table, label, margin)
    how = f"{scores['human'].count():,} human labels on {counted(scores.height, 'row')}"
    if frame.find(*FIRST) and frame.find(*SECOND):
        own = not by or label in (frame.find(*FIRST), frame.find(*SECOND))
        how += ", as each model's win rate" if own else ", as the first side's share of the wins"
    if draw and write:
        how += f"; {_draw(frame, scores, draw, seed, write)}"
    given = {"judge": judge, "human": human, "by": by, "votes": votes and str(votes), "ties": ties}
    return _finished(found, f"{judge}, corrected by humans", how, path, table, given, out)


def _scores(frame: Frame, judge: str, human: str | None) -> pl.DataFrame:
    """Beside a column of winners, 1 and 2 name sides, and other numbers are shares of a win."""
    columns = {
        name: frame.need(given=own) for name, own in (("judge", judge), ("human", human)) if own
    }
    words = {name: set(map(key, frame.text(own).unique())) for name, own in columns.items()}
    sides = {word for word, share in WINS.items() if share is not None and not word.isdigit()}
    of_winners = any(own & sides for own in words.values())

    def read(name: str, column: str) -> pl.Series:
        if not of_winners:
            return frame.numbers(column)
        return wins(frame, column) if words[name] & {*sides, "2"} else shares(frame, column)

    scores = pl.DataFrame({name: read(name, column) for name, column in columns.items()})
    return scores if human else scores.with_columns(human=pl.lit(None, pl.Float64))


def _grouped(
    frame: Frame, scores: pl.DataFrame, by: str | None, id_column: str | None, ties: str
) -> tuple[pl.DataFrame, str | None]:
    unit = frame.need(given=id_column) if id_column else frame.find(*PROMPT) or ROW
    scores = scores.with_columns(unit=frame.text(unit).cast(pl.String))
    # A blank id pairs its row with none.
    scores = scores.with_columns(
        pl.col("unit").replace("", None).fill_null("\0" + frame.text(ROW).cast(pl.String))
    )
    label, values = None, pl.col("judge", "human")
    if by:
        label = frame.need(given=by)
        scores = scores.with_columns(group=frame.names(label))
        if frame.find(*FIRST) and label == frame.find(*SECOND):
            scores = scores.with_columns(-values + 1)
    elif frame.find(*FIRST) and frame.find(*SECOND):
        if scores.select(pl.any_horizontal(~values.is_between(0, 1)).any()).item():
            raise UsageError("Scores on pairs are the first model's share of the win, from 0 to 1.")
        (a, b), label = contestants(frame), "model"
        turned = scores.with_columns(-values + 1, group=b).filter(a != b)
        scores = pl.concat([scores.with_columns(group=a).filter(a != b), turned])
    else:
        scores = scores.with_columns(group=pl.lit(""))
    return scores.with_columns(values.replace(0.5, 0)) if ties == "loss" else scores, label


def _draw(frame: Frame, scores: pl.DataFrame, count: int, seed: int, write: Location) -> str:
    rows = frame.cells.drop(ROW).filter(scores["human"].is_null() & scores["judge"].is_not_null())
    if count > rows.height:
        raise UsageError(f"--draw {count} is more than the {rows.height:,} rows with no label.")
    path = _new_csv(write, "--write")
    write_csv(rows.sample(count, seed=seed, shuffle=True), path)
    return f"wrote {count:,} more to label to {path}"


def _new_csv(given: Location, what: str) -> Path:
    path = Path(given).expanduser()
    if path.suffix.lower() != ".csv" or path.exists():
        raise UsageError(f"{what} needs a new file that ends in .csv, and {path} is not one.")
    return path


def _finished(
    found: Result,
    title: str,
    subtitle: str,
    source: Path,
    table: pl.DataFrame,
    given: dict[str, Any],
    out: Location | None,
) -> Result:
    result = replace(
        found, details={"about": {"title": title, "subtitle": subtitle}, **found.details}
    )
    if out is None:
        return result
    with source.open("rb") as stream:
        data_hash = hashlib.file_digest(stream, "sha256").hexdigest()
    design = {"command": found.command, "study": found.command, "file": str(source), **given}
    manifest = folder.new_manifest({**design, "data_hash": data_hash})
    return save(manifest, table, replace(result, run=Path(out)))
