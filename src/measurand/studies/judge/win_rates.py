"""How often each model wins, as judged and at equal length."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from measurand.analysis.estimates import By, estimate
from measurand.analysis.ratings import rate_votes
from measurand.core.phrases import listed
from measurand.core.records import Estimate, Finding
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import bounded_mean
from measurand.stats.logistic import length_controlled

# The share of prompts that must lie on each side of equal length, and near it.
LEAST_OVERLAP = 0.05
NEAR = 0.25
# Other models that it takes to tell how hard a prompt is.
FEWEST_OTHERS = 3


def sides(rows: pl.DataFrame) -> pl.DataFrame:
    """Each pair twice, once from each model's side. `gap` is the other's length less its own."""
    gap, turned = pl.col("chars_b") - pl.col("chars_a"), -pl.col("verdict", "human") + 1
    of_a = rows.select("prompt_id", "verdict", "human", model="model_a", other="model_b", gap=gap)
    of_b = rows.select("prompt_id", turned, model="model_b", other="model_a", gap=-gap)
    return pl.concat([of_a, of_b])


def win_rates(
    rows: pl.DataFrame, by: By, baseline: str | None, difficulty: Mapping[str, float] | None
) -> tuple[list[Estimate], list[Finding]]:
    games = sides(rows).filter(pl.col("model") != pl.col("other"))
    games = games.filter(other=baseline) if baseline else games
    means = games.group_by("model", "prompt_id", maintain_order=True).agg(pl.mean("verdict", "gap"))
    estimates, extrapolated = list[Estimate](), []
    for (model,), asked in means.group_by("model", maintain_order=True):
        labels, judged = {"model": str(model), **by}, asked.drop_nulls("verdict")
        y = judged["verdict"].to_numpy()
        estimates.append(estimate("win_rate", labels, bounded_mean(y)))
        if len(y) > 1:
            error = float(y.std(ddof=1) / np.sqrt(len(y)))
            estimates.append(Estimate("standard_error", labels, error, None, None, len(y)))
        if baseline and len(y) and not judged["gap"].has_nulls():
            gaps, hardness = judged["gap"].to_numpy(), _difficulty(judged, means, difficulty)
            controlled = length_controlled(y, gaps, hardness, rng=np.random.default_rng(0))
            estimates.append(estimate("length_controlled_win_rate", labels, controlled))
            if _extrapolates(gaps):
                extrapolated.append(str(model))
    findings = list(_extrapolation(extrapolated, by))
    if not baseline and games["model"].n_unique() > 2:
        # A win rate depends on who was met, and a rating does not.
        rated = rate_votes(rows.select("model_a", "model_b", won="verdict", cluster="prompt_id"))
        kept = (e for e in rated.estimates if e.name in ("rating", "rank"))
        estimates += [replace(e, by={**e.by, **by}) for e in kept]
        # The judge's audit has its own findings of these.
        covered = ("position-bias", "missing")
        findings += [replace(f, by=by) for f in rated.findings if f.code not in covered]
    return estimates, findings


def _difficulty(
    judged: pl.DataFrame, everyone: pl.DataFrame, given: Mapping[str, float] | None
) -> Floats | None:
    if given is not None:
        return judged["prompt_id"].replace_strict(given).to_numpy()
    # From the others alone, or a model's own verdicts would explain themselves.
    others = everyone.filter(pl.col("model") != judged["model"][0]).drop_nulls("verdict")
    if others["model"].n_unique() < FEWEST_OTHERS:
        return None
    share = (pl.sum("verdict") + 0.5) / (pl.len() + 1)
    logits = others.group_by("prompt_id").agg(logit=(share / (1 - share)).log())
    joined = judged.join(logits, on="prompt_id", how="left", maintain_order="left")["logit"]
    return joined.fill_null(strategy="mean").fill_null(0).to_numpy()


def _extrapolates(gaps: Floats) -> bool:
    shares = (gaps >= 0).mean(), (gaps <= 0).mean(), (np.abs(gaps) <= NEAR * gaps.std()).mean()
    return bool(min(shares) < LEAST_OVERLAP)


def _extrapolation(models: list[str], by: By) -> Iterator[Finding]:
    if models:
        message = (
            f"The responses of {listed(models)} are seldom as long as the baseline's: under "
            f"{LEAST_OVERLAP:.0%} lie near that length, or on one side of it. The "
            "length-controlled rate then extrapolates, and can be far off. Report the raw win "
            "rate with it."
        )
        yield Finding("length-extrapolated", "warn", by, message)
