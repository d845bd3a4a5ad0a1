"""From observations to estimates. Every interval over items is made by `PerItem`."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from measurand.core.records import Estimate
from measurand.stats.intervals import (
    ALPHA,
    Interval,
    bounded_mean,
    bounded_ratio,
    mean,
    mean_difference,
    ratio_of_sums,
)
from measurand.stats.paired import detectable_difference, paired_p_value

By = Mapping[str, str]
# The column `cluster`, for a `select`; and an item's, for an `agg`. A table need not have one.
CLUSTER = pl.col("^cluster$")
ITS_CLUSTER = CLUSTER.min()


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


def clusters_of(rows: pl.DataFrame) -> NDArray[np.int64] | None:
    """A number for each row's cluster, where a row with none has its own. None if no row has."""
    if "cluster" not in rows or not rows["cluster"].count():
        return None
    own = -1 - pl.int_range(pl.len())
    numbers = pl.col("cluster").rank("dense").cast(pl.Int64).fill_null(own)
    return rows.select(numbers).to_series().to_numpy()


def clusters_by_number(rows: pl.DataFrame) -> NDArray[np.int64] | None:
    """For each item, in the order of the column `number`."""
    return clusters_of(rows.group_by("number").agg(ITS_CLUSTER).sort("number"))


def _item_means(rows: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    values = rows.select("item", CLUSTER, value=value.cast(pl.Float64)).drop_nulls("value")
    if values["item"].n_unique() == values.height:
        return values
    return values.group_by("item", maintain_order=True).agg(ITS_CLUSTER, pl.mean("value"))


def per_item(rows: pl.DataFrame, value: pl.Expr) -> pl.Series:
    """Each item's mean of `value`: four orders of one question are one question. Null is absent."""
    return _item_means(rows, value)["value"]


@dataclass(frozen=True)
class PerItem:
    """A value for each item, with the items' clusters, if they have any."""

    values: NDArray[np.float64]
    clusters: NDArray[Any] | None = None

    @classmethod
    def of(cls, rows: pl.DataFrame, value: pl.Expr) -> "PerItem":
        """The values of `per_item`."""
        return cls.each(_item_means(rows, value), pl.col("value"))

    @classmethod
    def each(cls, items: pl.DataFrame, value: pl.Expr) -> "PerItem":
        """From a table with one row an item."""
        values = items.select(CLUSTER, value=value.cast(pl.Float64)).drop_nulls("value")
        return cls(values["value"].to_numpy(), clusters_of(values))

    def __len__(self) -> int:
        return len(self.values)

    def __rmul__(self, factor: float) -> "PerItem":
        return self.like(factor * self.values)

    def like(self, values: ArrayLike) -> "PerItem":
        """Other values for the same items, less those that are NaN."""
        data = np.asarray(values, dtype=float)
        known = ~np.isnan(data)
        return PerItem(data[known], None if self.clusters is None else self.clusters[known])

    def share(self, alpha: float = ALPHA) -> Interval:
        """The mean of values from 0 to 1."""
        return bounded_mean(self.values, alpha=alpha, clusters=self.clusters)

    def change(self, alpha: float = ALPHA) -> Interval:
        """The mean of differences from -1 to 1."""
        return mean_difference(self.values, alpha=alpha, clusters=self.clusters)

    def probability(self, alpha: float = ALPHA) -> Interval:
        """The mean of probabilities, which vary far less than zeros and ones could."""
        return mean(self.values, alpha=alpha, within=(0, 1), clusters=self.clusters)

    def share_of(self, wholes: ArrayLike) -> Interval:
        """The total over that of `wholes`, where no value exceeds its whole."""
        return bounded_ratio(self.values, wholes, clusters=self.clusters)

    def per(self, counts: ArrayLike) -> Interval:
        """The total over that of `counts`."""
        return ratio_of_sums(self.values, counts, clusters=self.clusters)

    def p_value(self) -> float | None:
        """Of differences, against there being none."""
        return paired_p_value(self.values, rng=np.random.default_rng(0), clusters=self.clusters)

    def detectable(self, alpha: float = ALPHA) -> float | None:
        return detectable_difference(self.values, alpha=alpha, clusters=self.clusters)


def estimate(name: str, by: By, interval: Interval) -> Estimate:
    return Estimate(name, dict(by), interval.value, interval.low, interval.high, interval.n)


def each(measured: Mapping[str, Interval], by: By) -> Iterator[Estimate]:
    return (estimate(name, by, interval) for name, interval in measured.items())


def rate(name: str, by: By, rows: pl.DataFrame, value: pl.Expr) -> Estimate:
    return estimate(name, by, PerItem.of(rows, value).share())
