"""examples/plugin, installed as any package would be, adds one of each thing."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import measurand
from measurand import UsageError, extend
from tests.fakes import AlwaysA, Fair, Upset, Writes, levels, questions

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    place = tmp_path_factory.mktemp("plugin")
    # Building leaves files beside the source.
    source = shutil.copytree(ROOT / "examples" / "plugin", place / "source")
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    install = [sys.executable, "-m", "pip", "install", *flags, "--target", place / "site", source]
    subprocess.run(install, check=True)
    return place / "site"


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


def command_line(*words, sites):
    path = os.pathsep.join([*map(str, sites), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "measurand", *words]
    env = os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_it_uses_only_the_public_names():
    for file in (ROOT / "examples" / "plugin").rglob("*.py"):
        modules = set(re.findall(r"(?:from|import) (measurand\b[\w.]*)", file.read_text()))
        assert modules <= {"measurand", "measurand.extend"}, file


def test_the_docs_name_all_of_the_surface():
    page = (ROOT / "docs" / "extending.md").read_text()
    assert [name for name in extend.__all__ if not re.search(rf"`@?{name}\b", page)] == []


def test_its_task_on_its_back_end(installed):
    result = measurand.run("planets", "constant:B")
    assert (result.estimate("accuracy").value, result.estimate("accuracy").n) == (0.5, 56)
    assert levels(result, "readout-dropped") == ["undetermined"]
    assert "planets" in [task["name"] for task in measurand.list_tasks().details["tasks"]]


def test_its_readout_in_a_run_and_in_an_audit_with_unreadable_text(installed):
    run = measurand.run(questions(count=8), Fair(), readout="whole-line")
    assert run.estimate("accuracy").value == 1
    model = Writes(("Hmm.", "end"))
    audit = measurand.audit(questions(), model, readout="whole-line,text", factors="order")
    assert audit.estimate("accuracy", readout="whole-line").value == 1
    assert levels(audit, "unreadable") == ["fail"]


def test_its_factor_finds_a_flaw_only_where_there_is_one(installed):
    options = {"factors": "shouting", "readout": "text"}
    flawed = measurand.audit(questions(), Upset(lambda seen: "QUESTION" in seen.text), **options)
    assert levels(flawed, "shouting-sensitivity") == ["fail"]
    assert levels(measurand.score(flawed), "shouting-sensitivity") == ["fail"]
    fair = measurand.audit(questions(), Fair(), **options)
    assert levels(fair, "shouting-sensitivity") == ["pass"]


def test_its_study_gets_all_that_a_session_gives(installed):
    from measurand_example.study import coin

    model = AlwaysA()
    assert coin(model, dry_run=True).details["cost"]["requests"] == 40 and not model.asked
    result = coin(model)
    assert (result.estimate("heads").value, result.details["verdict"]) == (0.5, "fair")
    assert "calls are fair" in (result.run / "report.html").read_text()
    assert coin(model).details["work"]["cache_hits"] == 40
    assert measurand.score(result).estimates == result.estimates
    assert levels(measurand.rerun(result, model=AlwaysA()), "not-reproduced") == ["pass"]
    measurand.write_report([result], out="page.html")
    assert "calls are fair" in Path("page.html").read_text()


def test_its_study_is_a_command_and_a_broken_package_spoils_no_other(site):
    broken = Path("broken", "broken-1.dist-info")
    broken.mkdir(parents=True)
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[measurand.studies]\noops = no_such_module:oops\n")
    sites = [site, broken.parent]
    done = command_line("coin", "-m", "constant:Heads", "--tosses", "30", "--json", sites=sites)
    assert done.returncode == 1 and json.loads(done.stdout)["estimates"][0]["n"] == 30
    assert "Cost: 60 requests" in done.stderr
    done = command_line("oops", sites=sites)
    assert done.returncode == 2 and "Cannot load oops" in done.stderr
    with pytest.raises(UsageError, match="'coin' is not installed"):
        measurand.score(next(Path("runs").iterdir()))
