"""From a user's columns to the table that is corrected, and to a sample for people to label."""

import math
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import counted
from measurand.core.settings import flag
from measurand.files.frames import ROW, Frame
from measurand.files.sources import hash_of, is_folder, path_of, source_of
from measurand.files.tables import key
from measurand.report.spreadsheet import write_csv
from measurand.runs.folder import new_csv
from measurand.runs.preferences import (
    FIRST,
    PROMPT,
    SECOND,
    VERDICTS_FILE,
    WINS,
    contestants,
    has_contestants,
    joined_votes,
    open_votes,
    shares,
    shown_texts,
    wins,
)
from measurand.session.session import Session

TIES = ("half", "loss")


def check_options(
    ties: str, margin: float | None, draw: int | None, write: object, *, has_labels: bool
) -> None:
    if ties not in TIES:
        raise unknown("way to count ties", ties, TIES)
    if margin is not None and not 0 < margin < math.inf:
        raise UsageError("--margin must be above 0, as in 0.02 for plus or minus two points.")
    if (draw is None) != (write is None) or (draw is not None and draw < 1):
        raise UsageError("--draw N and --write FILE.csv go together, and N is 1 or more.")
    if not (has_labels or draw):
        raise UsageError("Name the human labels with --human or --votes, or pick some with --draw.")


def refuse_beside_marks(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"{flag(name)} is for a judge's scores. Leave it out with --marks.")


def read_scores(
    session: Session, file: object, judge: str, human: str | None, by: str | None, votes: object
) -> tuple[Frame, pl.DataFrame]:
    """The user's table, and the `judge` and `human` score of each of its rows."""
    source, settings = source_of(file), session.settings
    if is_folder(source):
        source /= VERDICTS_FILE
    frame = open_votes(source, [judge, human, by], sheet=settings.sheet, encoding=settings.encoding)
    scores = _scores(frame, judge, human)
    ballots = None if votes is None else source_of(votes, "votes")
    if ballots:
        (a, b), prompts = contestants(frame), frame.text(frame.need("prompt_id"))
        pairs = pl.DataFrame(
            {"prompt_id": prompts, "model_a": a, "model_b": b, **shown_texts(frame)}
        )
        cast, cautions = joined_votes(pairs, ballots, only_sampled=True)
        session.note(*cautions)
        if not cast.count():
            raise UsageError(f"No vote in {ballots} is on a row of this file that --draw picked.")
        scores = scores.with_columns(pl.col("human").fill_null(cast))
    if not scores["judge"].count():
        raise UsageError(f"The column {judge} of {source} is empty.")
    session.record(file=str(source), data_hash=hash_of(source), judge=judge, human=human, by=by)
    session.record(votes=ballots and str(ballots))
    return frame, scores


def _scores(frame: Frame, judge: str, human: str | None) -> pl.DataFrame:
    """Beside a column of winners, 1 and 2 name sides, and other numbers are shares of a win."""
    columns = {"judge": frame.need(given=judge)}
    if human:
        columns["human"] = frame.need(given=human)
    words = {name: set(map(key, frame.text(column).unique())) for name, column in columns.items()}
    sides = {word for word, share in WINS.items() if share is not None and not word.isdigit()}
    has_winners = any(used & sides for used in words.values())

    def read(name: str, column: str) -> pl.Series:
        if not has_winners:
            return frame.numbers(column)
        return wins(frame, column) if words[name] & {*sides, "2"} else shares(frame, column)

    scores = pl.DataFrame({name: read(name, column) for name, column in columns.items()})
    return scores if human else scores.with_columns(human=pl.lit(None, pl.Float64))


def grouped(
    frame: Frame, scores: pl.DataFrame, by: str | None, id_column: str | None, ties: str
) -> tuple[pl.DataFrame, str | None]:
    """The scores with their `unit`, `group` and `trial`, and what a group is called."""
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
    elif has_contestants(frame):
        if scores.select(pl.any_horizontal(~values.is_between(0, 1)).any()).item():
            raise UsageError("Scores on pairs are the first model's share of the win, from 0 to 1.")
        (a, b), label = contestants(frame), "model"
        turned = scores.with_columns(-values + 1, group=b).filter(a != b)
        scores = pl.concat([scores.with_columns(group=a).filter(a != b), turned])
    else:
        scores = scores.with_columns(group=pl.lit(""))
    if ties == "loss":
        scores = scores.with_columns(values.replace(0.5, 0))
    return scores.with_columns(trial=pl.int_range(pl.len())), label


def subtitle(frame: Frame, scores: pl.DataFrame, by: str | None, group_label: str | None) -> str:
    labels = f"{scores['human'].count():,} human labels on {counted(scores.height, 'row')}"
    if not has_contestants(frame):
        return labels
    if not by or group_label in (frame.find(*FIRST), frame.find(*SECOND)):
        return f"{labels}, as each model's win rate"
    return f"{labels}, as the first side's share of the wins"


def draw_sample(frame: Frame, scores: pl.DataFrame, count: int, seed: int, write: object) -> Path:
    rows = frame.cells.drop(ROW).filter(scores["human"].is_null() & scores["judge"].is_not_null())
    if count > rows.height:
        raise UsageError(f"--draw {count} is more than the {rows.height:,} rows with no label.")
    path = new_csv(path_of(write), "--write")
    write_csv(rows.sample(count, seed=seed, shuffle=True), path)
    return path
