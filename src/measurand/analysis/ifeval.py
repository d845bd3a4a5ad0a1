"""IFEval's four scores: by prompt and by instruction, each strict and loose (Zhou et al. 2023)."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.estimates import ITS_CLUSTER, By, PerItem, estimate, rate
from measurand.analysis.pass_rates import results_table
from measurand.core.records import Estimate

_VERDICTS = {
    "strict": pl.col("passed"),
    "loose": pl.col("scores").str.json_path_match("$.loose").cast(pl.Float64) == 1,
}


def analyse_instructions(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """Only where every check is IFEval's. A response counts if all its checks could be made."""
    results = results_table(rows.with_columns(trial=pl.int_range(pl.len())))
    if set(results["type"]) != {"ifeval"}:
        return
    results = results.filter(pl.col("passed").is_not_null().all().over("trial"))
    for name, is_met in _VERDICTS.items():
        responses = results.group_by("item", "trial", maintain_order=True).agg(
            ITS_CLUSTER, met=is_met.sum(), given=pl.len()
        )
        yield rate(f"prompt_{name}", by, responses, pl.col("met") == pl.col("given"))
        # The instructions of one prompt fail together, so the prompt is the unit.
        prompts = responses.group_by("item", maintain_order=True).agg(
            ITS_CLUSTER, pl.mean("met", "given")
        )
        met = PerItem.each(prompts, pl.col("met"))
        yield estimate(f"instruction_{name}", by, met.share_of(prompts["given"]))
