"""How much of a score's uncertainty comes from sampling, and whether more samples would help."""

from collections.abc import Iterator
from math import sqrt

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, clusters_by_number, each, split
from measurand.analysis.translations import PROBLEM, has_translations
from measurand.core.phrases import percent
from measurand.core.records import BASELINE, Estimate, Finding, Status
from measurand.stats.sampling import Sampled, split_variance

# Sampling's share of the variance, from which more samples help, and below which they hardly do.
MUCH, LITTLE = 0.5, 0.2
# Samples that never answer all score alike, which says nothing of those that would.
MOST_CUT_OFF = 0.5


def scored_responses(observations: pl.DataFrame) -> Iterator[tuple[By, pl.DataFrame]]:
    """The baseline's scored rows by model, task and readout, with their items' `number`, from 0."""
    scored = observations.filter(pl.col("score").is_not_null(), variant=BASELINE)
    for by, rows in split(scored, "model", "task", "readout"):
        yield by, rows.with_columns(number=PROBLEM.rank("dense") - 1)


def analyse_noise(by: By, *runs: pl.DataFrame) -> tuple[list[Estimate], list[Finding]]:
    """Of one run's score, or of the difference of two runs whose items have the same `number`."""
    # A problem's translations differ by more than sampling, and are not independent items either.
    if any(map(has_translations, runs)):
        return [], []
    sides = [Sampled.of(rows["number"].to_numpy(), rows["score"].to_numpy()) for rows in runs]
    if not all(side.has_repeats for side in sides):
        return [], []
    clusters = clusters_by_number(runs[0])
    measured = split_variance(*sides, rng=np.random.default_rng(0), clusters=clusters)
    subject = "score" if len(runs) == 1 else "difference"
    again, once = (100 * (measured[x].value or 0) for x in ("sampling_sd", "one_sample_sd"))
    cut_off = max(np.mean((rows["status"] == Status.CUT_OFF).to_numpy()) for rows in runs)
    if cut_off > MOST_CUT_OFF:
        message = (
            f"{cut_off:.0%} of the samples ran out of tokens, so they cannot show how much "
            "sampling moves the score. Raise --max-tokens."
        )
        return list(each(measured, by)), [Finding("sampling-noise", "undetermined", by, message)]
    if measured["sampling_share"].value is None:
        return list(each(measured, by)), []
    if share := measured["sampling_share"].value:
        message = (
            f"Running the same items again would move the {subject} by about {again:.2g} points "
            f"(one standard deviation), or {once:.2g} with one sample an item. Sampling is "
            f"{percent(measured['sampling_share'])} of its variance, and the choice of items the "
            f"rest. {_advice(share, 'items' if clusters is None else 'clusters')}"
        )
    else:
        message = (
            "The samples of each item all scored alike, so more samples would not help. "
            "Only more items would narrow the interval."
        )
    return list(each(measured, by)), [Finding("sampling-noise", "pass", by, message)]


def _advice(share: float, units: str) -> str:
    verdict = f"More {units} would help most"
    if share >= MUCH:
        verdict = "More samples would help"
    elif share < LITTLE:
        verdict = "More samples would hardly help"
    return (
        f"{verdict}: twice the samples would narrow the interval by {1 - sqrt(1 - share / 2):.0%}, "
        f"and twice the {units} by {1 - sqrt(1 / 2):.0%}."
    )
