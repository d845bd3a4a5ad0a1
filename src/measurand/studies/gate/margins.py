"""From one model's readings to margins, through whatever the protocol fits."""

import math
from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from measurand.answers.numerals import value_of
from measurand.core.records import Reading, Status
from measurand.stats import fitting
from measurand.stats.debiasing import Floats
from measurand.studies.gate.passes import Pass, value_reader
from measurand.studies.gate.protocol import Protocol

# What was fitted, as JSON. The confirmation uses the screen's, and never fits again.
Fit = Mapping[str, Any]


def raw_margins(protocol: Protocol, passes: Sequence[Pass], readings: Sequence[Reading]) -> Floats:
    """NaN for a pass that gave no exact, finite value, and for every pass of a probe."""
    read = value_reader(protocol)

    def margin(one: Pass, reading: Reading) -> float:
        # A prompt that was cut is not the one that was frozen.
        if reading.status != Status.ANSWERED or reading.censored or reading.truncated:
            return math.nan
        if reading.logprobs:
            return reading.logprobs[0] - reading.logprobs[1]
        number = value_of(reading.parsed or "")
        return math.nan if number is None or abs(number) > 1e100 else read(float(number), one)

    margins = np.array(list(map(margin, passes, readings)))
    return np.where(np.abs(margins) < 1e100, margins, np.nan)


def fit(protocol: Protocol, passes: Sequence[Pass], readings: Sequence[Reading]) -> Fit:
    """On the fitting stimuli. A map with no values to go by is left out, and gives no margins."""
    ideals = np.array([one.ideal for one in passes])
    if protocol.readout.kind == "probe":
        states = _states(readings)
        known = np.isfinite(states).all(axis=1)
        if len(np.unique(magnitudes := np.abs(ideals[known]))) < 2:
            return {}
        weights, intercept, penalty = fitting.ridge(states[known], ideals[known], magnitudes)
        return {"penalty": penalty, "intercept": intercept, "weights": weights.tolist()}
    assert protocol.readout.calibration is not None
    raw, cells, maps = raw_margins(protocol, passes, readings), _cells(protocol, passes), {}
    for cell in dict.fromkeys(cells.tolist()):
        own = (cells == cell) & np.isfinite(raw)
        if not own.any():
            continue
        x, y, linear = raw[own], ideals[own], protocol.readout.calibration.method == "linear"
        # A map must neither blow rounding noise up into a scale, nor turn a wrong sign round.
        if x.std() < protocol.gates.least_signal or np.mean((x - x.mean()) * y) <= 0:
            maps[cell] = [0.0, 0.0] if linear else [[0.0], [0.0]]
        elif linear:
            maps[cell] = np.polyfit(x, y, 1).tolist()
        else:
            maps[cell] = [knots.tolist() for knots in fitting.isotonic(x, y)]
    return maps


def final_margins(
    protocol: Protocol, fitted: Fit, passes: Sequence[Pass], readings: Sequence[Reading]
) -> Floats:
    raw, calibration = raw_margins(protocol, passes, readings), protocol.readout.calibration
    if protocol.readout.kind == "probe" and fitted:
        states = _states(readings, len(fitted["weights"]))
        return np.asarray(states @ fitted["weights"] + fitted["intercept"])
    if calibration is None:
        return raw
    cells, margins = _cells(protocol, passes), np.full(len(raw), np.nan)
    for cell, terms in fitted.items():
        own = raw[cells == cell]
        linear = calibration.method == "linear"
        margins[cells == cell] = np.polyval(terms, own) if linear else np.interp(own, *terms)
    return np.where(np.isnan(raw), np.nan, margins)


def _cells(protocol: Protocol, passes: Sequence[Pass]) -> Any:
    """The name of the calibration map that each pass takes."""
    within = protocol.readout.calibration.within if protocol.readout.calibration else ()
    return np.array([", ".join(one.levels[name] for name in within) or "all" for one in passes])


def _states(readings: Sequence[Reading], width: int = 1) -> Floats:
    found = {
        index: np.frombuffer(b64decode(reading.state), "<f4")
        for index, reading in enumerate(readings)
        if reading.state and not reading.truncated
    }
    states = np.full((len(readings), max([width, *map(len, found.values())])), np.nan)
    for index, state in found.items():
        states[index] = state
    return np.where(np.isfinite(states), states, np.nan)
