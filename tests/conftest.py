import os
import shutil
import subprocess
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own cache and working folder."""
    monkeypatch.setenv("MEASURAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MEASURAND_MIRROR", raising=False)
    # No test may reach a vendor, or a cluster, on the account of whoever runs it.
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shared():
    """The reference data beside the checkout."""
    if not (SHARED / "hub").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SHARED} is missing")
    return SHARED


@pytest.fixture
def mirror(shared, monkeypatch):
    monkeypatch.setenv("MEASURAND_MIRROR", str(shared / "hub"))
    return shared / "hub"


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    from tests import tiny

    return tiny.save(tmp_path_factory.mktemp("tiny") / "llama")


@pytest.fixture(scope="session")
def tiny_llama_without_bos(tmp_path_factory):
    from tests import tiny

    return tiny.save(tmp_path_factory.mktemp("tiny") / "llama", add_bos=False)


@pytest.fixture(scope="session")
def task_manager():
    from lm_eval.tasks import TaskManager

    return TaskManager()


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="session")
def inspect_logs(tmp_path_factory):
    if not (python := os.environ.get("INSPECT_PYTHON")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("INSPECT_PYTHON is not set")
    folder = tmp_path_factory.mktemp("logs")
    writer = Path(__file__).parent / "runs/write_inspect_logs.py"
    env = os.environ | {"XDG_DATA_HOME": str(tmp_path_factory.mktemp("inspect"))}
    subprocess.run([python, writer, folder], check=True, env=env)
    return folder
