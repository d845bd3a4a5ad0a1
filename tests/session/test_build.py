import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.cli import app
from tests.fakes import Dies, Fair, questions

EXAMPLE = Path(__file__).parents[2] / "examples/ci"


def outcomes(result):
    return [case["outcome"] for case in result.details["build"]]


def scored(*flags, right=17):
    rows = [f"{n},{'odd' if n % 2 else 'even'},1,{1 if n < right else 2}" for n in range(20)]
    Path("replies.csv").write_text("\n".join(["id,topic,answer,response", *rows]))
    return CliRunner().invoke(app, ["score", "replies.csv", *flags])


@pytest.mark.parametrize(
    ("requirement", "status"),
    [
        ("accuracy>=0.85", 0),
        ("accuracy >= 85%", 0),
        ("accuracy>0.85", 1),
        ("accuracy.low>=0.85", 1),
        ("accuracy.high>=0.9", 0),
        ("accuracy[topic=even]>=0.9", 0),
        ("accuracy[topic=*]>=0.9", 1),
        ("refusal_rate<=0", 0),
        ("acuracy>=0.5", 2),
        ("accuracy[topic=prime]>=0.5", 2),
        ("accuracy>=85", 2),
    ],
)
def test_a_requirement_sets_the_exit_status(requirement, status):
    assert scored("--require", requirement).exit_code == status


def test_a_misspelt_name_is_an_error_before_any_request():
    model = Fair()
    with pytest.raises(UsageError, match="accuracy"):
        measurand.run(questions(), model, require="acuracy>=0.5")
    assert not model.asked


def test_an_incomplete_run_never_passes():
    result = measurand.run(questions(), Dies(90), readout="text", require="accuracy>=0", junit="j")
    assert outcomes(result) == ["error"]
    assert ElementTree.parse("j").findall(".//error")
    with pytest.raises(AssertionError, match="no reply"):
        measurand.assert_passes(result)


def test_the_assertion_shows_the_failing_items():
    result = measurand.run(questions(count=10), Fair(0.5), readout="text")
    wrong = result.observations().filter(score=0)["item"]
    measurand.assert_passes(result, "accuracy>=0.1")
    with pytest.raises(AssertionError) as raised:
        measurand.assert_passes(result, "accuracy>=1")
    assert len(wrong) and all(f"\n  {item}: " in str(raised.value) for item in wrong)


def test_junit_and_the_summary_hold_the_verdict_and_replace_only_their_own():
    flags = ["--require", "accuracy>=0.9", "--junit", "j.xml", "--summary", "s.md"]
    assert scored(*flags).exit_code == 1
    assert len(ElementTree.parse("j.xml").findall(".//failure")) >= 1
    assert "85.0%" in Path("s.md").read_text()
    assert scored(*flags, right=20).exit_code == 0
    assert not ElementTree.parse("j.xml").findall(".//failure")
    Path("s.md").write_text("My notes.")
    assert scored(*flags).exit_code == 2 and Path("s.md").read_text() == "My notes."


def test_a_models_text_stays_text_in_both_files():
    rows = [{"question": "What is 1 plus 1?", "answer": "2"}]
    reply = "7 </failure>\x00 ]]> <img src=x> @someone [a](b)"
    measurand.run(rows, lambda _: reply, require="accuracy>=1", junit="j.xml", summary="s.md")
    assert ElementTree.parse("j.xml").findall(".//failure")
    assert not any(markup in _outside_code("s.md") for markup in ("<img", "[a](b)"))


def _outside_code(path):
    return "".join(Path(path).read_text().split("`")[::2]).replace("\\<", "").replace("\\[", "")


@pytest.mark.slow
@pytest.mark.parametrize(("bot", "status"), [("released", 0), ("changed", 1)])
def test_the_examples_pass_and_fail_a_build(bot, status):
    shutil.copytree(EXAMPLE, "ci")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": "ci", "env": os.environ | {"PATH": path, "BOT": bot}, "capture_output": True}
    assert subprocess.run(["sh", "check.sh", f"bot:{bot}"], **options).returncode == status
    for name in ("requirements", "regression"):
        assert bool(ElementTree.parse(f"ci/reports/{name}.xml").findall(".//failure")) == status
    assert subprocess.run([sys.executable, "-m", "pytest"], **options).returncode == status


def test_a_groups_failing_items_are_its_own():
    done = scored("--require", "accuracy[topic=odd]>=1", "--json")
    (case,) = json.loads(done.stdout)["details"]["build"]
    assert [x["item"] for x in case["items"]] == ["17", "19"]
