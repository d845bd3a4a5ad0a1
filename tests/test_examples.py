import runpy
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs(example, tiny_llama, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example), tiny_llama])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()
