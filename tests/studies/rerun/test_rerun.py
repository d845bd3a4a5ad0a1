import json
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import UsageError
from tests.fakes import Dies, Fair, levels, questions


def test_a_real_audit_is_asked_again_and_repeats(tiny_llama, monkeypatch):
    options = {"factors": "order", "max_tokens": 4, "temperature": 1.0, "sample": 3, "seed": 7}
    first = measurand.audit(questions(), tiny_llama, readout="first-token,text", **options)
    folder = first.run.resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    again = measurand.rerun(folder)
    assert {finding.level for finding in again.findings} == {"pass"} and len(again.findings) == 3
    assert again.details["work"]["cache_hits"] == 0 < again.details["work"]["tokens_computed"]
    assert again.estimate("response_change_rate").n == 3
    assert measurand.score(again.run).estimates == first.estimates


def test_running_text_repeats_on_a_model_with_a_template(tiny_llama):
    Path("book.txt").write_text("It was a long and quiet day.")
    again = measurand.rerun(measurand.run("book.txt", tiny_llama).run)
    assert levels(again, "not-reproduced") == ["pass"]
    assert again.estimate("largest_logprob_gap").value < 1e-4


def test_changed_answers_and_a_changed_environment_are_named():
    first = measurand.run(questions(), Fair(knows=1), readout="text")
    manifest = json.loads((first.run / "manifest.json").read_text())
    manifest["versions"]["polars"] = "0.1"
    (first.run / "manifest.json").write_text(json.dumps(manifest))
    again = measurand.rerun(first.run, model=Fair(knows=0.8))
    assert [change["what"] for change in again.details["environment"]] == ["polars", "model files"]
    assert levels(again, "not-reproduced") == ["fail"]
    flips = again.estimate("flip_rate").value
    assert flips == -again.estimate("accuracy_change").value == len(again.details["changed"]) / 100
    assert pl.read_parquet(again.run / "observations.parquet")["changed"].mean() == flips > 0


def test_an_edited_and_moved_file_is_noticed():
    first = measurand.run(questions(), Fair(), readout="text")
    Path("moved.csv").write_text(Path("questions.csv").read_text().replace("Question 3?", "Q?"))
    again = measurand.rerun(first.run, model=Fair(), tasks="moved.csv")
    assert "data of task 1" in again.findings[0].message
    assert "The prompt itself differs on 1." in again.findings[1].message


def test_failures_are_not_changed_answers():
    first = measurand.run(questions(), Fair(), readout="text")
    again = measurand.rerun(first.run, model=Dies(replies=30))
    assert (again.estimate("flip_rate").value, again.estimate("flip_rate").n) == (0, 30)
    assert levels(again, "not-reproduced") == ["warn"] and levels(again, "incomplete")


def test_what_cannot_be_repeated_is_refused_by_name():
    first = measurand.run(questions(count=2), Fair()).run
    for run, options, message in [
        (first, {}, "Python object"),
        (first, {"model": Fair(), "out": first}, "the run to repeat"),
        (measurand.score(first).run, {}, "asks no model"),
        ("nowhere", {}, "not a readable run folder"),
    ]:
        with pytest.raises(UsageError, match=message):
            measurand.rerun(run, **options)


def test_a_manifest_cannot_consent_to_running_code():
    item = measurand.Item("f", "def f():\n", kind="code", fields={"test": "f()"})
    task = measurand.Task("code", [measurand.Subtask([item])])
    first = measurand.run(task, Dies(replies=0), allow_code=True)
    with pytest.raises(UsageError, match="--allow-code"):
        measurand.rerun(first.run, model=Fair(), tasks=task)
