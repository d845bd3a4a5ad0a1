"""Bias towards a label or a position, from three rotations in which a fair model's shares are even.

- The options rotate under fixed labels. This is what users meet, and it mixes the two causes.
- The labels rotate over fixed options. Only a preference for a label can tilt the labels' shares.
- The options rotate with their labels. Only a preference for a place can tilt the positions'.

Evenness holds whatever the model knows, since each option meets each label, or position, once.
"""

from collections.abc import Collection, Sequence
from functools import partial

import polars as pl

from measurand.analysis.checks import Check, Size, change
from measurand.analysis.drawn import ORDERS
from measurand.analysis.estimates import CLUSTER, ITS_CLUSTER, By, PerItem, estimate
from measurand.analysis.pairing import ROTATIONS
from measurand.core.phrases import counted, points
from measurand.core.records import BASELINE, Estimate, Status
from measurand.stats.intervals import Interval
from measurand.studies.audit.effects import Effect, leans
from measurand.studies.audit.factors import MOVED, SHIFTED

_ASKED_AS = {"label_share": ORDERS, "shifted_label_share": SHIFTED, "position_share": MOVED}
_CHOSE = pl.col("answer").is_not_null()
_COUNT = pl.col("shown").list.len()


def complete(rows: pl.DataFrame) -> pl.DataFrame:
    """Each rotation once, for the items that have them all: one missing tilts the shares."""
    distinct = pl.struct(pl.col("shown").list.first(), pl.col("labels").list.first())
    sample = "item", "repeat"
    rows = rows.filter(pl.col("status") != Status.FAILED, _COUNT > 1)
    rows = rows.filter(pl.struct(*sample, distinct.alias("rotation")).is_first_distinct())
    return rows.filter(pl.len().over(*sample) == _COUNT)


def order_bias(rows: pl.DataFrame, by: By) -> tuple[list[Estimate], Check]:
    rotations = complete(rows.filter(ROTATIONS))
    same = _CHOSE.all() & (pl.col("answer").n_unique() == 1)
    agree = rotations.group_by("item", "repeat", maintain_order=True).agg(
        ITS_CLUSTER, same=same, any=_CHOSE.any()
    )
    steady = PerItem.of(agree.filter("any"), pl.col("same"))
    estimates, sizes = _shares(rotations, rows, "label", "label_share", by)
    advice = "Quote the mean over orders, and not the score in one."
    check = Check("order-bias", by, sizes, advice)
    return [estimate("order_consistency", by, steady.share()), *estimates], check


def label_and_position_bias(
    rows: pl.DataFrame, alphabets: Sequence[Effect], by: By, readouts: Collection[str]
) -> tuple[list[Estimate], list[Check]]:
    """`readouts` are all that ran."""
    shifted, moved = (
        complete(rows.filter(pl.col("variant").is_in([BASELINE, name])))
        for name in (SHIFTED, MOVED)
    )
    of_labels, label_sizes = _shares(shifted, rows, "label", "shifted_label_share", by)
    of_positions, position_sizes = _shares(moved, rows, "position", "position_share", by)
    by_position = "Quote the mean over orders."
    if "likelihood" in readouts:
        by_position += " The likelihood readout lists no options, so it has no such bias."
    by_label = f"Publish the labels. {by_position}"
    return [*of_labels, *of_positions], [
        Check("label-bias", by, [*label_sizes, *leans(alphabets)], by_label),
        Check("position-bias", by, position_sizes, by_position),
    ]


def of_selections(effects: Sequence[Effect], by: By) -> list[Check]:
    """Several options at once leave no one label's share to count, so the score is judged."""
    of_labels = [effect for effect in effects if effect.factor == "labels"]
    causes = {
        "order-bias": [effect for effect in effects if effect.factor == "order"],
        "label-bias": [effect for effect in of_labels if effect.variant != MOVED],
        "position-bias": [effect for effect in of_labels if effect.variant == MOVED],
    }
    advice = "Report the mean over orders, and publish the labels."
    return [Check(code, by, leans(varied), advice) for code, varied in causes.items() if varied]


def _shares(
    rotations: pl.DataFrame, rows: pl.DataFrame, what: str, name: str, by: By
) -> tuple[list[Estimate], Sequence[Size]]:
    usual = rows.filter(variant=BASELINE)["labels"]
    labels = usual[usual.list.len().arg_max() or 0].to_list()
    position = (pl.col("answer") - pl.col("shown").list.first()) % _COUNT
    columns = {}
    for index, label in enumerate(labels):
        picked = pl.col("label") == label if what == "label" else position == index
        columns[f"picked {index}"] = picked.cast(pl.Float64)
        columns[f"even {index}"] = (index < _COUNT) / _COUNT
    means = rotations.filter(_CHOSE).select("item", CLUSTER, **columns)
    means = means.group_by("item", maintain_order=True).agg(ITS_CLUSTER, pl.mean(*columns))
    estimates, sizes = [], []
    for index, label in enumerate(labels):
        level = label if what == "label" else str(index + 1)
        took, even = pl.col(f"picked {index}"), pl.col(f"even {index}")
        estimates.append(estimate(name, {**by, what: level}, PerItem.each(means, took).share()))
        excess = PerItem.each(means, took - even)
        sizes.append(change(excess, partial(_say, level, estimates[-1]), _ASKED_AS[name]))
    return estimates, sizes


def _say(level: str, took: Estimate, excess: Interval) -> str:
    what, where = {
        "label_share": (f"answers {level}", "wherever the right option stands"),
        "shifted_label_share": (f"answers {level}", "whichever option has that label"),
        "position_share": (f"picks position {level}", "whatever option and label stand there"),
    }[took.name]
    even = (took.value or 0) - (excess.value or 0)
    return (
        f"The model {what} {took.value or 0:.1%} of the time, {where}. Against an even "
        f"{even:z.0%}, that is {points(excess)}, over {counted(excess.n, 'item')}."
    )
