import csv
import io
from pathlib import Path

import pytest
from rich.console import Console

import measurand
from measurand.report.terminal import show
from tests.fakes import Fair, Writes, questions

HOSTILE = "<script>alert(1)</script>[bold]\x1b[2J"


def hostile_result(command=measurand.run):
    rows = [f"{HOSTILE},{HOSTILE}1,right,wrong,A", "plain,-2+3,right,wrong,A"]
    Path("q.csv").write_text("\n".join(["topic,question,A,B,answer", *rows]))
    model = Writes((f"=1+1 Answer: B\n{HOSTILE}", "end"))
    model.name = HOSTILE
    return command("q.csv", model, system=HOSTILE)


def printed(result, width=200):
    stream = io.StringIO()
    show(result.study.shown(result), result, Console(file=stream, width=width))
    return stream.getvalue()


def test_text_stays_text_in_the_terminal():
    run, audit = hostile_result(), hostile_result(measurand.audit)
    compared = measurand.compare([run.run, measurand.run("q.csv", Fair()).run])
    for result in (run, audit, compared):
        assert "\x1b" not in printed(result) and printed(result).count("[bold]\\x1b[2J") >= 2


def test_no_interval_wraps_at_eighty_columns():
    result = measurand.run(questions(), Fair(), readout="first-token,text,likelihood,constrained")
    assert all(line.count("[") == line.count("]") for line in printed(result, 80).splitlines())
    assert "constrained" in printed(result, 80)


def test_text_stays_text_in_the_csv():
    measurand.write_report(hostile_result().run, write="all.csv")
    with Path("all.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["readout"] == "text"]
    assert rows[0]["response"] == "'=1+1 Answer: B\n<script>alert(1)</script>[bold]\\x1b[2J"
    assert (rows[1]["question"], rows[1]["options"]) == ("'-2+3", '["right","wrong"]')


def test_a_notebook_gets_inert_html_and_a_data_frame():
    for result in (hostile_result(), hostile_result(measurand.audit)):
        html = result._repr_html_()
        assert "<script" not in html and "&lt;script&gt;" in html and "<table" in html
        frame = result.to_frame()
        assert frame.height == len(result.estimates)
        row = frame.filter(name="accuracy", readout="text").row(0, named=True)
        assert (row["value"], row["n"], row["group"]) == (0, 2, None)
    assert "<td>gsm8k</td>" in measurand.list_tasks()._repr_html_()


def test_a_report_over_runs_keeps_each_runs_own():
    first, second = (measurand.run(questions(), Fair(k), out=f"r{k}").run for k in (0, 1))
    with pytest.raises(measurand.UsageError, match="another run's report"):
        measurand.write_report([first, second], out=first)
    result = measurand.write_report([first, second], out="both.html")
    assert result.estimate("accuracy", folder="r1", readout="text").value == 1
    assert Path("both.html").read_text().count('class="verdict') == 3


def test_a_report_replaces_a_report_and_no_other_page():
    first, second = (measurand.run(questions(), Fair(k), out=f"r{k}").run for k in (0, 1))
    measurand.write_report(first, out="both.html")
    measurand.write_report([first, second], out="both.html")
    assert Path("both.html").read_text().count('class="verdict') == 3
    Path("index.html").write_text("<title>Mine</title>")
    with pytest.raises(measurand.UsageError, match="is no report"):
        measurand.write_report(first, out="index.html")
    assert Path("index.html").read_text() == "<title>Mine</title>"
