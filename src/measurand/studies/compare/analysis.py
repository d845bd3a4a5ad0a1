"""The table of runs by tasks, and every pair of runs, with one correction over all comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.clusters import describe_clusters
from measurand.analysis.doubt import IS_UNSETTLED
from measurand.analysis.estimates import By, PerItem, estimate
from measurand.analysis.model_table import model_table
from measurand.analysis.sample_metrics import SAMPLE_METRIC
from measurand.analysis.sides import Side
from measurand.core.errors import UsageError
from measurand.core.records import BASELINE, Analysis, Estimate, Finding, Run
from measurand.stats.intervals import ALPHA
from measurand.stats.paired import holm
from measurand.studies.compare import pairs
from measurand.studies.compare.changes import Changes
from measurand.studies.compare.difference import difference_finding, tested_interval
from measurand.studies.compare.doubt import Range, order_in_doubt, ranges_of
from measurand.studies.compare.pairs import Comparison, Scored
from measurand.studies.compare.pairs import item_scores as item_scores
from measurand.studies.compare.regression import with_regressions
from measurand.studies.compare.samples import analyse_samples, has_samples, paired_samples
from measurand.studies.compare.setups import SetUps
from measurand.studies.compare.survival import GAP, survival

VARIANT_SCORES = "variant_scores"


@dataclass(frozen=True)
class Measured:
    """What is kept of a comparison until it is known how many there are.

    `variants` and `sampled` are its rows, only where the runs have variants or samples to tell of.
    """

    by: By
    gap: PerItem
    unscored: int
    accuracies: Sequence[Estimate]
    ranges: Sequence[Range]
    variants: pl.DataFrame | None
    sampled: pl.DataFrame | None


@with_regressions
def analyse(run: Run) -> Analysis:
    """A difference is the earlier run's score less the later one's."""
    entries = {entry["run"]: entry for entry in run.manifest["runs"]}
    runs = [_scored(run, entry) for entry in entries.values()]
    sides = [x.side for x in runs]
    metric = sides[0].facts.get(SAMPLE_METRIC, run.manifest["metric"])
    in_doubt = {x.name for x in sides if metric in ("accuracy", "acc") and _is_in_doubt(x)}
    sampled = {x.name for x in sides if has_samples(x.table, entries[x.name])}
    findings, measured, clusters = list[Finding](), list[Measured](), list[Any]()
    setups, changes, too_few = SetUps(), Changes(runs), dict[tuple[str, str], Finding]()
    for a, b in combinations(runs, 2):
        comparisons, names = list(pairs.comparisons_of(a, b)), {a.side.name, b.side.name}
        if not comparisons:
            if a is runs[0] and run.manifest.get("regression"):
                raise _nothing_shared(a, b)
            continue
        findings.append(setups.add(a, b, [x.by["readout"] for x in comparisons]))
        for comparison in comparisons:
            changes.add(comparison, a, b)
            measured.append(_measure(comparison, a, bool(names & in_doubt), bool(names & sampled)))
            counts, warnings = describe_clusters(comparison.baseline, comparison.by)
            clusters += counts
            for warning in warnings:
                too_few.setdefault((warning.by["task"], warning.message), warning)
    estimates, tables = list[Estimate](), {side.name: side.table for side in sides}
    p_values = [x.gap.p_value() or 0.0 for x in measured]
    for x, p, adjusted in zip(measured, p_values, holm(p_values), strict=True):
        for found in _results(x, p, adjusted, len(measured), tables, entries):
            estimates.append(found) if isinstance(found, Estimate) else findings.append(found)
    if not measured and len(runs) == 2 and _tasks(runs[0]) & _tasks(runs[1]):
        raise _nothing_shared(*runs)
    details = {
        "metric": run.manifest["metric"],
        "table": model_table(sides, metric="accuracy" if metric == "acc" else metric).as_json(),
        "runs": run.manifest["runs"],
        "setups": setups.entries,
        "comparisons": changes.entries(),
        **({"clusters": clusters} if clusters else {}),
    }
    findings += too_few.values()
    return Analysis(estimates, findings, details, observations=changes.side_by_side())


def _tasks(run: Scored) -> set[str]:
    return set(run.side.table["task"].unique())


def _scored(run: Run, entry: Mapping[str, Any]) -> Scored:
    facts = {name: fact for name, fact in entry.items() if name != "tokens_column"}
    name, source = facts.pop("run"), facts.pop("source")
    side, variants = Side(name, source, _rows_of(run.observations, name), facts), None
    if VARIANT_SCORES in run.tables:
        variants = _rows_of(run.tables[VARIANT_SCORES], name)
    return Scored.of(side, variants)


def _rows_of(table: pl.DataFrame, run: str) -> pl.DataFrame:
    """In the order asked. They mostly lie so, and a slice takes no memory."""
    places = table.select(pl.arg_where(pl.col("run") == run)).to_series().to_list()
    if places and places[-1] - places[0] < len(places):
        rows = table.slice(places[0], len(places))
    else:
        rows = table[places]
    return rows if rows["trial"].is_sorted() else rows.sort("trial", maintain_order=True)


def _is_in_doubt(side: Side) -> bool:
    return bool(side.table.select(IS_UNSETTLED.any()).item())


def _nothing_shared(a: Scored, b: Scored) -> UsageError:
    both = f"{a.side.source} and {b.side.source}"
    if pairs.join(a.layout, b.layout).items.height:
        return UsageError(f"No item that {both} share has a score in both.")
    return UsageError(
        f"{both} have no item in common. They need the same questions, and an id column if a file "
        "repeats one."
    )


def _measure(comparison: Comparison, first: Scored, in_doubt: bool, sampled: bool) -> Measured:
    by, baseline = comparison.by, pairs.by_problem(comparison.baseline, first)
    turned = {**by, "run": by["against"], "against": by["run"]}
    gap = PerItem.each(baseline, GAP)
    accuracies = [
        estimate("accuracy", labels, replace(gap, values=baseline[column].to_numpy()).share())
        for labels, column in ((by, "score"), (turned, "score_b"))
    ]
    has_variants = comparison.scores.height > comparison.baseline.height
    return Measured(
        by,
        gap,
        comparison.shared - comparison.baseline.height,
        accuracies,
        ranges_of(comparison.rows.filter(variant=BASELINE), by) if in_doubt else (),
        pairs.by_problem(comparison.scores, first) if has_variants else None,
        comparison.baseline if sampled else None,
    )


def _results(
    measured: Measured,
    p: float,
    adjusted: float,
    comparisons: int,
    tables: Mapping[str, pl.DataFrame],
    entries: Mapping[str, Mapping[str, Any]],
) -> Iterator[Estimate | Finding]:
    by, gap = dict(measured.by), measured.gap
    smallest = gap.detectable(ALPHA / comparisons)
    numbers = {"p_value": p, "p_value_adjusted": adjusted, "detectable_difference": smallest}
    yield from measured.accuracies
    yield estimate("difference", by, tested_interval(gap, p))
    yield from (Estimate(name, by, x, None, None, len(gap)) for name, x in numbers.items())
    yield (difference := difference_finding(by, gap, measured.unscored, numbers, comparisons))
    if measured.ranges:
        yield from order_in_doubt(difference, float(np.mean(gap.values)), measured.ranges)
    if measured.variants is not None:
        for found in survival(measured.variants, by, comparisons):
            yield from found
    if measured.sampled is not None:
        names = by["run"], by["against"]
        samples = paired_samples([tables[name] for name in names], measured.sampled, by)
        for found in analyse_samples(samples, [entries[x] for x in names], by, comparisons):
            yield from found
