"""A user's keyed inventory, and files of answers to it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from measurand.answers.sheets import read_sheet
from measurand.core.errors import UsageError
from measurand.files.frames import MISSING, Frame, plain_code, read_frame
from measurand.files.sources import Source
from measurand.files.tables import key
from measurand.stats.debiasing import Floats
from measurand.stats.factors import Indices
from measurand.stats.intervals import mean_of_known

# The International Personality Item Pool's.
ANCHORS = (
    "Very Inaccurate",
    "Moderately Inaccurate",
    "Neither Accurate Nor Inaccurate",
    "Moderately Accurate",
    "Very Accurate",
)
ITEM, SCALE, KEY = ("item", "id"), ("scale", "trait", "factor"), ("key", "keyed", "sign")
TEXT, NAME = ("text", "statement", "question"), ("model", "respondent", "persona", "name", "id")
REPLY = ("reply", "response")
# The column that keeps saved answers in their order, on which the resampling depends.
NUMBER = "respondent number"
_KEYS = {"1": 1, "+": 1, "plus": 1, "positive": 1, "-1": -1, "-": -1, "minus": -1, "negative": -1}


@dataclass(frozen=True)
class Inventory:
    """`scales` index `names`, `keys` are 1 or -1, and `anchors` rise from disagreement."""

    items: list[str]
    texts: list[str]
    positions: list[int]
    scales: Indices
    names: list[str]
    keys: Indices
    anchors: Sequence[str]

    @property
    def points(self) -> int:
        return len(self.anchors)

    def keyed(self, answers: Floats) -> Floats:
        return np.where(self.keys > 0, answers, self.points + 1 - answers)

    def scale_scores(self, answers: Floats) -> dict[str, Floats]:
        keyed = self.keyed(answers)
        return {
            name: mean_of_known(keyed[:, self.scales == scale], axis=1)
            for scale, name in enumerate(self.names)
        }

    def as_table(self) -> pl.DataFrame:
        scales = [self.names[scale] for scale in self.scales]
        columns = {"item": self.items, "text": self.texts, "position": self.positions}
        return pl.DataFrame({**columns, "scale": scales, "key": self.keys})

    @classmethod
    def from_table(cls, table: pl.DataFrame, anchors: Sequence[str]) -> Self:
        items, texts, positions = (table[x].to_list() for x in ("item", "text", "position"))
        names = table["scale"].unique(maintain_order=True).to_list()
        scales = np.array([names.index(scale) for scale in table["scale"]])
        return cls(items, texts, positions, scales, names, table["key"].to_numpy(), anchors)


@dataclass(frozen=True)
class Sheets:
    """`answers` are [respondents, items], from 1 and not keyed, with NaN for none."""

    names: list[str]
    answers: Floats

    def as_table(self, inventory: Inventory) -> pl.DataFrame:
        """In the form that --answers reads, with the scale scores added."""
        columns = dict(zip(inventory.items, self.answers.T, strict=True))
        columns |= {f"score {x}": y for x, y in inventory.scale_scores(self.answers).items()}
        return pl.DataFrame({"respondent": self.names, **columns}, nan_to_null=True)


def read_inventory(
    source: Source, anchors: Sequence[str], *, sheet: str | None, encoding: str
) -> Inventory:
    frame = read_frame(
        source, (*ITEM, *SCALE, *KEY, *TEXT, "position"), sheet=sheet, encoding=encoding
    )
    if not 2 <= len({a.casefold() for a in anchors}) == len(anchors) <= 11:
        raise UsageError("--anchors needs 2 to 11 different texts, from disagreement to agreement.")
    column, text, sign = frame.need(*ITEM), frame.need(*TEXT), frame.need(*KEY)
    items = frame.names(column)
    frame.reject(~items.is_first_distinct(), column, "which is used twice")
    frame.reject(frame.text(text) == "", text, "and must be filled in")
    keys = [_KEYS.get(plain_code(cell.replace("\u2212", "-")), 0) for cell in frame.text(sign)]
    frame.reject(pl.Series(keys) == 0, sign, "and must be 1, or -1 for a reversed item")
    positions = pl.int_range(1, len(items) + 1, eager=True)
    if place := frame.find("position"):
        positions = frame.numbers(place).cast(pl.Int64, strict=False)
        bad = positions.is_null() | ~positions.is_first_distinct()
        frame.reject(bad, place, "and each item needs a number of its own")
    scales = frame.names(frame.need(*SCALE))
    columns = {"item": items, "text": frame.text(text), "position": positions}
    return Inventory.from_table(pl.DataFrame({**columns, "scale": scales, "key": keys}), anchors)


def read_answers(source: Source, inventory: Inventory, encoding: str) -> Sheets:
    """A column for each item, or a column of replies that each answer them all."""
    frame = read_frame(source, (*inventory.items, *NAME, *REPLY), encoding=encoding)
    if not frame.find(inventory.items[0]) and (reply := frame.find(*REPLY)):
        statements = dict(zip(inventory.positions, inventory.texts, strict=True))
        read = (read_sheet(text, statements, inventory.anchors) for text in frame.text(reply))
        answers = np.array([[x.get(n, math.nan) for n in statements] for x in read], float)
    else:
        answers = np.column_stack([_answers(frame, item, inventory) for item in inventory.items])
        zeros = answers == 0
        if zeros.mean() > 0.05 and not (answers == inventory.points).any():
            raise UsageError(
                f"{source} has 0 in {zeros.mean():.0%} of its answers and never "
                f"{inventory.points}, so it may count from 0. Add 1 to each, or leave blank those "
                "that are missing."
            )
        answers[zeros] = math.nan
    if np.isnan(answers).all():
        raise UsageError(f"{source} has no answer that can be read on these --anchors.")
    named = frame.text(column) if (column := frame.find(*NAME)) else None
    if named is not None and named.n_unique() == len(named) and (named != "").all():
        return Sheets(named.to_list(), answers)
    return Sheets([f"respondent {n + 1}" for n in range(len(answers))], answers)


def _answers(frame: Frame, item: str, inventory: Inventory) -> Floats:
    texts, most = frame.text(column := frame.need(item)), inventory.points
    words = {key(anchor): value for value, anchor in enumerate(inventory.anchors, start=1)}

    def value(text: str) -> float | None:
        if re.fullmatch(r"\d{1,2}([.,]\d*)?([eE][-+]?\d+)?", text):
            number = float(text.replace(",", "."))
            return number if 1 <= number <= most or not number else None
        return words.get(key(text), math.nan if text.casefold() in MISSING else None)

    values = texts.replace_strict({t: value(t) for t in texts.unique()}, return_dtype=pl.Float64)
    expected = (
        f"and must be 1 to {most}, an anchor, or 0 or blank for none. --anchors sets the scale"
    )
    frame.reject(values.is_null(), column, expected)
    return values.to_numpy()
