"""Risk scores are shown as any others are, and each row with its score and its outcome."""

from dataclasses import replace

import polars as pl

from measurand.core.records import Result, Run
from measurand.report.view import View
from measurand.studies.calibration import view as calibration


def view(result: Result) -> View:
    return replace(calibration.view(result), items=_items)


def _items(run: Run) -> pl.DataFrame:
    if "scores" not in run.tables:
        return run.observations
    facts = pl.struct(risk_score=pl.col("score").round(4), outcome=pl.col("label").cast(pl.Int64))
    scores = run.tables["scores"].select(
        item=pl.col("row").cast(pl.String), facts=facts.struct.json_encode()
    )
    return run.observations.join(
        scores.unique("item"), on="item", how="left", maintain_order="left"
    )
