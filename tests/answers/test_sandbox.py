import os
import socket

import pytest

import measurand
from measurand.answers import sandbox
from measurand.answers.sandbox import PASSED, Sandbox, open_sandbox
from measurand.tasks.hub import load_splits
from tests.fakes import Says


@pytest.fixture(params=["process", "bubblewrap"])
def box(request):
    wrapper = open_sandbox().wrapper if request.param == "bubblewrap" else ()
    if request.param == "bubblewrap" and not wrapper:
        pytest.skip("bubblewrap cannot run here")
    return Sandbox(wrapper)


@pytest.mark.parametrize(
    ("program", "outcome"),
    [
        ("assert 1 + 1 == 2", PASSED),
        ("assert 1 + 1 == 3", "raised AssertionError"),
        ("def (", "raised SyntaxError"),
        ("x = bytearray(8 * 2**30)", "raised MemoryError"),
        ("while True: print('x' * 10000)", "wrote too much"),
        ("import sys; sys.exit(0)", "raised SystemExit"),
        ("import os; os._exit(0)", "exited early"),
        ("input()", "raised EOFError"),
        ("import os; assert 'MEASURAND_CACHE' not in os.environ", PASSED),
    ],
)
def test_each_way_to_end(box, program, outcome):
    assert box.run(program) == outcome


@pytest.mark.parametrize("program", ["while True: pass", "import time; time.sleep(600)"])
def test_an_endless_program_is_stopped(box, program):
    assert Sandbox(box.wrapper, seconds=1).run(program) == "timed out"


def test_only_bubblewrap_hides_files_and_the_network(box, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as server:
        programs = [
            f"open({str(tmp_path / 'notes')!r}).read()",
            f"open({str(tmp_path / 'new')!r}, 'w')",
            f"import socket; socket.create_connection({server.getsockname()}, 2)",
        ]
        assert [box.run(program) == PASSED for program in programs] == [not box.wrapper] * 3
    if box.wrapper:
        assert box.run(f"import os; assert os.statvfs('/usr').f_flag & {os.ST_RDONLY}") == PASSED


def test_all_reference_solutions_of_humaneval_pass(mirror):
    (rows,) = load_splits("openai/openai_humaneval", None, "test")
    solutions = {row["prompt"]: row["canonical_solution"] for row in rows}
    model = Says(lambda request: solutions[request.context])
    result = measurand.run("humaneval", model, chat=False, allow_code=True)
    passed = result.estimate("pass_at_k", k="1")
    assert (passed.value, passed.n) == (1, 164)


def test_code_needs_consent_and_says_when_it_is_not_contained(mirror, monkeypatch):
    model = Says(lambda _: "    return None\n")
    with pytest.raises(measurand.UsageError, match="--allow-code"):
        measurand.run("humaneval", model, limit=2)
    assert not model.asked
    monkeypatch.setattr(sandbox.shutil, "which", lambda _: None)
    result = measurand.run("humaneval", model, limit=2, allow_code=True)
    assert result.estimate("accuracy").value == 0
    assert "uncontained-code" in [finding.code for finding in result.findings]
    with pytest.raises(measurand.UsageError, match="--allow-code"):
        measurand.score(result.run)
