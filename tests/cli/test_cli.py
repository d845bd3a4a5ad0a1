import inspect
import json
import subprocess
import sys
from pathlib import Path

import docstring_parser
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import measurand
from measurand import studies
from measurand.cli import app
from measurand.core.settings import Settings
from measurand.session import models
from tests.fakes import AlwaysA, Dies, Fair, Noisy, questions

HEAVY = {"torch", "transformers"}


def invoke(*arguments):
    return CliRunner().invoke(app, list(arguments))


def in_new_process(*arguments):
    """The finished process, and the top-level modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "measurand", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done, {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [[], ["run"], ["audit"], ["score"], ["compare"]])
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
    monkeypatch.setattr(
        models, "open_backend", lambda *_, **__: pytest.fail("the model was fetched")
    )
    questions()
    done = invoke("run", *arguments, "-m", "any", "--json")
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("model", "status", "shown"),
    [
        (Fair(), 0, "Believe it?"),
        (Dies(replies=9), 3, "FAIL incomplete"),
        (Dies(replies=9, error=KeyboardInterrupt()), 130, "Repeat the command"),
    ],
)
def test_exit_status(model, status, shown, monkeypatch):
    monkeypatch.setattr(models, "open_backend", lambda *_, **__: model)
    done = invoke("audit", questions(), "-m", "any", "--factors", "order")
    assert done.exit_code == status and shown in done.output


@pytest.mark.parametrize(
    ("model", "flags", "status"),
    [
        (AlwaysA(), [], 0),
        (AlwaysA(), ["--fail-on", "order-bias"], 1),
        (AlwaysA(), ["--fail-on", "any"], 1),
        (AlwaysA(), ["--fail-on", "unreadable"], 0),
        (AlwaysA(), ["--fail-on", "fail", "--tolerance", "order-bias=80%"], 0),
        (Fair(), ["--fail-on", "order-bias"], 0),
        (Fair(), ["--fail-on", "order-bias", "--limit", "5"], 0),
        (Fair(), ["--fail-on", "order-bias,undetermined", "--limit", "5"], 1),
        (Noisy(), ["--fail-on", "order-bias", "--fail-on", "warn"], 0),
        (Noisy(), ["--fail-on", "any", "--fail-on", "warn"], 1),
        (Dies(replies=9), ["--fail-on", "undetermined"], 3),
    ],
)
def test_fail_on_makes_an_audit_a_check(model, flags, status, monkeypatch):
    monkeypatch.setattr(models, "open_backend", lambda *_, **__: model)
    done = invoke("audit", questions(), "-m", "any", "--factors=order", "--readout=text", *flags)
    assert done.exit_code == status
    assert ("--fail-on:" in done.stdout) == bool(flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--factors", "ordre"], "Did you mean 'order'"),
        (["--factors", "shots"], "needs --shots 1 or more"),
        (["--factors", "order", "--instruction", "Be brief."], "among the --factors"),
        (["--tolerance", "order-bias=5"], "between 0 and 1"),
        (["--tolerance", "order=0.1"], "Did you mean 'order-bias'"),
        (["--fail-on", "order_bias"], "Did you mean 'order-bias'"),
        (["--fail-on", "label-bias", "--factors", "order"], "needs the factor labels"),
        (["--fail-on", "readout-mismatch", "--readout", "text"], "needs the first-token readout"),
    ],
)
def test_an_audit_that_cannot_do_what_was_asked_asks_nothing(flags, message, monkeypatch):
    model = Fair()
    monkeypatch.setattr(models, "open_backend", lambda *_, **__: model)
    done = invoke("audit", questions(count=4), "-m", "any", *flags)
    assert done.exit_code == 2 and message in done.stderr and not model.asked


def test_an_audit_prints_its_cost_before_it_asks(monkeypatch):
    model = Dies(replies=0, error=KeyboardInterrupt())
    monkeypatch.setattr(models, "open_backend", lambda *_, **__: model)
    arguments = ["audit", questions(count=130), "-m", "any", "--factors", "order"]
    said = invoke(*arguments).stderr
    # Two readouts in four orders, and one content-free prompt.
    assert "Items: 100 of 130" in said and "801 requests, 0 of them cached" in said
    dry = invoke(*arguments, "--dry-run", "--full", "--json")
    assert dry.exit_code == 0 and json.loads(dry.stdout)["details"]["cost"]["requests"] == 1041


def test_every_setting_is_a_flag_and_every_parameter_is_explained():
    assert set(Settings.model_fields) <= set(inspect.signature(measurand.audit).parameters)
    for command in (
        command for study in studies.BUILT_IN for command in studies.commands_of(study)
    ):
        explained = docstring_parser.parse(command.docstring()).params
        assert {x.arg_name for x in explained} == set(command.signature().parameters), command.name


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


@pytest.mark.parametrize("name", ["survey", "personality", "risk", "judge", "health"])
def test_a_study_explains_the_shared_flags_in_its_own_terms(name):
    def helps(command):
        return " ".join(x.help or "" for x in get_command(app).commands[command].params)

    for words in ("subtask", "pass@k", "the task's, 128"):
        assert words in helps("run") and words not in helps(name)
    assert getattr(measurand, name).__doc__.count("    max_tokens:") == 1
