"""What the single samples behind a comparison say: their noise, and their lengths."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from measurand.analysis.budget import Lengths, is_about_length
from measurand.analysis.estimates import CLUSTER, By
from measurand.analysis.noise import analyse_noise
from measurand.analysis.sample_metrics import SAMPLE_METRIC
from measurand.analysis.translations import PROBLEM, has_translations
from measurand.core.records import Estimate, Finding
from measurand.studies.compare.budgets import across_budgets

_NEEDED = ("fields", "score", "status", "finish_reason", "response_tokens")
_OF_THOUGHTS = ("response", "reasoning", "reasoning_tokens")


def has_samples(table: pl.DataFrame, setup: Mapping[str, Any]) -> bool:
    """Whether a comparison with this run could have anything to tell of noise or of lengths."""
    if SAMPLE_METRIC in setup:
        return False
    rows = table.select("task", "item", "readout", *_NEEDED, *_OF_THOUGHTS).drop_nulls("score")
    # The shared items may be the longest.
    longest = rows.with_columns(pl.max("response_tokens"))
    has_repeats = rows.n_unique(["task", "item", "readout"]) < rows.height
    return has_repeats or is_about_length(longest, setup)


def paired_samples(
    tables: Sequence[pl.DataFrame], items: pl.DataFrame, by: By
) -> list[pl.DataFrame]:
    """Both runs' scored rows of the `items`, whose `number` is the same in each."""
    readouts, items = by["readout"].split(" against "), items.with_row_index("number")
    if has_translations(tables[0]):
        problems = tables[0].select("task", "item", problem=PROBLEM).unique()
        items = items.join(problems, on=["task", "item"]).with_columns(
            number=pl.struct("task", "problem").rank("dense") - 1
        )
    return [
        table.filter(pl.col("score").is_not_null(), readout=readout)
        .select("task", "item", *_NEEDED, *_OF_THOUGHTS)
        .join(
            items.select("number", CLUSTER, task=f"task{side}", item=f"item{side}"),
            on=["task", "item"],
        )
        .sort("number", "score", "response_tokens")
        for table, readout, side in zip(
            tables, (readouts[0], readouts[-1]), ("", "_b"), strict=True
        )
    ]


def analyse_samples(
    runs: Sequence[pl.DataFrame], setups: Sequence[Mapping[str, Any]], by: By, comparisons: int
) -> tuple[list[Estimate], list[Finding]]:
    estimates, findings = analyse_noise(by, *runs)
    if any(map(is_about_length, runs, setups)):
        first, second = map(Lengths.of, runs)
        by_budget, about_budget = across_budgets(first, second, by, comparisons)
        return estimates + by_budget, findings + about_budget
    return estimates, findings
