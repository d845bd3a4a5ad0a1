"""examples/support_bot: the planted fault is caught at its turn, and nothing else changes."""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from threading import Thread

import pytest

import measurand

EXAMPLE = Path(__file__).parents[1] / "examples" / "support_bot"
# The rules of version 1 do not know that Monday is a matter of opening hours.
ALWAYS = {"service-and-hours": 2}
# The turns that say "it" after two orders were named.
PLANTED = {
    **dict.fromkeys(("corrected-number", "second-order-status"), 3),
    **dict.fromkeys(("return-second-order", "return-after-refusal"), 3),
    "return-after-detour": 4,
}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.mark.parametrize(("version", "expected"), [(1, ALWAYS), (2, ALWAYS | PLANTED)])
def test_each_version_fails_at_the_turns_that_it_should(monkeypatch, version, expected):
    with runpy.run_path(str(EXAMPLE / "service.py"))["make_server"](0, version) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("BOT_PORT", str(server.server_port))
        result = measurand.run(EXAMPLE / "tests_model_written.csv", EXAMPLE / "bot.yaml")
        server.shutdown()
    rows = {row["item"]: row for row in result.observations().to_dicts()}
    failed = {
        (item, check["turn"])
        for item, row in rows.items()
        for check in json.loads(row["checks"])
        if not check["passed"]
    }
    assert failed == set(expected.items())
    assert result.estimate("accuracy").value == pytest.approx(1 - len(expected) / 30)
    assert rows["helmet-return"]["retrieved"] == ["Helmets cannot be returned."]


@pytest.mark.slow
def test_one_command_runs_both_versions():
    command = [sys.executable, EXAMPLE / "run_tests.py"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    first, _, second = said.partition("--model-version 2")
    assert "corrected-number" in second and "corrected-number" not in first
    assert Path("runs/support-bot-2/report.html").is_file()
