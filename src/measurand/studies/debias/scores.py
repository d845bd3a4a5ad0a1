"""From a user's columns to the table that is corrected."""

import polars as pl

from measurand.core.errors import UsageError
from measurand.files.frames import ROW, Frame
from measurand.files.tables import key
from measurand.runs.preferences import (
    FIRST,
    PROMPT,
    SECOND,
    WINS,
    contestants,
    wins,
)
from measurand.studies.judge.verdicts import shares


def read_scores(frame: Frame, judge: str, human: str | None) -> pl.DataFrame:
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


def grouped(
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
