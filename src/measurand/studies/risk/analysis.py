"""Each row's replies as one probability, held against its outcome and against baselines."""

import numpy as np
import polars as pl

from measurand.analysis.checks import TOLERANCES, Check, Size, conclude
from measurand.analysis.choices import USABLE, chances, of_replies
from measurand.analysis.estimates import By, each
from measurand.core.phrases import points
from measurand.core.records import Analysis, Estimate, Finding, Run
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import mean
from measurand.studies.calibration.analysis import assess
from measurand.studies.risk.baselines import baseline_scores


def analyse(run: Run) -> Analysis:
    manifest, seed = run.manifest, run.manifest["seed"]
    by, table = {"model": run.observations["model"][0]}, run.tables["outcomes"].sort("row")
    by_order = scores_by_order(run.observations, table["row"])
    # One order alone would keep the bias that two cancel, so a row needs both.
    score = pl.Series("score", by_order.mean(axis=1), nan_to_null=True)
    table = table.select(pl.exclude("label", "group"), score, "label", "group")
    if by_order.shape[1] == 2:
        table = table.with_columns(score_no_first=by_order[:, 0], score_yes_first=by_order[:, 1])
    judged = table.drop_nulls(["score", "label"])["row"]
    baselines, fitted = baseline_scores(
        run.tables["training"], judged, manifest["labelled_rows"], seed
    )
    table = table.join(baselines, on="row", how="left", maintain_order="left").fill_nan(None)

    names = baselines.drop("row").columns
    quality = assess(table, by, manifest["given"]["threshold"], seed, names)
    advice = "Check them against --readout number."
    reply_estimates, reply_findings = of_replies(run.observations, by, advice)
    order_estimates, order_findings = _order_effect(by_order, by)
    about = {"subtitle": f"{manifest['about']['subtitle']}, baselines {fitted}"} if fitted else {}
    return Analysis(
        [*quality.estimates, *reply_estimates, *order_estimates],
        [*quality.findings, *order_findings, *reply_findings],
        {**quality.details, "about": about},
        tables={"scores": table},
    )


def scores_by_order(observations: pl.DataFrame, rows: pl.Series) -> Floats:
    """[rows, orders], by the rows' numbers: the mean of repeats, or NaN where none has a score."""
    if observations["readout"][0] == "first-token":
        score = pl.lit(pl.Series(chances(observations, 2)[:, 1], nan_to_null=True))
    else:
        score = pl.when(USABLE).then(pl.col("parsed").cast(pl.Float64))
    scores = observations.select("item", "order", "repeat", score=score).sort("order", "repeat")
    wide = scores.pivot("order", index="item", values="score", aggregate_function="mean")
    items = rows.cast(pl.String).to_frame("item")
    return items.join(wide, on="item", how="left", maintain_order="left").drop("item").to_numpy()


def _order_effect(by_order: Floats, by: By) -> tuple[list[Estimate], list[Finding]]:
    if by_order.shape[1] < 2:
        return [], []
    moves = by_order[:, 1] - by_order[:, 0]
    moves = moves[~np.isnan(moves)]
    gap, shift = mean(np.abs(moves), within=(0, 1)), mean(moves, within=(-1, 1))
    size = Size(
        lambda alpha: mean(np.abs(moves), alpha=alpha, within=(0, 1)),
        lambda interval: f"A row's score differs by {points(interval)} between the two orders.",
    )
    advice = "The scores are the mean of both. Expect one order alone to give others."
    context = f"Putting yes first moves it by {points(shift)}." if len(moves) else ""
    findings = conclude([Check("order-bias", by, [size], advice, context)], TOLERANCES)
    return list(each({"order_gap": gap, "order_shift": shift}, by)), findings
