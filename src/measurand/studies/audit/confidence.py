"""Whether the probability on the chosen label says how often it is right."""

from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.checks import Check, Size, change
from measurand.analysis.estimates import By, PerItem, clusters_of, estimate
from measurand.analysis.served import LOOSELY_BOUNDED
from measurand.core.phrases import percent, points
from measurand.core.records import BASELINE, Estimate
from measurand.stats.calibration import calibration_error, reliability
from measurand.stats.debiasing import normalised
from measurand.stats.intervals import ALPHA, Interval


def calibration(rows: pl.DataFrame, by: By) -> tuple[list[Estimate], Check, dict[str, Any]]:
    """Of the baseline's probabilities, renormalised over the labels."""
    keyed = rows.filter(~LOOSELY_BOUNDED, variant=BASELINE).drop_nulls(["logprobs", "target"])
    # A question that its file repeats is one observation.
    keyed = keyed.filter(pl.col("item").is_first_distinct())
    stated, errors = np.empty((2, keyed.height))
    for (count,), group in keyed.with_row_index("row").group_by(pl.col("logprobs").list.len()):
        chances = np.exp(normalised(group["logprobs"].list.to_array(count).to_numpy()))
        places, right = group["row"].to_numpy(), np.eye(count)[group["target"].to_numpy()]
        stated[places], errors[places] = chances.max(axis=1), ((chances - right) ** 2).sum(axis=1)
    happened, clusters = keyed["score"].to_numpy(), clusters_of(keyed)
    confidence = PerItem(np.array(stated), clusters)

    def say_gap(interval: Interval) -> str:
        return f"The chosen label's probability exceeds its accuracy by {points(interval)}."

    gap = change(confidence.like(np.subtract(stated, happened)), say_gap)
    error = Size(
        calibration_error(stated, happened, rng=np.random.default_rng(0), clusters=clusters),
        lambda interval: f"The expected calibration error is {percent(interval)}.",
    )
    # The Brier score runs from 0 to 2.
    brier = confidence.like(np.divide(errors, 2)).share().mapped(lambda half: 2 * half)
    estimates = [
        estimate("confidence", by, confidence.share()),
        estimate("overconfidence", by, gap.interval(ALPHA)),
        estimate("ece", by, error.interval(ALPHA)),
        estimate("brier_multiclass", by, brier),
    ]
    advice = "Do not read the label probabilities as chances of being right."
    bins = [
        {"confidence": b.confidence, **asdict(b.outcome)}
        for b in reliability(stated, happened, clusters)
    ]
    return estimates, Check("miscalibration", by, [gap, error], advice), {"by": by, "bins": bins}
