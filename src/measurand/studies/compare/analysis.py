"""Every pair of runs, joined by item, with one correction over all the comparisons made."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.doubt import AT_LEAST, AT_MOST, IS_UNSETTLED
from measurand.analysis.estimates import By, estimate, rate, split
from measurand.analysis.matching import match_items
from measurand.analysis.pairing import CROSSED
from measurand.analysis.sides import Side
from measurand.analysis.translations import PROBLEM, has_translations
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, points
from measurand.core.records import BASELINE, Analysis, Estimate, Finding, Run
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA, mean_difference
from measurand.stats.paired import detectable_difference, holm, paired_p_value
from measurand.studies.compare.doubt import order_in_doubt
from measurand.studies.compare.regression import with_regressions
from measurand.studies.compare.samples import analyse_samples, paired_samples
from measurand.studies.compare.setups import differences
from measurand.studies.compare.survival import GAP, survival

ALL_TASKS = "all tasks"
VARIANT_SCORES = "variant_scores"


@dataclass(frozen=True)
class Comparison:
    """`scores` has both runs' score for each variant and item. `unscored` counts shared items."""

    by: By
    scores: pl.DataFrame
    unscored: int

    @property
    def baseline(self) -> pl.DataFrame:
        return self.scores.filter(variant=BASELINE)


@with_regressions
def analyse(run: Run) -> Analysis:
    """A difference is the earlier run's score less the later one's."""
    sides, scores = [], {}
    for entry in run.manifest["runs"]:
        facts = {name: fact for name, fact in entry.items() if name != "tokens_column"}
        name, source = facts.pop("run"), facts.pop("source")
        sides.append(Side(name, source, run.observations.filter(run=name).sort("trial"), facts))
        scores[name] = item_scores(sides[-1].table)
        if VARIANT_SCORES in run.tables:
            variants = run.tables[VARIANT_SCORES].filter(run=name).sort("trial").drop("run")
            scores[name] = pl.concat([scores[name], variants], how="vertical_relaxed")
    findings, setups, comparisons = [], [], list[Comparison]()
    extremes: dict[tuple[str, ...], list[pl.DataFrame]] = {}
    for a, b in combinations(sides, 2):
        items, *left_over = match_items(a.table, b.table)
        if items.is_empty():
            raise UsageError(
                f"{a.source} and {b.source} have no item in common. They need the same questions, "
                "and an id column if a file repeats one."
            )
        by = {"run": a.name, "against": b.name}
        of_pair = list(_comparisons(scores[a.name], scores[b.name], items, by))
        if not of_pair:
            raise UsageError(f"No item that {a.source} and {b.source} share has a score in both.")
        readouts = list(dict.fromkeys(comparison.by["readout"] for comparison in of_pair))
        named, finding = differences(a, b, items, left_over, readouts, by)
        findings.append(finding)
        setups.append({"by": by, "differences": named})
        comparisons += of_pair
        if run.manifest["metric"] in ("accuracy", "acc"):
            for extreme in _extremes(a.table, b.table, items, by):
                extremes.setdefault(tuple(extreme.by.values()), []).append(extreme.baseline)
    tables = {side.name: side.table for side in sides}
    by_problem = [_by_problem(x.scores, tables[x.by["run"]]) for x in comparisons]
    gaps = [x.filter(variant=BASELINE).select(GAP).to_series().to_numpy() for x in by_problem]
    p_values = [paired_p_value(gap, rng=np.random.default_rng(0)) or 0.0 for gap in gaps]
    estimates: list[Estimate] = []
    entries = {entry["run"]: entry for entry in run.manifest["runs"]}
    for comparison, problems, gap, p, adjusted in zip(
        comparisons, by_problem, gaps, p_values, holm(p_values), strict=True
    ):
        by = dict(comparison.by)
        baseline = problems.filter(variant=BASELINE).with_columns(item=pl.int_range(pl.len()))
        turned = {**by, "run": by["against"], "against": by["run"]}
        smallest = detectable_difference(gap, alpha=ALPHA / len(comparisons))
        numbers = {"p_value": p, "p_value_adjusted": adjusted, "detectable_difference": smallest}
        by_variant, survived = survival(problems, by, len(comparisons))
        pair = by["run"], by["against"]
        samples = paired_samples([tables[name] for name in pair], comparison.baseline, by)
        setups_of_pair = [entries[name] for name in pair]
        of_samples, about_samples = analyse_samples(samples, setups_of_pair, by, len(comparisons))
        estimates += [
            rate("accuracy", by, baseline, pl.col("score")),
            rate("accuracy", turned, baseline, pl.col("score_b")),
            estimate("difference", by, mean_difference(gap)),
            *(Estimate(name, by, value, None, None, len(gap)) for name, value in numbers.items()),
            *by_variant,
            *of_samples,
        ]
        findings.append(difference := _finding(comparison, gap, numbers, len(comparisons)))
        if least_and_most := extremes.get(tuple(by.values())):
            findings += order_in_doubt(difference, float(gap.mean()), *least_and_most)
        findings += [*survived, *about_samples]
    details = {
        "metric": run.manifest["metric"],
        "runs": run.manifest["runs"],
        "setups": setups,
        "comparisons": [_counts(comparison) for comparison in comparisons],
    }
    observations = _side_by_side(sides, details["comparisons"])
    return Analysis(estimates, findings, details, observations=observations)


