"""Ratings on the Elo scale, rank ranges and win rates, from a table of votes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.checks import Check, change, conclude
from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import counted, listed, points
from measurand.core.records import Analysis, Estimate, Finding
from measurand.runs.vote_table import IS_RATED
from measurand.stats import ratings
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Z, bounded_mean

CENTRE, POINTS = 1000, 400 / math.log(10)
POSITION_TOLERANCE = 0.05
# With fewer votes for a model, or fewer clusters, the sandwich is too narrow to trust.
FEW = 30
MOST_NAMED = 12


def rate_votes(table: pl.DataFrame) -> Analysis:
    """`table` is as `vote_table` makes it."""
    cast, votes = table.drop_nulls("won"), table.filter(IS_RATED)
    names = pl.concat([votes["model_a"], votes["model_b"]]).unique().sort().to_list()
    a, b = (votes[c].cast(pl.Enum(names)).to_physical().to_numpy() for c in ("model_a", "model_b"))
    y = votes["won"].to_numpy()
    membership = ratings.groups(a, b, y, len(names)) if names else np.zeros(0, int)
    members = [np.flatnonzero(membership == group) for group in np.unique(membership)]
    members.sort(key=len, reverse=True)
    estimates, alone = list[Estimate](), list[Estimate]()
    findings = list(_cautions(table, cast, votes))
    for number, group in enumerate(members, start=1):
        inside = (membership[a] == membership[group[0]]) & (membership[b] == membership[group[0]])
        places = np.cumsum(membership == membership[group[0]]) - 1
        by = {"component": str(number)} if len(members) > 1 else {}
        rows = votes if inside.all() else votes.filter(inside)
        if len(group) > 1:
            own = [names[n] for n in group]
            estimates += _of_group(rows, places[a[inside]], places[b[inside]], own, by)
        else:
            count = int((a == group[0]).sum() + (b == group[0]).sum())
            alone.append(
                Estimate("rating", {"model": names[group[0]], **by}, None, None, None, count)
            )
    grouped, unbeaten = [[names[n] for n in group] for group in members], _unbeaten(votes)
    findings[:0] = [*_of_groups(grouped), *_of_fit(estimates)]
    estimates = sorted(estimates + alone, key=lambda x: -unbeaten.get(x.by.get("model", ""), 0))
    if votes.height:
        estimates.append(estimate("first_position_rate", {}, bounded_mean(y)))
        findings += conclude([_position(y)], {"position-bias": POSITION_TOLERANCE})
    order = [e.by["model"] for e in estimates if e.name == "rating"]
    details = {
        "votes": votes.height,
        "without_verdict": table.height - cast.height,
        "against_itself": cast.height - votes.height,
        "groups": grouped,
        "win_rates": _matrix(a, b, y, names, order),
        "unbeaten": unbeaten,
    }
    return Analysis(estimates, findings, details)


def _unbeaten(votes: pl.DataFrame) -> dict[str, int]:
    """The models that won every one of their votes, with how many, the most first."""
    sides = (
        votes.select(model="model_a", share="won"),
        votes.select(model="model_b", share=1 - pl.col("won")),
    )
    records = pl.concat(sides).group_by("model").agg(pl.len(), pl.min("share")).filter(share=1)
    return dict(records.sort("len", "model", descending=[True, False]).drop("share").iter_rows())


def _of_group(
    votes: pl.DataFrame, a: ratings.Indices, b: ratings.Indices, names: Sequence[str], by: By
) -> Iterator[Estimate]:
    y, count = votes["won"].to_numpy(), len(names)
    clusters = votes["cluster"].rank("dense").to_numpy() - 1 if "cluster" in votes else None
    style = {
        c.name: c.to_numpy() for c in votes if c.name.startswith("style_") and c.n_unique() > 1
    }
    scaled = [(x - x.mean()) / x.std() for x in style.values()]
    features = np.column_stack(scaled) if style else None
    fit = ratings.bradley_terry(a, b, y, count, features=features, clusters=clusters)
    n = (np.bincount(a, minlength=count) + np.bincount(b, minlength=count)).tolist()
    if fit is None:
        yield from (
            Estimate("rating", {"model": m, **by}, None, None, None, k)
            for m, k in zip(names, n, strict=True)
        )
        return
    uncontrolled = ratings.bradley_terry(a, b, y, count, clusters=clusters) if style else None
    # Votes that all agree, or one cluster, leave no spread to measure. That is not precision.
    has_spread = bool((fit.errors[:count] > 1e-6).all())
    ranks = ratings.rank_ranges(fit.values[:count], fit.covariance[:count, :count], Z)
    for i in np.argsort(-fit.values[:count], kind="stable"):
        labels, (rank, best, worst) = {"model": names[i], **by}, (float(r[i]) for r in ranks)
        yield _scaled("rating", labels, fit, i, n[i])
        yield Estimate(
            "rank", labels, rank, *((best, worst) if has_spread else (1.0, float(count))), n[i]
        )
        if uncontrolled:
            yield _scaled("rating_uncontrolled", labels, uncontrolled, i, n[i])
    for i, name in enumerate(style, start=count):
        value, half = float(fit.values[i]), Z * float(fit.errors[i])
        labels = {"feature": name.removeprefix("style_"), **by}
        yield Estimate("style_weight", labels, value, value - half, value + half, len(y))


def _scaled(name: str, by: By, fit: ratings.Strengths, index: int, n: int) -> Estimate:
    value, half = CENTRE + POINTS * float(fit.values[index]), Z * POINTS * float(fit.errors[index])
    low, high = (value - half, value + half) if half > 1e-3 else (None, None)
    return Estimate(name, dict(by), value, low, high, n)


def _of_groups(grouped: Sequence[Sequence[str]]) -> Iterator[Finding]:
    if len(grouped) > 1:
        more = " and more" if len(grouped) > MOST_NAMED else ""
        named = [
            f"({n}) {', '.join(group)}" for n, group in enumerate(grouped[:MOST_NAMED], start=1)
        ]
        message = (
            f"The votes leave {len(grouped)} groups, between which there are no votes or all go "
            f"one way: {'; '.join(named)}{more}. Ratings "
            "compare only within a group, and a model alone has none. Collect votes across the "
            "groups."
        )
        yield Finding("disconnected", "fail", {}, message)


def _of_fit(estimates: Sequence[Estimate]) -> Iterator[Finding]:
    rated = [e for e in estimates if e.name == "rating" and e.n]
    if any(e.value is None for e in rated):
        message = (
            "Style alone tells the models or the winners apart, so no finite rating controls for "
            "it. Collect more votes, or leave --style-control out."
        )
        yield Finding("no-fit", "fail", {}, message)
    if few := [e.by["model"] for e in rated if e.n < FEW]:
        message = f"Under {FEW} votes make the interval too narrow for {listed(few[:MOST_NAMED])}."
        yield Finding("few-votes", "warn", {}, message)


def _cautions(table: pl.DataFrame, cast: pl.DataFrame, votes: pl.DataFrame) -> Iterator[Finding]:
    if votes.height < table.height:
        message = (
            f"Left out: {counted(table.height - cast.height, 'row')} with no verdict, and "
            f"{cast.height - votes.height:,} where a model met itself."
        )
        yield Finding("missing", "warn", {}, message)
    if "cluster" in votes and 0 < (count := votes["cluster"].n_unique()) < FEW:
        message = (
            f"With {counted(count, 'cluster')}, the intervals are rough and tend to be narrow."
        )
        yield Finding("few-clusters", "warn", {}, message)


def _position(y: Floats) -> Check:
    size = change(y - 0.5, lambda lean: f"The first side's share, less a half, is {points(lean)}.")
    advice = "If the sides were drawn at random, the votes favour one. If not, this may be merit."
    return Check("position-bias", {}, [size], advice)


def _matrix(
    a: ratings.Indices, b: ratings.Indices, y: Floats, names: list[str], order: Sequence[str]
) -> dict[str, Any]:
    """The share that the row's model won of its votes against the column's."""
    met, won, lost = (ratings.pair_totals(a, b, values, len(names)) for values in (None, y, 1 - y))
    places = np.ix_(*[[names.index(name) for name in order]] * 2)
    met, won = (met + met.T)[places], (won + lost.T)[places]
    rates = np.where(met > 0, won / np.maximum(met, 1), None)  # type: ignore[call-overload]
    return {"models": list(order), "rates": rates.tolist(), "votes": met.astype(int).tolist()}
