"""The score with the order of the options taken out of it, in four ways."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from measurand.analysis.estimates import CLUSTER, By, rate
from measurand.analysis.pairing import ROTATIONS
from measurand.analysis.served import CENSORED, LOOSELY_BOUNDED
from measurand.core.hashes import digest
from measurand.core.records import BASELINE, Estimate, Status
from measurand.stats import debiasing
from measurand.stats.debiasing import Floats
from measurand.studies.audit.balance import complete

MEAN_OVER_ORDERS = "mean-over-orders"
# The share of the items from which PriDe takes its prior, as in the paper.
PRIDE_SHARE = 0.05


def debiased(rows: pl.DataFrame, probes: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """Of one readout. Items that cannot be reordered keep their score, under every method."""
    asked = rows.filter(ROTATIONS, pl.col("target").is_not_null())
    if asked.is_empty():
        return
    asked = asked.filter((pl.col("status") != Status.FAILED).all().over("item"))
    rotations = complete(asked).sort("item", "repeat", "order")
    fixed = asked.filter(variant=BASELINE).join(rotations, on="item", how="anti")
    priors = dict(
        probes.filter(~CENSORED).drop_nulls("logprobs").select("item", "logprobs").iter_rows()
    )
    parts: dict[str, list[pl.DataFrame]] = {}
    for (count,), group in rotations.group_by(pl.col("shown").list.len(), maintain_order=True):
        for method, scores in _scores(group, count, priors):
            scored = group.gather_every(count).select("item", CLUSTER, score=pl.Series(scores))
            parts.setdefault(method, []).append(scored)
    for method, scored_parts in parts.items():
        scored = pl.concat([*scored_parts, fixed.select("item", CLUSTER, "score")]).drop_nans(
            "score"
        )
        yield rate("accuracy_debiased", {**by, "method": method}, scored, pl.col("score"))


def _scores(
    rows: pl.DataFrame, count: int, priors: dict[str, list[float]]
) -> Iterator[tuple[str, Floats]]:
    """`rows` hold `count` rotations of each item and repeat in turn."""
    items, targets = rows["item"][::count].to_list(), rows["target"][::count].to_numpy()
    yield MEAN_OVER_ORDERS, rows["score"].to_numpy().reshape(-1, count).mean(axis=1)
    if rows["logprobs"].null_count() or rows.select(LOOSELY_BOUNDED.any()).item():
        # With no probabilities to average, the rotations vote.
        answers = rows.select(pl.when(status=Status.ANSWERED).then("answer").otherwise(-1))
        votes = (answers.to_numpy().reshape(-1, count, 1) == np.arange(count)).sum(axis=1)
        yield "rotation-averaging", debiasing.credit(votes, targets) * votes.any(axis=1)
        return
    logprobs = rows["logprobs"].list.to_array(count).to_numpy().reshape(-1, count, count)
    yield "rotation-averaging", debiasing.credit(debiasing.rotation_average(logprobs), targets)
    if rows.select(CENSORED.any()).item():
        # The other two divide by probabilities, so a bound will not do, however small.
        return
    held = sorted(items, key=digest)[: math.ceil(PRIDE_SHARE * len(items))]
    yield "pride", debiasing.credit(debiasing.pride(logprobs, np.isin(items, held)), targets)
    if not priors:
        return
    prior = np.array([priors.get(item, [0.0] * count) for item in items])
    credit = debiasing.credit(debiasing.divided(logprobs[:, 0], prior), targets)
    yield "contextual-calibration", np.where([item in priors for item in items], credit, np.nan)
