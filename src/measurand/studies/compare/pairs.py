"""Set two runs' scores side by side, by task and readout.

Most runs of a large comparison have the same items, so how to join them is worked out once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Self

import polars as pl

from measurand.analysis.doubt import AT_LEAST, AT_MOST
from measurand.analysis.estimates import ITS_CLUSTER, By, split
from measurand.analysis.matching import described_items, fingerprint, match_described
from measurand.analysis.pairing import CROSSED
from measurand.analysis.sides import Side
from measurand.analysis.translations import PROBLEM, has_translations
from measurand.core.records import BASELINE

ALL_TASKS = "all tasks"
_KEYS = ("task", "item", "readout", "factor", "variant")
# The score, and the score with every doubtful or unreadable reading wrong, and right.
_SCORES = ("score", "least", "most")


def item_scores(rows: pl.DataFrame, *within: str) -> pl.DataFrame:
    """The mean over repeats, for each item, readout and variant."""
    scored = rows.filter(~CROSSED).drop_nulls("score")
    return scored.group_by(*within, *_KEYS, maintain_order=True).agg(
        pl.mean("score"), pl.min("trial"), ITS_CLUSTER
    )


@dataclass(frozen=True)
class Layout:
    """A run's described `items`, and the `keys` of its scores. Equal for runs that asked alike."""

    fingerprints: tuple[int, int]
    items: pl.DataFrame = field(compare=False)
    keys: pl.DataFrame = field(compare=False)


@dataclass(frozen=True)
class Scored:
    """A run, with a row of `scores` for each of its layout's keys. An item may have none."""

    side: Side
    layout: Layout
    scores: pl.DataFrame

    @classmethod
    def of(cls, side: Side, variants: pl.DataFrame | None = None) -> Self:
        scores = (
            side.table.lazy()
            .filter(~CROSSED, pl.col("score").count().over("task", "readout") > 0)
            .select(*_KEYS, "cluster", "score", least=AT_LEAST, most=AT_MOST)
            .group_by(_KEYS, maintain_order=True)
            .agg(pl.mean(*_SCORES), ITS_CLUSTER)
            .collect()
        )
        if variants is not None:
            scores = pl.concat([scores, variants], how="diagonal_relaxed")
        items, keys = described_items(side.table), scores.select(*_KEYS, "cluster")
        layout = Layout((fingerprint(items), fingerprint(keys)), items, keys.with_row_index("row"))
        return cls(side, layout, scores.select(_SCORES))

    @cached_property
    def problems(self) -> pl.DataFrame | None:
        """Which items are translations of one problem, if any are."""
        if not has_translations(self.side.table.select("item", "fields")):
            return None
        return self.side.table.select("task", "item", problem=PROBLEM).unique()


@dataclass(frozen=True)
class Comparison:
    """`rows` has each variant and item of both runs, the second's columns ending in _b.

    `shared` counts the items that both were asked.
    """

    by: By
    rows: pl.DataFrame
    shared: int

    @cached_property
    def scores(self) -> pl.DataFrame:
        return self.rows.drop_nulls(["score", "score_b"])

    @cached_property
    def baseline(self) -> pl.DataFrame:
        return self.scores.filter(variant=BASELINE)


@dataclass(frozen=True)
class Join:
    """The matched `items`, the counts `left_over`, and each part's comparison, without scores."""

    items: pl.DataFrame
    left_over: Sequence[int]
    parts: Sequence[Comparison]


@lru_cache(maxsize=8)
def join(ours: Layout, theirs: Layout) -> Join:
    items, *left_over = match_described(ours.items, theirs.items)
    return Join(items, left_over, list(_parts(ours.keys, theirs.keys, items)))


def _parts(ours: pl.DataFrame, theirs: pl.DataFrame, items: pl.DataFrame) -> Iterator[Comparison]:
    # One of our tasks may be many of lm-eval's.
    task = "task_b" if items["task_b"].n_unique() < items["task"].n_unique() else "task"
    items = items.select("task", "item", "task_b", "item_b", group=task)
    theirs = theirs.select(pl.all().name.suffix("_b"))
    for labels, shared in split(items, "group"):
        first = shared.join(ours, on=["task", "item"], maintain_order="left_right")
        second = theirs.join(shared, on=["task_b", "item_b"], how="semi", maintain_order="left")
        readouts, others = (
            first["readout"].unique(maintain_order=True),
            second["readout_b"].unique(maintain_order=True),
        )
        pairs = [(name, name) for name in readouts if name in others]
        for one, another in pairs or zip(readouts[:1], others[:1], strict=False):
            rows = first.filter(readout=one).join(
                second.filter(readout_b=another).drop("factor_b"),
                left_on=["task_b", "item_b", "variant"],
                right_on=["task_b", "item_b", "variant_b"],
                maintain_order="left",
            )
            # Either run may be the one that knows the clusters.
            rows = rows.with_columns(cluster=pl.coalesce("cluster", "cluster_b"))
            readout = one if one == another else f"{one} against {another}"
            yield Comparison({"task": labels["group"], "readout": readout}, rows, shared.height)


def comparisons_of(a: Scored, b: Scored) -> Iterator[Comparison]:
    """Each task and readout in which an item has a score in both, and then all tasks together."""
    by, pooled = {"run": a.side.name, "against": b.side.name}, dict[str, list[Comparison]]()
    for part in join(a.layout, b.layout).parts:
        ours, theirs = a.scores[part.rows["row"]], b.scores[part.rows["row_b"]]
        rows = part.rows.hstack([*ours, *(x.alias(f"{x.name}_b") for x in theirs)])
        comparison = Comparison({**by, **part.by}, rows, part.shared)
        if comparison.baseline.height:
            pooled.setdefault(part.by["readout"], []).append(comparison)
            yield comparison
    for readout, parts in pooled.items():
        if len(parts) > 1:
            rows, shared = pl.concat(x.rows for x in parts), sum(x.shared for x in parts)
            yield Comparison({**by, "task": ALL_TASKS, "readout": readout}, rows, shared)


def by_problem(scores: pl.DataFrame, first: Scored) -> pl.DataFrame:
    """With the translations of one problem as one row."""
    if first.problems is None:
        return scores
    return (
        scores.join(first.problems, on=["task", "item"], maintain_order="left")
        .group_by("task", "problem", "factor", "variant", maintain_order=True)
        .agg(pl.mean("score", "score_b"), ITS_CLUSTER)
    )


def compared_items(ours: pl.DataFrame, theirs: pl.DataFrame, by: By) -> pl.DataFrame:
    """Those of the comparison that is labelled `by`, from two runs' observations."""
    a, b = Side(by["run"], "", ours, {}), Side(by["against"], "", theirs, {})
    return next(x.baseline for x in comparisons_of(Scored.of(a), Scored.of(b)) if x.by == by)
