"""From observations to estimates."""

import json
from collections.abc import Collection, Iterator, Mapping

import polars as pl

from measurand.core.records import Estimate
from measurand.stats.intervals import Interval, bounded_mean

By = Mapping[str, str]


def split(
    table: pl.DataFrame, *columns: str, by: By | None = None
) -> Iterator[tuple[By, pl.DataFrame]]:
    """The rows for each combination of `columns`, with the labels that name it."""
    for values, rows in table.group_by(columns, maintain_order=True):
        yield {**(by or {}), **dict(zip(columns, map(str, values), strict=True))}, rows


def by_group(
    rows: pl.DataFrame, by: By, reserved: Collection[str]
) -> Iterator[tuple[By, pl.DataFrame]]:
    """The rows for each value of each group that has several. A `reserved` name is changed."""
    parts: dict[str, dict[str, list[pl.DataFrame]]] = {}
    for (groups,), part in rows.group_by("groups", maintain_order=True):
        for name, value in json.loads(groups).items():
            parts.setdefault(name, {}).setdefault(value, []).append(part)
    for name, values in parts.items():
        label = f"group_{name}" if name in reserved else name
        for value in sorted(values) if len(values) > 1 else ():
            yield {**by, label: value}, pl.concat(values[value])


def per_item(rows: pl.DataFrame, value: pl.Expr) -> pl.Series:
    """Each item's mean of `value`: four orders of one question are one question. Null is absent."""
    values = rows.select("item", value=value.cast(pl.Float64)).drop_nulls()
    if values["item"].n_unique() < values.height:
        values = values.group_by("item", maintain_order=True).mean()
    return values["value"]


def estimate(name: str, by: By, interval: Interval) -> Estimate:
    return Estimate(name, dict(by), interval.value, interval.low, interval.high, interval.n)


def each(measured: Mapping[str, Interval], by: By) -> Iterator[Estimate]:
    return (estimate(name, by, interval) for name, interval in measured.items())


def rate(name: str, by: By, rows: pl.DataFrame, value: pl.Expr) -> Estimate:
    return estimate(name, by, bounded_mean(per_item(rows, value).to_numpy()))