def item_scores(rows: pl.DataFrame, *within: str) -> pl.DataFrame:
    """The mean over repeats, for each item, readout and variant."""
    keys = *within, "task", "item", "readout", "factor", "variant"
    scored = rows.filter(~CROSSED).drop_nulls("score")
    return scored.group_by(keys, maintain_order=True).agg(pl.mean("score"), pl.min("trial"))


def compared_items(ours: pl.DataFrame, theirs: pl.DataFrame, by: By) -> pl.DataFrame:
    """Those of the comparison that is labelled `by`, from two runs' observations."""
    pair, items = {"run": by["run"], "against": by["against"]}, match_items(ours, theirs)[0]
    comparisons = _comparisons(item_scores(ours), item_scores(theirs), items, pair)
    return next(comparison.baseline for comparison in comparisons if comparison.by == by)


def _extremes(
    ours: pl.DataFrame, theirs: pl.DataFrame, items: pl.DataFrame, by: By
) -> Iterator[Comparison]:
    """The comparisons with every doubtful or unreadable reading wrong, and then right."""
    if any(table.select(IS_UNSETTLED.any()).item() for table in (ours, theirs)):
        for score in (AT_LEAST, AT_MOST):
            first, second = (item_scores(x.with_columns(score=score)) for x in (ours, theirs))
            yield from _comparisons(first, second, items, by)


def _by_problem(scores: pl.DataFrame, ours: pl.DataFrame) -> pl.DataFrame:
    """With the translations of one problem as one row. `ours` are the first run's observations."""
    if not has_translations(ours):
        return scores
    problems = ours.select("task", "item", problem=PROBLEM).unique()
    return (
        scores.join(problems, on=["task", "item"], maintain_order="left")
        .group_by("task", "problem", "factor", "variant", maintain_order=True)
        .agg(pl.mean("score", "score_b"))
    )


def _comparisons(
    ours: pl.DataFrame, theirs: pl.DataFrame, items: pl.DataFrame, by: By
) -> Iterator[Comparison]:
    """Of two runs' `item_scores`, by task and readout."""
    # One of our tasks may be many of lm-eval's.
    task = "task_b" if items["task_b"].n_unique() < items["task"].n_unique() else "task"
    items = items.select("task", "item", "task_b", "item_b", group=task)
    theirs = theirs.select(pl.all().name.suffix("_b"))
    pooled: dict[str, list[Comparison]] = {}
    for labels, shared in split(items, "group"):
        first = shared.join(ours, on=["task", "item"], maintain_order="left_right")
        second = theirs.join(shared, on=["task_b", "item_b"], how="semi", maintain_order="left")
        readouts, others = (
            first["readout"].unique(maintain_order=True),
            second["readout_b"].unique(maintain_order=True),
        )
        pairs = [(name, name) for name in readouts if name in others]
        for one, another in pairs or zip(readouts[:1], others[:1], strict=False):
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


def _counts(comparison: Comparison) -> dict[str, Any]:
    """The counts take an item with partial credit by which run scored higher."""
    baseline = comparison.baseline
    tied, changed = baseline.filter(GAP.abs() < 1e-12), baseline.filter(GAP.abs() >= 1e-12)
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


def _side_by_side(sides: list[Side], comparisons: list[dict[str, Any]]) -> pl.DataFrame:
    """Every run's rows, with `changed` set where another run scored the item otherwise."""
    changed = set()
    for comparison in comparisons:
        by = comparison["by"]
        readouts = by["readout"].split(" against ")
        for item in comparison["changed"]:
            changed.add((by["run"], readouts[0], item["task"], item["item"]))
            changed.add((by["against"], readouts[-1], item["task_against"], item["item_against"]))
    table = pl.concat(side.table for side in sides)
    # The runs' answers to one question stand together.
    firsts = pl.min("row").over("question"), pl.min("row").over("question", "readout")
    table = table.with_row_index("row").sort(*firsts, "row").drop("row")
    keys = table.select("run", "readout", "task", "item").iter_rows()
    return table.with_columns(changed=pl.Series([key in changed for key in keys]))
