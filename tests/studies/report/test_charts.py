import re
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import measurand
from measurand.report import figures
from measurand.report.chart_files import as_pdf
from measurand.report.drawing import svg
from measurand.report.view import Chart
from tests.fakes import Fair, questions
from tests.studies.report.scores import NAMES, oddly_named, score_table

POINT = figures.Point(0.5, 0.4, 0.6)


def texts(drawn):
    return [unescape(text) for text in re.findall("<text[^>]*>([^<]*)</text>", drawn)]


def curves(files, **options):
    details = measurand.write_report(files, out="t.md", **options).details
    return details.get("curves", {"series": []})["series"]


def test_a_chart_names_every_model_in_full():
    measurand.write_report(oddly_named(), out="c.svg")
    drawn = "".join(texts(Path("c.svg").read_text(encoding="utf-8"))).replace(" ", "")
    assert all(name.replace(" ", "") in drawn for name in NAMES)


def test_names_that_the_font_lacks_differ_in_a_pdf():
    def pdf(name):
        return as_pdf(Chart("", "", figures.Scoreboard([name], {"t": {name: POINT}}, ())), "")

    assert pdf("通") == pdf("[U+901A]") != pdf("文")


def test_no_series_is_dropped_and_no_two_labels_are_the_same():
    names = [f"{n}/{'long-' * 8}" for n in range(10)]
    for figure in (
        figures.Intervals(names, {"t": dict.fromkeys(names, POINT)}),
        figures.Dots({name: {"t": POINT} for name in names}),
        figures.Curves({name: [(0, 1)] for name in names}, "x", "y"),
        figures.Histograms({name: [1, 2] for name in names}),
    ):
        assert len({text for text in texts(svg(figure)) if "long" in text}) == 10


@pytest.mark.slow
def test_each_chart_of_a_page_is_saved():
    run = measurand.run(questions(count=20), Fair(), readout="first-token,text").run
    for _ in range(2):
        names = measurand.write_report(run, charts="charts").details["charts"]
    assert {"charts/scores.svg", "charts/first-token-against-text.pdf"} <= set(names)
    assert all(Path(name).read_bytes().startswith((b"%PDF", b"<?xml")) for name in names)


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (["p-70m@step1000", "p-70m@step200", "p-70m@step3k"], [[200, 1000, 3000]]),
        (["o/checkpoint-90", "o/checkpoint-100", "base"], [[90, 100]]),
        (["step2-tokens8B", "step1-tokens4B"], [[1, 2]]),
        (["a_epoch=1", "b_epoch=1", "a_epoch=2", "b_epoch=3"], [[1, 2], [1, 3]]),
        (["llama-2-7b", "llama-3-7b", "step-3.5-flash", "step-2.5-flash"], []),
        (["a-step1", "b-step2", "jupiter-1", "jupiter-2"], []),
    ],
)
def test_steps_are_read_from_names(names, steps):
    series = curves(score_table("in", dict.fromkeys(names, 0.5)))
    assert [[point["step"] for point in x["points"]] for x in series] == steps


def test_steps_are_read_from_folders_or_taken_in_order():
    for name, knows in {"checkpoint-20": 0.9, "checkpoint-3": 0.4}.items():
        measurand.run(questions(count=20), Fair(knows), readout="text", out=name)
    runs = ["checkpoint-20", "checkpoint-3"]
    (change,) = curves(runs)[0]["points"][1]["changes"].values()
    (turned,) = curves(runs, curve=True)[0]["points"][1]["changes"].values()
    compared = measurand.compare(runs).estimate("difference", readout="text")
    assert [change[x] for x in ("value", "low", "high")] == approx(
        [compared.value, compared.low, compared.high]
    )
    assert turned["value"] == -change["value"] < 0


def test_a_change_is_paired():
    files = score_table("in", {"step1": 0.5, "step2": 0.549}, tasks="ab", count=200)
    last = curves(files)[0]["points"][1]
    # Bonett and Price (2012), for 10 of 200 items gained and none lost.
    half = 1.96 * np.sqrt((12 / 202 - (10 / 202) ** 2) / 202)
    assert (last["changes"]["a"]["low"], last["changes"]["a"]["high"]) == approx(
        (10 / 202 - half, 10 / 202 + half), abs=0.001
    )
    assert last["mean"]["high"] - last["mean"]["low"] == approx(2 * half / np.sqrt(2), abs=0.002)


def test_a_curve_keeps_the_model_that_is_no_checkpoint():
    files = score_table("in", {"m-step100": 0.6, "m-step20": 0.5, "rival": 0.7})
    measurand.write_report(files, out="c.svg")
    assert {"m", "rival", "change, points"} <= set(texts(Path("c.svg").read_text()))
    measurand.write_report(files, out="t.csv")
    assert pl.read_csv("t.csv")["step"].to_list() == [20, 100, None]
