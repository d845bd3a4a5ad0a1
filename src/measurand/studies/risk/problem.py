"""A table as something to predict: each row's features as text, and its outcome if known."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from measurand.core.errors import UsageError
from measurand.core.records import Finding
from measurand.files.frames import MISSING, ROW, Frame, one_spelling, plain_code
from measurand.files.tables import key
from measurand.stats.debiasing import Floats
from measurand.studies.calibration.reading import mapped, read_groups, read_labels
from measurand.studies.risk.dictionary import Dictionary

LABEL = ("label", "outcome", "target")
# Columns that only name a row.
IDS = ("id", "row", "index", "unnamed0")
BLANK = "not recorded"


@dataclass(frozen=True)
class Wording:
    question: str
    context: str = ""
    yes: str = "Yes"
    no: str = "No"


@dataclass(frozen=True)
class Problem:
    """`texts` has a column for each feature, under the name that a prompt gives it.

    `inputs` has the same as numbers or categories, for the baselines. An unknown label is NaN.
    """

    name: str
    wording: Wording
    rows: pl.Series
    texts: pl.DataFrame
    inputs: pl.DataFrame
    labels: Floats
    groups: pl.Series | None = None
    notes: list[Finding] = field(default_factory=list)
    ids: pl.Series | None = None


def decoded(
    frame: Frame, column: str, labels: dict[str, str], blank: str, advice: str
) -> pl.Series:
    def label(text: str) -> str | None:
        return labels.get(code := plain_code(text), blank if code in MISSING else None)

    texts = mapped(frame.text(column), label)
    frame.reject(texts.is_null(), column, f"which the dictionary does not list. {advice}")
    return texts


def _as_typed(number: str) -> str:
    """Undo what saving does: 29 as 29.0 or 2.9E+01, and 0.5 as 0,5. 007 stays."""
    resaved = re.fullmatch(r"[-+]?\d*([.,]0+|,\d+|[.,]?\d*[eE][-+]?\d+)", number)
    return f"{float(number.replace(',', '.')):.15g}" if resaved else number


def _feature(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """As a prompt shows it, and as numbers or categories."""
    texts, filled = cells.replace("", BLANK), ~cells.str.to_lowercase().is_in(MISSING)
    with_points = cells.str.replace(r"^([-+]?\d+),(\d{1,2}|\d{4,})$", "$1.$2")
    numbers = with_points.cast(pl.Float64, strict=False)
    numbers = pl.select(pl.when(numbers.abs() < 1e30).then(numbers)).to_series()
    if numbers.count() == filled.sum() > 0:
        return mapped(texts, _as_typed), numbers
    return texts, one_spelling(cells)


def table_problem(
    frame: Frame,
    name: str,
    wording: Wording,
    dictionary: Dictionary,
    *,
    label: str | None,
    positive: str | float | None,
    features: Sequence[str],
    by: str | None,
) -> Problem:
    """By default every column is a feature, but for the label and the ids."""
    outcome = frame.header.column(label) if label else None
    if positive is not None and not outcome:
        raise UsageError("--positive needs the outcome's column. Name it with --label.")
    usual = [c for c in frame.header.columns if c != outcome and key(c) not in IDS]
    columns = list(dict.fromkeys(map(frame.header.column, features or usual)))
    if outcome in columns or not columns:
        raise UsageError(f"The features must be other columns than the outcome, {outcome}.")
    texts, inputs = {}, {}
    for column in columns:
        if labels := dictionary.get(key(column)):
            inputs[column] = shown = decoded(frame, column, labels, BLANK, "Add it there")
        else:
            # Polars takes a name such as ^x$ for a pattern.
            shown, inputs[column] = _feature(frame.text(column).alias(""))
        # A line break in a cell would pass for another feature, or for the question.
        texts[column] = shown.str.replace_all(r"\s+", " ")
    unknown = np.full(frame.cells.height, np.nan)
    return Problem(
        name,
        wording,
        frame.text(ROW),
        pl.DataFrame(texts),
        pl.DataFrame(inputs),
        read_labels(frame, outcome, positive) if outcome else unknown,
        read_groups(frame, by, dictionary.get(key(by), {})) if by else None,
        ids=frame.text(named) if (named := frame.find(*IDS)) else None,
    )
