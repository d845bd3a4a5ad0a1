"""An experiment file of format 1 must always run. Never edit it."""

from pathlib import Path

import measurand
from tests.servers import Server

FILE = Path(__file__).parent / "1" / "experiment.yaml"


def test_an_experiment_file_of_format_1_runs(monkeypatch):
    monkeypatch.setenv("MOCK_KEY", "sk-mock")
    with Server() as server:
        result = measurand.run(FILE, base_url=server.url, allow_key="MOCK_KEY")
    rows = result.details["table"]["rows"]
    assert [(row["model"], row["step"], row["cells"]["questions"]["n"]) for row in rows] == [
        ("plain (system terse)", 1, 2),
        ("plain (system kind)", 1, 2),
        ("keyed (system terse)", None, 2),
        ("keyed (system kind)", None, 2),
    ]
    assert result.details["spending"]["max_cost"] == 5
