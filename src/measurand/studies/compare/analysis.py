"""Every pair of runs, joined by item, with one correction over all the comparisons made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, estimate, rate, split
from measurand.analysis.pairing import CROSSED
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, points
from measurand.core.records import BASELINE, Estimate, Finding, Result
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, mean_difference
from measurand.stats.paired import detectable_difference, holm, paired_p_value
from measurand.studies.compare.matching import match_items
from measurand.studies.compare.setups import Side, differences
from measurand.studies.compare.survival import GAP, survival

ALL_TASKS = "all tasks"


@dataclass(frozen=True)
class Comparison:
    """`scores` has both runs' score for each variant and item. `unscored` counts shared items."""

    by: By
    scores: pl.DataFrame
    unscored: int

    @property
    def usual(self) -> pl.DataFrame:
        return self.scores.filter(variant=BASELINE)


def analyse(sides: Sequence[Side]) -> Result:
    """A difference is the earlier run's score less the later one's."""
    findings, setups, comparisons = [], [], list[Comparison]()
    for a, b in combinations(sides, 2):
        items, *left_over = match_items(a.table, b.table)
        if items.is_empty():
            raise UsageError(
                f"{a.source} and {b.source} have no item in common. They need the same questions, "
                "and an id column if a file repeats one."
            )
        by = {"run": a.name, "against": b.name}
        own = list(_comparisons(a, b, items, by))
        if not own:
            raise UsageError(f"No item that {a.source} and {b.source} share has a score in both.")
        readouts = list(dict.fromkeys(comparison.by["readout"] for comparison in own))
        named, finding = differences(a, b, items, (left_over[0], left_over[1]), readouts, by)
        findings.append(finding)
        setups.append({"by": by, "differences": named})
        comparisons += own
    gaps = [comparison.usual.select(GAP).to_series().to_numpy() for comparison in comparisons]
    p_values = [paired_p_value(gap, rng=np.random.default_rng(0)) or 0.0 for gap in gaps]
    estimates: list[Estimate] = []
    for comparison, gap, p, adjusted in zip(
        comparisons, gaps, p_values, holm(p_values), strict=True
    ):
        by, usual = dict(comparison.by), comparison.usual.with_columns(item=pl.int_range(pl.len()))
        turned = {**by, "run": by["against"], "against": by["run"]}
        smallest = detectable_difference(gap, alpha=ALPHA / len(comparisons))
        numbers = {"p_value": p, "p_value_adjusted": adjusted, "detectable_difference": smallest}
        by_variant, survived = survival(comparison.scores, by, len(comparisons))
        estimates += [
            rate("accuracy", by, usual, pl.col("score")),
            rate("accuracy", turned, usual, pl.col("score_b")),
            estimate("difference", by, mean_difference(gap)),
            *(Estimate(name, by, value, None, None, len(gap)) for name, value in numbers.items()),
            *by_variant,
        ]
        findings += [_finding(comparison, gap, numbers, len(comparisons)), *survived]
    details = {
        "runs": [{"run": side.name, "source": side.source, **side.facts} for side in sides],
        "setups": setups,
        "comparisons": [_table(comparison) for comparison in comparisons],
    }
    return Result("compare", tuple(estimates), tuple(findings), details)


def _scores(side: Side) -> pl.DataFrame:
    keys = "task", "item", "readout", "factor", "variant"
    scored = side.table.filter(~CROSSED).drop_nulls("score")
    return scored.group_by(keys, maintain_order=True).agg(pl.mean("score"))


def _comparisons(a: Side, b: Side, items: pl.DataFrame, by: By) -> Iterator[Comparison]:
    # One of our tasks may be many of lm-eval's.
    task = "task_b" if items["task_b"].n_unique() < items["task"].n_unique() else "task"
    items = items.select("task", "item", "task_b", "item_b", group=task)
    ours, theirs = _scores(a), _scores(b).select(pl.all().name.suffix("_b"))
    pooled: dict[str, list[Comparison]] = {}
    for labels, shared in split(items, "group"):
        first = shared.join(ours, on=["task", "item"], maintain_order="left_right")
        second = theirs.join(shared, on=["task_b", "item_b"], how="semi", maintain_order="left")
        own, other = first["readout"].unique(maintain_order=True), second["readout_b"].to_list()
        pairs = [(name, name) for name in own if name in other]
        for one, another in pairs or zip(own[:1], other[:1], strict=False):
            scores = first.filter(readout=one).join(
                second.filter(readout_b=another).drop("factor_b"),
                left_on=["task_b", "item_b", "variant"],
                right_on=["task_b", "item_b", "variant_b"],
                maintain_order="left",
            )
            readout = one if one == another else f"{one} against {another}"
            if scored := scores.filter(variant=BASELINE).height:
                named = {**by, "task": labels["group"], "readout": readout}
                comparison = Comparison(named, scores, shared.height - scored)
                pooled.setdefault(readout, []).append(comparison)
                yield comparison
    for readout, parts in pooled.items():
        if len(parts) > 1:
            scores, unscored = pl.concat(p.scores for p in parts), sum(p.unscored for p in parts)
            yield Comparison({**by, "task": ALL_TASKS, "readout": readout}, scores, unscored)


def _finding(
    comparison: Comparison, gap: Floats, numbers: dict[str, Any], comparisons: int
) -> Finding:
    by = comparison.by
    ahead, behind, sign = (by["run"], by["against"], 1)
    if gap.sum() < 0:
        ahead, behind, sign = behind, ahead, -1
    evidence = f"p = {numbers['p_value']:.2g}"
    if comparisons > 1:
        evidence += f", or {numbers['p_value_adjusted']:.2g} allowing for {comparisons} comparisons"
    seen = f"{points(mean_difference(sign * gap))} on {counted(len(gap), 'item')}, {evidence}."
    if comparison.unscored:
        seen += f" Left out: {counted(comparison.unscored, 'item')} that failed or have no score."
    if numbers["p_value_adjusted"] < ALPHA:
        return Finding("difference", "pass", by, f"{ahead} is better than {behind}: {seen}")
    reach = "These items are too few to show any difference"
    if (smallest := numbers["detectable_difference"]) is not None:
        reach = (
            f"It takes a true difference of {100 * smallest:.1f} points to show four times in five"
        )
    message = f"No clear winner. {ahead} less {behind} is {seen} {reach}."
    return Finding("difference", "undetermined", by, message)


def _table(comparison: Comparison) -> dict[str, Any]:
    """The counts take an item with partial credit by which run scored higher."""
    usual = comparison.usual
    tied, changed = usual.filter(GAP.abs() < 1e-12), usual.filter(GAP.abs() >= 1e-12)
    named = {"task_against": "task_b", "item_against": "item_b", "score_against": "score_b"}
    return {
        "by": dict(comparison.by),
        "both": tied.filter(score=1).height,
        "only_run": changed.filter(GAP > 0).height,
        "only_against": changed.filter(GAP < 0).height,
        "neither": tied.filter(pl.col("score") < 1).height,
        "unscored": comparison.unscored,
        "changed": []
        if comparison.by["task"] == ALL_TASKS
        else changed.select("task", "item", "score", **named).to_dicts(),
    }
