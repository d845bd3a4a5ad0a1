"""Read scores, outcomes and groups from a user's table."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from measurand.core.errors import UsageError
from measurand.core.phrases import counted, some
from measurand.files.frames import MISSING, ROW, Frame, one_spelling, plain_code, read_frame
from measurand.files.sources import hash_of, is_folder, source_of
from measurand.session.session import Session
from measurand.stats.debiasing import Floats

OUTCOMES = {
    **dict.fromkeys(("1", "true", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "false", "no", "n"), 0.0),
}

log = logging.getLogger(__name__)


def read_scores(
    session: Session,
    table: object,
    score: str,
    label: str,
    positive: str | float | None,
    by: str | None,
    threshold: float,
) -> pl.DataFrame:
    """Each row's number, score, label and group. The session is told how they were read."""
    check_threshold(threshold)
    source, settings = source_of(as_written(table)), session.settings
    if is_folder(source):
        source = source / "scores.parquet"
    expected = filter(None, [score, label, by])
    frame = read_frame(source, expected, sheet=settings.sheet, encoding=settings.encoding)
    score_column = frame.need(score, flag="--score")
    label_column = frame.need(label, flag="--label")
    scores = frame.numbers(score_column)
    frame.reject(~scores.is_between(0, 1).fill_null(True), score_column, "and must be from 0 to 1")
    columns = {
        "row": frame.text(ROW),
        "score": scores,
        "label": read_labels(frame, label_column, positive),
        "group": read_groups(frame, by, {}) if by else None,
    }
    rows = pl.DataFrame(columns, nan_to_null=True)
    if not (complete := rows.drop_nulls(["score", "label"]).height):
        raise UsageError(f"No row of {source} has both {score_column} and {label_column}.")
    session.record(file=str(source), data_hash=hash_of(source), seed=settings.seed)
    session.record(score=score, label=label, positive=positive, by=by, threshold=threshold)
    title = f"{score_column} against {label_column}, in {source.name}"
    session.describe(title, counted(complete, "row"), f"decided at {threshold:g}")
    return rows


def check_threshold(threshold: float) -> None:
    # A fitted threshold lies just above the scores where deciding nothing is best.
    if not 0 <= threshold <= np.nextafter(1, 2):
        raise UsageError(f"--threshold {threshold} must be from 0 to 1.")


def as_written(table: Any) -> Any:
    """A data frame with its cells as its library prints them. Anything else is left as it is.

    As Python's values, a 32-bit 0.1 would be 0.10000000149, and Polars' true would be True.
    """
    if isinstance(table, pl.DataFrame):
        printed = cs.float() | cs.boolean() | cs.datetime()
        return table.fill_nan(None).with_columns(printed.cast(pl.String))
    if hasattr(table, "isna"):
        return table.astype(str).mask(table.isna(), "")
    return table


def mapped(texts: pl.Series, change: Callable[[str], str | None]) -> pl.Series:
    return texts.replace_strict({t: change(t) for t in texts.unique()}, return_dtype=pl.String)


def read_labels(frame: Frame, column: str, positive: str | float | None) -> Floats:
    """1 for yes, 0 for no and NaN for a blank. `positive` is the value that is yes."""
    texts = frame.text(column)
    codes = mapped(texts, plain_code)
    if positive is None:
        known = dict.fromkeys(MISSING, np.nan) | OUTCOMES
        advice = "and must be 1 or 0, true or false, or yes or no. Or name a value with --positive"
        frame.reject(~codes.is_in(list(known)), column, advice)
        return codes.replace_strict(known, return_dtype=pl.Float64).to_numpy()
    if isinstance(positive, str):
        is_yes = codes == plain_code(positive)
    else:
        # As in Python, True is 1, and 2.5 is 2.50.
        numbers = codes.replace_strict(OUTCOMES, default=codes.cast(pl.Float64, strict=False))
        is_yes = numbers.eq_missing(float(positive))
    if not is_yes.any():
        seen = ", ".join(map(repr, texts.unique(maintain_order=True).head(8)))
        raise UsageError(
            f"--positive {positive!r} is not in the column {column}, which has {seen}."
        )
    # "None" can be an outcome, as of a complication.
    blank = codes.is_in([word for word in MISSING if word != "none"]) & ~is_yes
    if len(others := texts.filter(~blank & ~is_yes & codes.is_first_distinct())) > 1:
        log.warning("In %s, these all count as no: %s.", column, some(list(map(repr, others))))
    return np.where(blank, np.nan, is_yes)


def read_groups(frame: Frame, column: str, names: Mapping[str, str]) -> pl.Series:
    """`names` say what the column's codes stand for."""
    texts = one_spelling(frame.text(frame.header.column(column)))
    return mapped(texts, lambda text: names.get(plain_code(text), text) or "(blank)")
