"""What every reader of another tool's results gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from measurand.core.records import Finding


@dataclass(frozen=True)
class Imported:
    """One model's observations, whose `score` is the file's own. `facts` are of the set-up."""

    model: str
    source: str
    table: pl.DataFrame
    facts: Mapping[str, Any]
    notes: Sequence[Finding] = ()


def joined_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    whole = pl.concat(tables, how="diagonal_relaxed")
    return whole.with_columns(trial=pl.int_range(pl.len(), dtype=pl.Int64))


def joined_facts(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Of one model's runs on several tasks. A fact that varies becomes a list."""
    joined = {}
    for name in dict.fromkeys(name for facts in parts for name in facts):
        values = [facts[name] for facts in parts if name in facts]
        joined[name] = values[0] if values.count(values[0]) == len(values) else values
    # Comparisons read this one as a text.
    joined["grading"] = " and ".join(dict.fromkeys(facts["grading"] for facts in parts))
    return joined
