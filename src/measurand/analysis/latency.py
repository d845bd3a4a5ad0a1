"""How long a model's requests took. A reply from the cache has no latency."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.estimates import estimate, split
from measurand.core.latencies import LATENCIES
from measurand.core.records import Estimate
from measurand.stats.quantiles import quantile


def latencies(observations: pl.DataFrame) -> Iterator[Estimate]:
    """In seconds, for each model. Their n counts requests, of which an item may need several."""
    if observations.schema.get("seconds") != pl.List(pl.Float64):
        return
    timed = observations.filter(pl.col("seconds").list.len() > 0)
    # Rows that share a request open with the same prompt, and hold the very same time.
    requests = timed.select("model", "prompt", "messages", "seconds").explode("seconds")
    for by, rows in split(requests.unique(maintain_order=True), "model"):
        for name, share in LATENCIES.items():
            yield estimate(name, by, quantile(rows["seconds"], share))
