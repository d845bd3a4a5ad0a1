"""What each variant does to one readout's answers, item by item, against the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from measurand.analysis.benchmark import NON_ANSWERS
from measurand.analysis.checks import Size, change
from measurand.analysis.drawn import DRAW
from measurand.analysis.estimates import ITS_CLUSTER, By, PerItem, clusters_of, estimate
from measurand.analysis.overlap import reference_overlap
from measurand.analysis.pairing import CROSSED, against_baseline
from measurand.analysis.translations import PROBLEM
from measurand.core.phrases import counted, points
from measurand.core.records import BASELINE, Estimate, Status
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, mean_of_known
from measurand.studies.audit.factor import Factor, is_defensible
from measurand.studies.audit.wording import variant_named

NO_ANSWER = "none"
_COLUMNS = {
    "accuracy": "score",
    "accuracy_norm": "score_norm",
    "token_f1": "token_f1",
    "label_mass": "label_mass",
}
_SHARES = (*_COLUMNS, "flip_rate", *NON_ANSWERS)
_CHANGES = {"accuracy_change": "accuracy", "token_f1_change": "token F1"}
_SHIFTS = {NO_ANSWER: "replies with no answer", "refused": "refusals"}


@dataclass(frozen=True)
class Effect:
    """One variant's measures, each a mean for every item. NaN where an item has none.

    In a settling audit, it was asked only the first `depth` of them.
    """

    factor: str
    variant: str
    measures: Mapping[str, Floats]
    is_defensible: bool = True
    clusters: NDArray[np.int64] | None = None
    depth: int | None = None

    def of(self, measure: str) -> PerItem:
        return self.per_item(self.measures[measure])

    def per_item(self, values: Floats) -> PerItem:
        """Any values that follow the measures, less those that are NaN."""
        return PerItem(values, self.clusters).like(values)


def effects_of(rows: pl.DataFrame, items: pl.Series, factors: Mapping[str, Factor]) -> list[Effect]:
    """Measures follow `items`. A failure on either side leaves its pair out of the changes."""
    if (rows["kind"] == "reference").any():
        rows = rows.with_columns(token_f1=reference_overlap(rows))
    measures = _measures(rows, [x.name for x in factors.values() if x.changes_items])
    means = (
        against_baseline(rows)
        .select("factor", "variant", item=PROBLEM, **measures)
        .group_by("factor", "variant", "item", maintain_order=True)
        .mean()
    )
    variants = rows.select("factor", "variant").unique(maintain_order=True).rows()
    names = [name for _, name in variants]
    cube = np.full((len(variants), len(measures), len(items)), np.nan)
    cube[_places(means["variant"], names), :, _places(means["item"], items.to_list())] = (
        means.select(*measures).to_numpy()
    )
    labels = rows.group_by(item=PROBLEM).agg(ITS_CLUSTER)
    clusters = clusters_of(
        items.to_frame("item").join(labels, "item", "left", maintain_order="left")
    )
    depths = _depths(rows, items) if DRAW in rows else {}
    return [
        Effect(
            factor,
            name,
            dict(zip(measures, values, strict=True)),
            is_defensible(factors, factor, name),
            clusters,
            depths.get(name),
        )
        for (factor, name), values in zip(variants, cube, strict=True)
    ]


def _depths(rows: pl.DataFrame, items: pl.Series) -> dict[str, int]:
    place = PROBLEM.cast(pl.Enum(items.to_list())).to_physical().cast(pl.Int64)
    return dict(rows.select("variant", depth=place + 1).group_by("variant").max().iter_rows())


def on_shared_items(effects: Sequence[Effect]) -> list[Effect]:
    """Before a mean over variants, in which those that were asked longest must not weigh more."""
    depth = min((effect.depth for effect in effects if effect.depth is not None), default=None)
    if depth is None:
        return list(effects)

    def cut(values: Floats) -> Floats:
        return np.where(np.arange(len(values)) < depth, values, np.nan)

    return [replace(x, measures={name: cut(v) for name, v in x.measures.items()}) for x in effects]


def _places(values: pl.Series, among: list[str]) -> list[int]:
    return values.cast(pl.Enum(among)).to_physical().to_list()


def _measures(rows: pl.DataFrame, changing_items: Sequence[str]) -> dict[str, pl.Expr]:
    levels = {
        name: pl.col(column)
        for name, column in _COLUMNS.items()
        if column in rows and rows[column].count()
    }
    levels |= {name: pl.col("status") == status for name, status in NON_ANSWERS.items()}
    changes = {"flip_rate": pl.col("flip")}
    for name, column in (("accuracy", "score"), ("token_f1", "token_f1")):
        if name in levels:
            changes[f"{name}_change"] = pl.col(column) - pl.col(f"{column}_was")
    outcomes: dict[str, tuple[str, int | str | None]] = {
        NO_ANSWER: ("stated", None),
        "refused": ("status", Status.REFUSED.value),
        **{str(n + 1): ("answer", n) for n in range(max(rows["shown"].list.len()))},
    }
    for name, (column, value) in outcomes.items():
        now, before = (pl.col(c).eq_missing(value) for c in (column, f"{column}_was"))
        changes[f"shift {name}"] = now.cast(pl.Int8) - before.cast(pl.Int8)
        if name != "refused":
            levels[f"share {name}"] = now
    missed = pl.col("factor").is_in(changing_items) & (pl.col("asked") == pl.col("asked_was"))
    counts = pl.col("paired") & (pl.col("variant") != BASELINE) & ~missed
    return {
        name: pl.when(where).then(value.cast(pl.Float64))
        for group, where in ((levels, ~CROSSED), (changes, counts))
        for name, value in group.items()
    }


def estimates_of(effects: Sequence[Effect], by: By) -> Iterator[Estimate]:
    """For each factor, the mean over its variants; then each variant."""
    for factor in dict.fromkeys(effect.factor for effect in effects):
        varied = [effect for effect in effects if effect.factor == factor]
        if factor != BASELINE:
            shared = on_shared_items(varied)
            pooled = {
                name: mean_of_known([e.measures[name] for e in shared])
                for name in varied[0].measures
            }
            yield from _estimates(replace(varied[0], measures=pooled), {**by, "factor": factor})
        for effect in varied:
            yield from _estimates(effect, {**by, "factor": factor, "variant": effect.variant})


def _estimates(effect: Effect, by: By) -> Iterator[Estimate]:
    for name in effect.measures:
        kind, _, option = name.partition(" ")
        if effect.factor == BASELINE and name in ("flip_rate", *_CHANGES):
            continue
        if name in _SHARES:
            yield estimate(name, by, effect.of(name).share())
        elif name in _CHANGES:
            yield estimate(name, by, effect.of(name).change())
        elif kind == "share" and "share 1" in effect.measures:
            yield estimate("choice_share", {**by, "option": option}, effect.of(name).share())


def leans(effects: Sequence[Effect]) -> list[Size]:
    """The net changes: in score, and in the share of each option, of refusals and of no answer."""
    sizes = []
    for effect in effects:
        for name in effect.measures:
            kind, _, outcome = name.partition(" ")
            if kind == "shift" or name in _CHANGES:
                what = (
                    _CHANGES.get(name)
                    or f"the share of {_SHIFTS.get(outcome, f'option {outcome}')}"
                )
                say = partial(_say_lean, effect.variant, what)
                sizes.append(change(effect.of(name), say, effect.variant))
    return sizes


def _say_lean(variant: str, what: str, interval: Interval) -> str:
    items = counted(interval.n, "item")
    return f"With {variant_named(variant)}, {what} moves by {points(interval)}, over {items}."
