"""A table as something to predict: each row's features as text, and its outcome if known."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from measurand.core.errors import UsageError
from measurand.core.phrases import some
from measurand.core.records import Finding
from measurand.files.frames import MISSING, ROW, Frame, one_spelling, plain_code
from measurand.files.tables import key
from measurand.stats.debiasing import Floats
from measurand.studies.risk.dictionary import Dictionary

LABEL = ("label", "outcome", "target")
# Columns that only name a row.
IDS = ("id", "row", "index", "unnamed0")
OUTCOMES = {
    "1": 1.0,
    "true": 1.0,
    "yes": 1.0,
    "y": 1.0,
    "0": 0.0,
    "false": 0.0,
    "no": 0.0,
    "n": 0.0,
}

log = logging.getLogger(__name__)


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


def mapped(texts: pl.Series, change: Callable[[str], str | None]) -> pl.Series:
    return texts.replace_strict({t: change(t) for t in texts.unique()}, return_dtype=pl.String)


def read_labels(frame: Frame, column: str, positive: str | None) -> Floats:
    """Without `positive`, they are 1 or 0, true or false, or yes or no."""
    codes = mapped(frame.text(column), plain_code)
    if positive is None:
        known = dict.fromkeys(MISSING, np.nan) | OUTCOMES
        advice = "and must be 1 or 0, true or false, or yes or no. Or name a value with --positive"
        frame.reject(~codes.is_in(list(known)), column, advice)
        return codes.replace_strict(known, return_dtype=pl.Float64).to_numpy()
    if not (is_it := codes == plain_code(positive)).any():
        seen = ", ".join(map(repr, frame.text(column).unique(maintain_order=True).head(8)))
        raise UsageError(
            f"--positive {positive!r} is not in the column {column}, which has {seen}."
        )
    # "None" can be an outcome, as of a complication.
    blank = codes.is_in([word for word in MISSING if word != "none"]) & ~is_it
    if len(others := frame.text(column).filter(~blank & ~is_it & codes.is_first_distinct())) > 1:
        log.warning("In %s, these all count as no: %s.", column, some(list(map(repr, others))))
    return np.where(blank, np.nan, is_it)


def read_groups(frame: Frame, by: str | None, dictionary: Dictionary) -> pl.Series | None:
    if not by:
        return None
    labels = dictionary.get(key(by), {})
    texts = one_spelling(frame.text(frame.header.column(by)))
    return mapped(texts, lambda text: labels.get(plain_code(text), text) or "(blank)")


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


def own_problem(
    frame: Frame,
    name: str,
    wording: Wording,
    dictionary: Dictionary,
    *,
    label: str | None,
    positive: str | None,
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
            inputs[column] = own = decoded(frame, column, labels, "not recorded", "Add it there")
        else:
            # Polars takes a name such as ^x$ for a pattern.
            cells = frame.text(column).alias("")
            own, filled = (
                cells.replace("", "not recorded"),
                ~cells.str.to_lowercase().is_in(MISSING),
            )
            numbers = cells.str.replace(r"^([-+]?\d+),(\d{1,2}|\d{4,})$", "$1.$2").cast(
                pl.Float64, strict=False
            )
            numbers = pl.select(pl.when(numbers.abs() < 1e30).then(numbers)).to_series()
            is_numeric = numbers.count() == filled.sum() > 0
            inputs[column] = numbers if is_numeric else one_spelling(cells)
            own = mapped(own, _as_typed) if is_numeric else own
        # A line break in a cell would pass for another feature, or for the question.
        texts[column] = own.str.replace_all(r"\s+", " ")
    unknown = np.full(frame.cells.height, np.nan)
    return Problem(
        name,
        wording,
        frame.text(ROW),
        pl.DataFrame(texts),
        pl.DataFrame(inputs),
        read_labels(frame, outcome, positive) if outcome else unknown,
        read_groups(frame, by, dictionary),
        ids=frame.text(named) if (named := frame.find(*IDS)) else None,
    )
