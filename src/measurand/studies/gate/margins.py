"""From one model's observations to margins, through whatever the protocol fits."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.served import CENSORED
from measurand.answers.numerals import value_of
from measurand.core.records import Status
from measurand.stats import fitting
from measurand.stats.debiasing import Floats
from measurand.studies.gate.passes import value_reader
from measurand.studies.gate.protocol import Protocol

# What was fitted, as JSON. The confirmation uses the screen's, and never fits again.
Fit = Mapping[str, Any]
LARGEST = 1e100
# A prompt that was cut is not the one that was frozen.
_IS_EXACT = (pl.col("status") == Status.ANSWERED) & ~CENSORED & (pl.col("truncated") == 0)


def with_margins(
    rows: pl.DataFrame, protocol: Protocol, fitted: Fit | None
) -> tuple[pl.DataFrame, Fit | None]:
    """Adds `raw_margin`, `margin` and `score`. Unless given, a fit is made on the fitting rows."""
    readout, is_fitting = protocol.readout, (rows["factor"] == "fitting").to_numpy()
    raw = margins = _raw_margins(rows, protocol)
    ideals = rows["ideal"].to_numpy()
    if readout.kind == "probe":
        states = _states(rows, len(fitted["weights"]) if fitted else 1)
        if fitted is None:
            fitted = _fit_probe(states[is_fitting], ideals[is_fitting])
        if fitted:
            margins = states @ fitted["weights"] + fitted["intercept"]
    elif calibration := readout.calibration:
        levels = [pl.col(f"level_{name}") for name in calibration.within] or [pl.lit("all")]
        cells = rows.with_columns(cell=pl.concat_str(levels, separator=", "))["cell"].to_numpy()
        is_linear, least = calibration.method == "linear", protocol.gates.least_signal
        if fitted is None:
            known = is_fitting & np.isfinite(raw)
            by_cell = {cell: known & (cells == cell) for cell in dict.fromkeys(cells[known])}
            fitted = {
                cell: _fit_map(raw[chosen], ideals[chosen], least, is_linear=is_linear)
                for cell, chosen in by_cell.items()
            }
        # A cell with no values to fit on has no map, and so no margins.
        margins = np.full(len(raw), np.nan)
        for cell, terms in fitted.items():
            chosen = (cells == cell) & np.isfinite(raw)
            x = raw[chosen]
            margins[chosen] = np.polyval(terms, x) if is_linear else np.interp(x, *terms)
    columns = pl.Series("raw_margin", raw), pl.Series("margin", margins)
    return scored(rows.with_columns(column.fill_nan(None) for column in columns)), fitted


def scored(rows: pl.DataFrame) -> pl.DataFrame:
    has_right_sign = pl.when(pl.col("ideal") != 0).then(pl.col("margin") * pl.col("ideal") > 0)
    return rows.with_columns(score=has_right_sign.cast(pl.Float64))


def _raw_margins(rows: pl.DataFrame, protocol: Protocol) -> Floats:
    """NaN for a pass that gave no exact, finite value, and for every pass of a probe."""
    if protocol.readout.kind == "number":
        margins = _written_margins(rows, protocol)
    else:
        positive, negative = (pl.col("logprobs").list.get(n, null_on_oob=True) for n in (0, 1))
        margins = rows.select(positive - negative).to_series().to_numpy()
    is_exact = rows.select(_IS_EXACT.fill_null(False)).to_series().to_numpy()
    return np.where(is_exact & (np.abs(margins) < LARGEST), margins, np.nan)


def _written_margins(rows: pl.DataFrame, protocol: Protocol) -> Floats:
    read, margins = value_reader(protocol), np.full(rows.height, np.nan)
    stimuli = {stage: protocol.of(stage) for stage in rows["factor"].unique()}
    keys = rows.select("parsed", "factor", "item", *protocol.level_columns)
    for index, (parsed, stage, item, *levels) in enumerate(keys.iter_rows()):
        number = value_of(parsed or "")
        if number is not None and abs(number) <= LARGEST:
            variables = protocol.variables(stimuli[stage][item], levels)
            margins[index] = read(float(number), variables, item)
    return margins


def _fit_probe(states: Floats, ideals: Floats) -> Fit:
    known = np.isfinite(states).all(axis=1)
    if len(np.unique(magnitudes := np.abs(ideals[known]))) < 2:
        return {}
    weights, intercept, penalty = fitting.ridge(states[known], ideals[known], magnitudes)
    return {"penalty": penalty, "intercept": intercept, "weights": weights.tolist()}


def _fit_map(raw: Floats, ideals: Floats, least_signal: float, *, is_linear: bool) -> list[Any]:
    # A map must neither blow rounding noise up into a scale, nor turn a wrong sign round.
    if raw.std() < least_signal or np.mean((raw - raw.mean()) * ideals) <= 0:
        return [0.0, 0.0] if is_linear else [[0.0], [0.0]]
    if is_linear:
        return list(np.polyfit(raw, ideals, 1).tolist())
    return [knots.tolist() for knots in fitting.isotonic(raw, ideals)]


def _states(rows: pl.DataFrame, least_width: int) -> Floats:
    encoded = rows.select(pl.when(_IS_EXACT).then("state")).to_series()
    vectors = {n: np.frombuffer(b64decode(text), "<f4") for n, text in enumerate(encoded) if text}
    states = np.full((rows.height, max([least_width, *map(len, vectors.values())])), np.nan)
    for index, vector in vectors.items():
        states[index] = vector
    return np.where(np.isfinite(states), states, np.nan)
