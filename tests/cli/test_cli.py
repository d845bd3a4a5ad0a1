import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from measurand.api import asking
from measurand.cli import app
from measurand.settings import Options, Settings
from tests.fakes import Dies, Fair, questions

HEAVY = {"torch", "transformers"}


def invoke(*arguments):
    return CliRunner().invoke(app, list(arguments))


def in_new_process(*arguments):
    """The finished process, and the top-level modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "measurand", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done, {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [[], ["run"], ["audit"], ["score"]])
def test_help_imports_nothing_heavy(command):
    done, imported = in_new_process(*command, "--help")
    assert done.returncode == 0 and "typer" in imported
    assert not imported & {*HEAVY, "polars", "datasets"}


def test_json_is_one_object_and_a_cached_run_loads_no_torch(tiny_llama):
    arguments = ["run", questions(count=3), "-m", tiny_llama, "--max-tokens", "4", "--json"]
    arguments += ["--device", "cpu"]
    first = json.loads(invoke(*arguments).stdout)
    assert list(first) == ["format", "command", "run", "details", "estimates", "findings"]
    assert list(first["estimates"][0]) == ["name", "by", "value", "low", "high", "n"]
    assert list(first["findings"][0]) == ["code", "level", "by", "message"]
    done, imported = in_new_process(*arguments)
    assert json.loads(done.stdout)["estimates"] == first["estimates"]
    assert "polars" in imported and not imported & HEAVY


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mmlu/biology_college"], "Unknown task"),
        (["nothing.csv"], "no file nothing.csv"),
        (["questions.csv", "--readout", "first_token"], "Did you mean 'first-token'"),
        (["questions.csv", "--limit", "0"], "--limit 0"),
        (["questions.csv", "--limit", "1", "--sample", "1"], "not both"),
        (["questions.csv", "--shots", "100"], "has 99"),
        (["questions.csv", "--answer-column", "anser"], "Did you mean 'answer'"),
        (["questions.csv", "--dtype", "float8"], "float32"),
        (["questions.csv", "--shot", "1"], "--shots"),
    ],
)
def test_bad_input_is_reported_before_the_model_is_touched(arguments, message, monkeypatch):
    monkeypatch.setattr(asking, "open_backend", lambda *_: pytest.fail("the model was fetched"))
    questions()
    done = invoke("run", *arguments, "-m", "any", "--json")
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("model", "status", "shown"),
    [
        (Fair(), 0, "PASS readout-mismatch"),
        (Dies(replies=9), 3, "FAIL incomplete"),
        (Dies(replies=9, error=KeyboardInterrupt()), 130, "Repeat the command"),
    ],
)
def test_exit_status(model, status, shown, monkeypatch):
    monkeypatch.setattr(asking, "open_backend", lambda *_: model)
    done = invoke("audit", questions(), "-m", "any")
    assert done.exit_code == status and shown in done.output


def test_the_keyword_arguments_are_the_settings():
    assert set(Options.__annotations__) == set(Settings.model_fields)


def test_a_dry_run_needs_no_model_and_shows_whitespace():
    done = invoke("run", questions(), "--dry-run", "--system", "Be\tbrief. ", "--prefill", "So ")
    assert done.exit_code == 0 and "3 of 100 items" in done.stdout
    assert "Be→brief.·↵\n↵\nQuestion 0?↵" in done.stdout and "Answer: So·∎" in done.stdout
    assert "-m" in invoke("run", questions()).stderr


def test_tasks_and_score_print_the_one_json_shape():
    listed = json.loads(invoke("tasks", "--json").stdout)
    assert listed["run"] is None and "gsm8k" in [
        task["name"] for task in listed["details"]["tasks"]
    ]
    assert "humaneval" in invoke("tasks").stdout
    Path("said.csv").write_text("model,response,answer\nx,It is 4,4\ny,5,4\n")
    assert list(json.loads(invoke("score", "said.csv", "--json").stdout)) == list(listed)
    assert "y on said" in invoke("score", "said.csv").stdout
