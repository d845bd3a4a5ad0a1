"""The files that CONTRIBUTING.md shows, each registered as it says."""

import re
from pathlib import Path
from types import ModuleType

import polars as pl
import pytest

import measurand
from measurand import readouts, tasks
from measurand.session import models
from tests.fakes import AlwaysA, Fair, levels, questions

TEXT = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text()


def shown(heading):
    module = ModuleType("shown")
    exec(re.search(rf"(?s)### {heading}\n.*?```python\n(.*?)```", TEXT)[1], vars(module))
    return module


def test_a_task(monkeypatch):
    Path("allenai/sciq").mkdir(parents=True)
    row = {
        "question": "Q?",
        "correct_answer": "right",
        **{f"distractor{n}": f"wrong{n}" for n in (1, 2, 3)},
    }
    for split in ("test", "train"):
        pl.DataFrame([row]).write_parquet(f"allenai/sciq/{split}.parquet")
    monkeypatch.setenv("MEASURAND_MIRROR", ".")
    monkeypatch.setitem(tasks.BUILT_IN, "sciq", shown("A task"))
    monkeypatch.setattr(tasks, "NAMES", ["sciq"])
    assert measurand.run("sciq", Fair(knows=1)).estimate("accuracy", readout="text").value == 1


def test_a_readout(monkeypatch):
    kind = shown("A readout").WholeLine
    monkeypatch.setitem(
        readouts.READOUTS, "whole-line", readouts.Entry(lambda *_: [kind()], ["choice"], ())
    )
    assert (
        measurand.run(questions(count=8), Fair(), readout="whole-line").estimate("accuracy").value
        == 1
    )


def test_a_back_end(monkeypatch):
    monkeypatch.setitem(models.PREFIXES, "constant", shown("A back end").Constant)
    result = measurand.run(questions(count=8), "constant:B")
    assert result.estimate("accuracy").value == 0.25
    assert levels(result, "readout-dropped") == ["undetermined"]


def test_a_study():
    result = shown("A study").coin(AlwaysA())
    assert result.estimate("heads").value == pytest.approx(0.5)
    assert "heads" in (result.run / "report.html").read_text()
