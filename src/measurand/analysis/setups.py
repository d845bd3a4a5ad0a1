"""The part of a run's set-up that only its observations show."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from measurand.core.records import BASELINE

# What a manifest says of each task that can move its score.
TASK_FACTS = ("kinds", "max_tokens", "stop", "own_grader")


def with_observed(setup: Mapping[str, Any], observations: pl.DataFrame) -> dict[str, Any]:
    if "file" in setup:
        return dict(setup)
    baseline = observations.filter(variant=BASELINE)
    fewer = pl.col("shots") < pl.col("task").replace_strict(setup["shots_by_task"], default=0)
    with_fewer = baseline.filter(fewer, pl.col("role") != "document")
    observed = {
        "chat": baseline["chat"].any(),
        "items_with_fewer_shots": with_fewer.select("task", "item").n_unique(),
    }
    if server := setup.get("server"):
        observed["server"] = server | {
            "models": baseline["served_model"].drop_nulls().unique().sort().to_list(),
            "fingerprints": baseline["server_fingerprint"].drop_nulls().unique().sort().to_list(),
        }
    return {**setup, **observed}
