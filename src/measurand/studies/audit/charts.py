"""The charts of an audit's report."""

from collections.abc import Iterator

import polars as pl

from measurand.core.records import BASELINE, Estimate, Result
from measurand.report.figures import Bars, Intervals, Reliability
from measurand.report.scores import mismatch_charts, named
from measurand.report.view import Chart

FLIPS = "answers that flip"
SHARES = {
    "label_share": "Labels chosen as the options rotate. This is the bias that users meet.",
    "shifted_label_share": "Labels chosen as they rotate over fixed options: label bias alone.",
    "position_share": "Positions chosen as options rotate with their labels: position bias alone.",
}
CALIBRATION = (
    "The first token's probabilities, renormalised over the labels. A calibrated model lies on the "
    "dashed line. Larger dots hold more items."
)


def charts(result: Result, observations: pl.DataFrame) -> Iterator[Chart]:
    yield from _variants(result)
    yield from mismatch_charts(observations)
    yield from _shares(result)
    for curve in result.details["calibration"]:
        if curve["bins"]:
            figure = Reliability(curve["bins"], "probability on the chosen label", "accuracy")
            yield Chart("Calibration", CALIBRATION, figure)


def _variants(result: Result) -> Iterator[Chart]:
    by_readout: dict[str, dict[str, dict[str, Estimate]]] = {}
    # The same axes for every readout, so that the charts compare.
    limits = {}
    for title, name in (("accuracy", "accuracy"), (FLIPS, "flip_rate")):
        estimates = [e for e in named(result, name, "factor", "variant") if e.n]
        for estimate in estimates:
            panels = by_readout.setdefault(estimate.by["readout"], {})
            panels.setdefault(title, {})[estimate.by["variant"]] = estimate
        low = 0 if title == FLIPS else min((e.low or 0 for e in estimates), default=0)
        limits[title] = low - 0.03, max((e.high or 0 for e in estimates), default=1) + 0.03
    stresses = [x["variant"] for x in result.details["variants"] if not x["defensible"]]
    chosen = result.details["verdict"]["readout"]
    for readout, panels in sorted(by_readout.items(), key=lambda pair: pair[0] != chosen):
        if FLIPS not in panels:
            continue
        rows = next(iter(panels.values()))
        factors = [estimate.by["factor"] for estimate in rows.values()]
        sections = [row for row in range(1, len(rows)) if factors[row] != factors[row - 1]]
        caption, lines = f"By {readout}, with 95% intervals. Hollow dots are stress tests.", {}
        if BASELINE in rows:
            caption += " The dashes mark the baseline."
            lines = {"accuracy": rows[BASELINE].value}
        figure = Intervals(
            list(rows), panels, hollow=stresses, sections=sections, lines=lines, limits=limits
        )
        yield Chart("Every variant", caption, figure)


def _shares(result: Result) -> Iterator[Chart]:
    even = result.details["even_share"]
    for name, caption in SHARES.items():
        series: dict[str, dict[str, Estimate]] = {}
        label = "position" if name == "position_share" else "label"
        for estimate in named(result, name, label):
            if estimate.n:
                series.setdefault(estimate.by["readout"], {})[estimate.by[label]] = estimate
        if series:
            line = " The dashed line is an even share." if even else ""
            yield Chart("Label distributions", caption + line, Bars(series, even))
