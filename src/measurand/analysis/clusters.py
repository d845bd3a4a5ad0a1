"""The clusters of a table of observations: setting them afterwards, and saying what they are."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.estimates import ITS_CLUSTER, By, clusters_of
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Finding
from measurand.files.tables import Table, key
from measurand.stats.clusters import effective_count, numbered
from measurand.tasks.clusters import (
    clusters_in,
    is_none,
    label_among,
    name_of_clusters,
    no_such_cluster,
)

FEW_CLUSTERS = "few-clusters"
# From so many, the intervals' coverage was found to hold. docs/methods.md has the figures.
ENOUGH = 30
# Clusters that weigh as fewer equal ones than this are dominated by their largest.
ENOUGH_EFFECTIVE = 10


def with_clusters(
    tables: Sequence[pl.DataFrame], name: str | None, group_columns: Sequence[str | None]
) -> list[pl.DataFrame]:
    """With `cluster` set from the group or field `name`, which one table at least must have.

    With no name they stay as they are, and "none" clears them. `group_columns` go by table.
    """
    if name is None:
        return list(tables)
    if is_none(name):
        return [table.with_columns(cluster=pl.lit(None, pl.String)) for table in tables]
    runs = list(zip(tables, group_columns, strict=True))
    clustered = [_clustered(table, name, column) for table, column in runs]
    if not any(table["cluster"].count() for table in clustered):
        known = [x for run in runs for values in _kept(*run).values() for x in values]
        error = no_such_cluster(name, [*known, *filter(None, map(_name_of, tables))])
        raise UsageError(
            f"{error} A run keeps a column of its file only if told to: repeat it with --cluster, "
            "and the cache has its replies."
        )
    return clustered


def group_column(manifest: Mapping[str, Any]) -> str | None:
    """The column that a run's scores were broken down by. It is kept under the name "group"."""
    return {**manifest.get("settings", {}), **manifest.get("scored_with", {})}.get("by")


def with_clusters_of_rows(
    observations: pl.DataFrame, table: Table, rows: Sequence[int], name: str | None
) -> pl.DataFrame:
    """From the column `name` of the table of responses. `rows` has each observation's."""
    if not (labels := clusters_in(table, name)):
        return with_clusters([observations], name, [None])[0]
    labelled = observations.with_columns(cluster=pl.Series(map(labels.get, rows), dtype=pl.String))
    return _one_for_each_item(labelled)


def _one_for_each_item(table: pl.DataFrame) -> pl.DataFrame:
    """An item's rows may leave its cluster blank, but not name two."""
    least, most = (end("cluster").over("task", "item") for end in (pl.min, pl.max))
    torn = table.select("item", a=least, b=most).filter(pl.col("a") != pl.col("b"))
    if torn.height:
        id_, one, other = torn.row(0)
        raise UsageError(
            f"--cluster needs one value for each item, and item {id_} has {one} and {other}. "
            "An item's samples count as one already."
        )
    return table.with_columns(cluster=least)


def _name_of(table: pl.DataFrame) -> str | None:
    return name_of_clusters(table["cluster"].unique()) if "cluster" in table else None


_KEPT = pl.concat_str(pl.col("fields", "groups").fill_null("{}"), separator=",")


def _kept(table: pl.DataFrame, group: str | None) -> dict[str, dict[str, object]]:
    """The fields and groups behind each value of `_KEPT`."""
    kept = {}
    for text in table.select(_KEPT).to_series().unique(maintain_order=True):
        fields, groups = json.loads(f"[{text}]")
        alias = {group: groups["group"]} if group and "group" in groups else {}
        kept[text] = fields | groups | alias
    return kept


def _clustered(table: pl.DataFrame, name: str, group: str | None) -> pl.DataFrame:
    if (own := _name_of(table)) and key(own) == key(name):
        return table
    labels = {text: label_among(values, name) for text, values in _kept(table, group).items()}
    cluster = _KEPT.replace_strict(labels, return_dtype=pl.String)
    return _one_for_each_item(table.with_columns(cluster=cluster))


def describe_clusters(rows: pl.DataFrame, by: By) -> tuple[list[dict[str, Any]], list[Finding]]:
    """Of the items in `rows`: their clusters' counts, and a warning if those are too few."""
    if "cluster" not in rows or not rows["cluster"].count():
        return [], []
    items = rows.group_by(pl.col("^(task|item)$")).agg(ITS_CLUSTER)
    numbers = numbered(clusters_of(items))
    sizes = np.ones(items.height, int) if numbers is None else np.bincount(numbers)
    counts = {
        "by": dict(by),
        "name": _name_of(items),
        "items": items.height,
        "clusters": len(sizes),
        "blank": items["cluster"].null_count(),
        "largest": int(sizes.max()),
        "effective": round(effective_count(np.sort(sizes)), 1),
    }
    message = None if numbers is None else _warning(counts)
    return [counts], [Finding(FEW_CLUSTERS, "warn", dict(by), message)] if message else []


def _warning(counts: Mapping[str, Any]) -> str | None:
    items, clusters = counted(counts["items"], "item"), counts["clusters"]
    if clusters == 1:
        return (
            f"All {items} are in one cluster, which cannot show how far clusters differ, so there "
            "is no interval. Add items from others, or pass --cluster none."
        )
    advice = "Add items from new clusters: more from the same ones help little."
    if clusters < ENOUGH:
        return (
            f"The {items} are in only {clusters} clusters. With fewer than {ENOUGH}, intervals "
            f"and p-values are rough. {advice}"
        )
    if counts["effective"] < ENOUGH_EFFECTIVE:
        return (
            f"A few large clusters dominate: the largest has {counts['largest']:,} of the {items}, "
            f"and all {clusters:,} weigh as {counts['effective']:.0f} of one size would. Intervals "
            f"and p-values are rough. {advice}"
        )
    return None


def clusters_text(counts: Mapping[str, Any]) -> str:
    """As in "40 clusters by passage", from an entry of `describe_clusters`."""
    text = counted(counts["clusters"], "cluster")
    if counts["name"]:
        text += f" by {counts['name']}"
    if counts["largest"] == 1:
        text += ", but no two items share one, so they are as without"
    elif counts["blank"]:
        text += f", counting {counted(counts['blank'], 'item')} with none as one each"
    return text
