"""What each variant does to one readout's answers, item by item, against the baseline."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from measurand.records import BASELINE, Estimate, Status
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, bounded_mean, mean_difference
from measurand.studies.audit.factors import MOVED, SHIFTED
from measurand.studies.benchmark import NON_ANSWERS
from measurand.studies.checks import Size, change, share
from measurand.studies.estimates import By, estimate
from measurand.studies.pairing import ROTATIONS, STATED, with_flips
from measurand.studies.phrases import percent, points

NO_ANSWER = "none"
# Under --full, a variant in some order is held against the baseline in that order.
_PARTNER = (
    pl.when((pl.col("factor") == "order") | (pl.col("variant") == MOVED))
    .then(0)
    .otherwise("order")
    .alias("partner")
)
_SHARES = ("accuracy", "accuracy_norm", "flip_rate", *NON_ANSWERS, "label_mass")


@dataclass(frozen=True)
class Effect:
    """One variant's measures, each a mean for every item. NaN where an item has none."""

    factor: str
    variant: str
    measures: Mapping[str, Floats]

    def of(self, measure: str) -> Floats:
        values = self.measures[measure]
        return values[~np.isnan(values)]


def against_baseline(rows: pl.DataFrame, *within: str) -> pl.DataFrame:
    """The rows that got a reply, beside the baseline's answer where that is `paired` with one."""
    replied = rows.filter(pl.col("status") != Status.FAILED).with_columns(STATED)
    keys = [*within, "item", "repeat"]
    partners = replied.filter(ROTATIONS).select(
        *keys, partner="order", was="stated", had="score", chose="answer", paired=pl.lit(True)
    )
    pairs = replied.with_columns(_PARTNER).join(
        partners, on=[*keys, "partner"], how="left", maintain_order="left"
    )
    return with_flips(pairs, "was")


def effects(rows: pl.DataFrame, items: pl.Series) -> list[Effect]:
    """Measures follow `items`. A failure on either side leaves its pair out of the changes."""
    measures = _measures(rows)
    means = (
        against_baseline(rows)
        .select("factor", "variant", "item", **measures)
        .group_by("factor", "variant", "item", maintain_order=True)
        .mean()
    )
    variants = rows.select("factor", "variant").unique(maintain_order=True).rows()
    names = [name for _, name in variants]
    cube = np.full((len(variants), len(measures), len(items)), np.nan)
    cube[_places(means["variant"], names), :, _places(means["item"], items.to_list())] = (
        means.select(*measures).to_numpy()
    )
    return [
        Effect(factor, name, dict(zip(measures, values, strict=True)))
        for (factor, name), values in zip(variants, cube, strict=True)
    ]


def _places(values: pl.Series, among: list[str]) -> list[int]:
    return values.cast(pl.Enum(among)).to_physical().to_list()


def _measures(rows: pl.DataFrame) -> dict[str, pl.Expr]:
    def when_paired(value: pl.Expr) -> pl.Expr:
        return pl.when(pl.col("paired") & (pl.col("variant") != BASELINE)).then(value)

    measures = {"flip_rate": when_paired(pl.col("flip"))}
    if rows["score"].count():
        measures["accuracy"] = pl.col("score")
        measures["accuracy_change"] = when_paired(pl.col("score") - pl.col("had"))
    for name, column in (("accuracy_norm", "score_norm"), ("label_mass", "label_mass")):
        if rows[column].count():
            measures[name] = pl.col(column)
    measures |= {name: pl.col("status") == status for name, status in NON_ANSWERS.items()}
    choices = {NO_ANSWER: (pl.col("stated").is_null(), pl.col("was").is_null())}
    for option in range(max(rows["shown"].list.len())):
        now, before = (pl.col(column).eq_missing(option) for column in ("answer", "chose"))
        choices[str(option + 1)] = now, before
    for name, (now, before) in choices.items():
        measures[f"share {name}"] = now
        measures[f"shift {name}"] = when_paired(now.cast(pl.Int8) - before.cast(pl.Int8))
    return {name: value.cast(pl.Float64) for name, value in measures.items()}


def mean_of(stacked: list[Floats]) -> Floats:
    """Each item's mean over the arrays in which it has a value."""
    counts = (~np.isnan(stacked)).sum(axis=0)
    return np.asarray(np.where(counts, np.nansum(stacked, axis=0) / np.maximum(counts, 1), np.nan))


def estimates_of(found: list[Effect], by: By) -> Iterator[Estimate]:
    """For each factor, the mean over its variants; then each variant."""
    for factor in dict.fromkeys(effect.factor for effect in found):
        own = [effect for effect in found if effect.factor == factor]
        if factor != BASELINE:
            pooled = {name: mean_of([e.measures[name] for e in own]) for name in own[0].measures}
            yield from _estimates(Effect(factor, "", pooled), {**by, "factor": factor})
        for effect in own:
            yield from _estimates(effect, {**by, "factor": factor, "variant": effect.variant})


def _estimates(effect: Effect, by: By) -> Iterator[Estimate]:
    for name in effect.measures:
        kind, _, option = name.partition(" ")
        if effect.factor == BASELINE and name in ("flip_rate", "accuracy_change"):
            continue
        if name in _SHARES:
            yield estimate(name, by, bounded_mean(effect.of(name)))
        elif name == "accuracy_change":
            yield estimate(name, by, mean_difference(effect.of(name)))
        elif kind == "share" and "share 1" in effect.measures:
            yield estimate("choice_share", {**by, "option": option}, bounded_mean(effect.of(name)))


def leans(found: list[Effect]) -> list[Size]:
    """The net changes: in accuracy, and in the share of answers that each option takes."""
    sizes = []
    for effect in found:
        for name in effect.measures:
            kind, _, option = name.partition(" ")
            if effect.variant in (SHIFTED, MOVED) or kind not in ("accuracy_change", "shift"):
                continue
            what = "no answer" if option == NO_ANSWER else f"option {option}"
            what = f"the share of {what}" if option else "accuracy"
            sizes.append(change(effect.of(name), partial(_say_lean, effect.variant, what)))
    return sizes


def churn(found: list[Effect]) -> list[Size]:
    return [share(effect.of("flip_rate"), partial(_say_churn, effect.variant)) for effect in found]


def _say_lean(variant: str, what: str, found: Interval) -> str:
    return f"With {variant}, {what} moves by {points(found)}, over {found.n:,} items."


def _say_churn(variant: str, found: Interval) -> str:
    return f"Answers flip most with {variant}: {percent(found)}."
