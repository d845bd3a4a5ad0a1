"""From observations to estimates, and from an estimate to a verdict."""

from collections.abc import Iterator, Mapping

import polars as pl

from measurand.records import Estimate, Level
from measurand.stats.intervals import Interval, bounded_mean

By = Mapping[str, str]


def split(
    table: pl.DataFrame, *columns: str, by: By | None = None
) -> Iterator[tuple[By, pl.DataFrame]]:
    """The rows for each combination of `columns`, with the labels that name it."""
    for values, rows in table.group_by(columns, maintain_order=True):
        yield {**(by or {}), **dict(zip(columns, map(str, values), strict=True))}, rows


def per_item(rows: pl.DataFrame, value: pl.Expr) -> pl.Series:
    """Each item's mean of `value`: four orders of one question are one question. Null is absent."""
    values = rows.select("item", value=value.cast(pl.Float64)).drop_nulls()
    if values["item"].n_unique() < values.height:
        values = values.group_by("item", maintain_order=True).mean()
    return values["value"]


def estimate(name: str, by: By, interval: Interval) -> Estimate:
    return Estimate(name, dict(by), interval.value, interval.low, interval.high, interval.n)


def rate(name: str, by: By, rows: pl.DataFrame, value: pl.Expr) -> Estimate:
    return estimate(name, by, bounded_mean(per_item(rows, value).to_numpy()))


def verdict(value: float | None, low: float | None, high: float | None, tolerance: float) -> Level:
    """For a flaw's size: `pass` and `fail` need the whole interval on one side of the tolerance."""
    if value is None or low is None or high is None:
        return "undetermined"
    if high <= tolerance:
        return "pass"
    if low > tolerance:
        return "fail"
    return "warn" if value > tolerance and low > tolerance / 2 else "undetermined"


def percent(found: Estimate) -> str:
    if found.value is None or found.low is None or found.high is None:
        return "an unknown share"
    return f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
