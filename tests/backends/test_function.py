"""A Python function as the model."""

import asyncio
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import measurand
from measurand import Item, Reply, Subtask, Task, UsageError
from measurand.backends.protocol import Generate
from measurand.backends.served.line import Allowance
from measurand.core.records import Message
from measurand.core.settings import Settings
from measurand.session.models import check_flags, described, open_backend, open_helper, running
from tests.fakes import Fair, questions

SUMS = [
    Item(str(n), f"What is {n} plus 2?", answers=(str(n + 2),), kind="number") for n in range(6)
]
TASK = Task("sums", [Subtask(SUMS)])
REQUESTS = [Generate((Message("user", item.question),), 16) for item in SUMS]
# No test waits this long unless it fails.
PATIENCE = 30


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def number_in(messages):
    return int(re.search(r"(\d+) plus", messages[-1]["content"])[1])


def add(messages, extra=2):
    return f"Answer: {number_in(messages) + extra}"


async def add_async(messages):
    await asyncio.sleep(0)
    return add(messages)


class Adder:
    def __call__(self, messages):
        return add(messages)


class AsyncAdder:
    async def __call__(self, messages):
        return add(messages)


def ask(function, requests=REQUESTS, **options):
    settings = Settings(**options)
    with running(open_backend(function, settings), settings) as runner:
        return runner.ask(list(requests))


def texts(replies):
    return [reply.text for reply in replies]


RIGHT = [f"Answer: {n + 2}" for n in range(6)]


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize(
    "function",
    [
        *(add, add_async, Adder(), AsyncAdder(), Adder().__call__, partial(add_async)),
        lambda messages: add_async(messages),
        lambda messages: asyncio.run(add_async(messages)),
        lambda messages: {"text": add(messages)},
    ],
)
def test_every_kind_of_callable_is_a_model(function, concurrency):
    assert texts(ask(function, concurrency=concurrency)) == RIGHT


def test_a_run_keeps_usage_metadata_and_each_failure():
    seen = []

    def bot(messages):
        seen.append(messages)
        match number_in(messages):
            case 0:
                raise ValueError("the index is down")
            case 1:
                return None
            case 2:
                return Reply("Let me think about", finish_reason="length")
        usage = {"input_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
        return Reply(add(messages), usage=usage, metadata={"sources": ["a"], "x": np.float32(0.5)})

    result = measurand.run(TASK, bot, system="Be brief.")
    rows = result.observations().sort("item")
    assert rows["status"].to_list() == ["failed", "failed", "cut_off", *["answered"] * 3]
    assert rows["error"][0] == "ValueError: the index is down"
    assert rows["error"][1].startswith("bot returned NoneType, not text")
    assert rows["score"].to_list() == [None, None, 0, 1, 1, 1]
    assert rows.select("prompt_tokens", "completion_tokens").row(3) == (7, 3)
    assert json.loads(rows["metadata"][3]) == {"sources": ["a"], "x": 0.5}
    assert [list(turn) for turn in seen[0]] == [["role", "content"]] * 2
    assert seen[0][0] == {"role": "system", "content": "Be brief."}
    assert json.loads((result.run / "manifest.json").read_text())["model"]["in_memory"] is True


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (5, "int, not text"),
        ({"role": "user", "content": "5"}, "It needs text"),
        ({"text": "5", "sources": []}, "'sources'"),
        (Reply(None), "text is NoneType"),
        (Reply("5", finish_reason="bored"), "'bored'"),
        (Reply("5", usage={"prompt_tokens": -1}), "whole numbers"),
        (Reply("5", usage=12), "whole numbers"),
    ],
)
def test_a_wrong_return_value_is_a_failure(returned, cause):
    assert cause in ask(lambda messages: returned, REQUESTS[:1])[0].error


def test_a_clients_usage_object_and_broken_text_are_stored():
    usage = SimpleNamespace(input_tokens=4, output_tokens=2)
    (reply,) = ask(lambda messages: Reply("a\ud800", usage=usage), REQUESTS[:1], model_version="1")
    assert (reply.text, reply.usage.prompt_tokens, reply.usage.completion_tokens) == ("a?", 4, 2)


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError(), TimeoutError("own")])
def test_no_exception_stops_the_other_calls(error):
    def plain(messages):
        if number_in(messages) == 0:
            raise error
        return add(messages)

    async def awaiting(messages):
        return plain(messages)

    for function in (plain, awaiting):
        first, *rest = ask(function)
        assert type(error).__name__ in first.error and str(error) in first.error
        assert texts(rest) == RIGHT[1:]


def test_a_stop_string_ends_the_text():
    request = Generate(REQUESTS[0].context, 16, ("\nQuestion",))
    (reply,) = ask(lambda messages: "5\nQuestion: 6", [request])
    assert (reply.text, reply.finish_reason) == ("5", "stop")


def test_plain_calls_run_together_up_to_the_concurrency():
    together, inside, counts = threading.Barrier(3, timeout=PATIENCE), set(), []

    def bot(messages):
        inside.add(number_in(messages))
        together.wait()
        counts.append(len(inside))
        inside.remove(number_in(messages))
        return add(messages)

    assert texts(ask(bot, concurrency=3)) == RIGHT
    assert max(counts) == 3


def test_async_calls_run_together_in_a_notebook_and_share_a_loop_between_runs():
    together = asyncio.Barrier(6)

    async def bot(messages):
        await together.wait()
        return add(messages)

    async def cell():
        return texts(ask(bot, timeout=PATIENCE))

    assert asyncio.run(cell()) == asyncio.run(cell()) == RIGHT


def test_one_call_at_a_time_stays_in_the_callers_thread():
    database = sqlite3.connect(":memory:")

    def bot(messages):
        return database.execute("SELECT ?", [add(messages)]).fetchone()[0]

    assert texts(ask(bot, concurrency=1)) == RIGHT
    database.close()


def test_a_call_that_outlasts_the_timeout_fails():
    released = threading.Event()

    async def awaiting(messages):
        await asyncio.Event().wait()

    for function in (lambda messages: released.wait(), awaiting):
        (reply,) = ask(function, REQUESTS[:1], timeout=0.01)
        assert reply.error == "TimeoutError: no reply came in 0.01 s (see --timeout)"
    released.set()


def test_max_requests_caps_the_calls():
    replies = ask(add, max_requests=4)
    assert texts(replies[:4]) == RIGHT[:4]
    assert [reply.error for reply in replies[4:]] == ["--max-requests 4 was reached"] * 2


HANGS = """
import os, signal, threading
from tests.backends.test_function import add, ask, number_in
signal.signal(signal.SIGINT, signal.default_int_handler)
def bot(messages):
    if number_in(messages) == 0:
        threading.Event().wait()
    if number_in(messages) == 4:
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait()
    return add(messages)
def again(messages):
    return "asked again"
again.__name__ = again.__qualname__ = "bot"
try:
    ask(bot, concurrency=2, model_version="1")
except KeyboardInterrupt:
    print([reply.text for reply in ask(again, model_version="1")])
"""


def test_ctrl_c_keeps_finished_replies_and_waits_for_no_call():
    root = str(Path(__file__).parents[2])
    paths = os.pathsep.join([root, os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-c", HANGS],
        env={**os.environ, "PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE,
        check=True,
    )
    assert done.stdout.strip() == str(["asked again", *RIGHT[1:4], *["asked again"] * 2])


def test_ctrl_c_cancels_async_calls(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    cancelled = threading.Event()

    async def bot(messages):
        try:
            await asyncio.sleep(0.05)
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with pytest.raises(KeyboardInterrupt):
        ask(bot, REQUESTS[:1])
    assert cancelled.wait(PATIENCE)


def test_only_a_version_is_cached():
    calls = []

    def bot(messages):
        calls.append(messages)
        return Reply(add(messages), metadata={"n": 1})

    counts = []
    for version in (None, None, "1", "1", "2"):
        calls.clear()
        assert {reply.metadata for reply in ask(bot, model_version=version)} == {'{"n":1}'}
        counts.append(len(calls))
    assert counts == [6, 6, 6, 0, 6]


def test_different_functions_of_one_version_share_no_replies():
    functions = [
        *(add, add_async, Adder(), partial(add, extra=1), partial(add, extra=3)),
        *(lambda m: "A", lambda m: "B", lambda m: add(m), lambda m: number_in(m)),
    ]
    for settings in (Settings(), Settings(model_version="1")):
        assert len({open_backend(f, settings).fingerprint for f in functions}) == len(functions)


def test_two_lambdas_are_compared():
    runs = [measurand.run(TASK, lambda m, n=n: add(m, n)) for n in (2, 3)]
    assert measurand.compare(runs).estimate("difference").value == 1


def test_repeats_call_it_again():
    calls = []

    def every_third_is_right(messages):
        calls.append(number_in(messages))
        return add(messages, 2 if calls.count(calls[-1]) == 3 else 9)

    result = measurand.run(TASK, every_third_is_right, repeats=3, concurrency=1)
    assert len(calls) == 18
    assert result.estimate("accuracy").value == pytest.approx(1 / 3)
    assert result.estimate("pass_at_k", k="3").value == 1
    with pytest.raises(UsageError, match="--repeats needs sampling"):
        measurand.run(TASK, Fair(), repeats=3)


def test_a_choice_is_read_by_its_text_alone():
    result = measurand.run(questions(count=8), lambda messages: "B")
    assert result.observations()["readout"].unique().to_list() == ["text"]
    assert result.estimate("accuracy").value == 0.25
    for readout in ("first-token", "likelihood", "constrained"):
        with pytest.raises(UsageError, match="offers no"):
            measurand.run(questions(count=8), pytest.fail, readout=readout)


@pytest.mark.parametrize(
    "given",
    [
        *({"temperature": 1}, {"max_tokens": 5}, {"prefill": "A"}, {"chat": False}),
        *({"retries": 2}, {"base_url": "http://localhost"}, {"extra_body": {"a": 1}}),
        *({"device": "cpu"}, {"dtype": "float32"}, {"window": 9}, {"engine": "plain"}),
        {"ray": "local"},
    ],
    ids=lambda given: next(iter(given)),
)
def test_a_setting_that_cannot_reach_a_function_is_refused(given):
    for model in (add, "bot:answer"):
        with pytest.raises(UsageError, match=next(iter(given)).replace("_", "-")):
            check_flags(model, Settings(**given))


@pytest.mark.parametrize("model", [5, None, {"a": 1}, ["gpt2"], b"gpt2", "", Adder, (add, add)])
def test_what_is_no_model_is_refused(model):
    with pytest.raises(UsageError, match="A model is a hub name"):
        open_backend(model, Settings())


def test_a_function_with_other_parameters_is_refused():
    with pytest.raises(UsageError, match="cannot be called with one argument"):
        open_backend(lambda question, context: "", Settings())


@pytest.mark.parametrize("name", ["chatbot_v1.main:answer", "chatbot_v1/main.py:answer"])
def test_a_name_is_imported_only_when_the_user_gave_it(name):
    Path("chatbot_v1").mkdir()
    Path("chatbot_v1/main.py").write_text(
        "open('imported', 'w').close()\ndef answer(messages):\n    return 'hello'\n"
    )
    with pytest.raises(UsageError, match=f"{name} .* never causes an import.* -m"):
        open_backend(name, Settings())
    with pytest.raises(UsageError, match="never causes an import"):
        open_helper(name, add, Settings(), Allowance())
    assert not Path("imported").exists()
    backend = open_backend(name, Settings(), may_import=True)
    assert texts(ask(backend, REQUESTS[:1])) == ["hello"]
    assert described(backend).items() >= {"name": name, "in_memory": True}.items()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.py:answer", "Cannot import absent.py"),
        ("llama3:latest", "openai:llama3:latest"),
        ("broken.py:answer", "ZeroDivisionError"),
        ("bot.py:other", "bot.py has no other"),
        ("bot.py:answer", "of type int"),
    ],
)
def test_a_name_that_gives_no_function_is_refused(name, cause):
    Path("broken.py").write_text("1 / 0")
    Path("bot.py").write_text("answer = 5")
    with pytest.raises(UsageError, match=cause):
        open_backend(name, Settings(), may_import=True)


def test_a_rerun_imports_only_a_name_that_is_given_again():
    Path("bot.py").write_text("open('imported', 'w').close()\nanswer = lambda messages: 'B'\n")
    first = measurand.run(questions(count=4), "bot.py:answer")
    Path("imported").unlink()
    with pytest.raises(UsageError, match="never causes an import"):
        measurand.rerun(first.run)
    assert not Path("imported").exists()
    assert measurand.rerun(first.run, model="bot.py:answer").estimate("flip_rate").value == 0


def test_a_helper_does_not_take_the_models_version():
    settings = Settings(model_version="1", temperature=1)
    check_flags(Fair(), settings, [add])
    assert open_helper(add, Fair(), settings, Allowance()).cacheable
    assert not open_helper(add, add_async, settings, Allowance()).cacheable


PLUGIN = """
from tests.fakes import Fair
class Mine(Fair):
    def __init__(self, model, settings):
        super().__init__()
        self.given = model, settings.concurrency
"""


def test_an_installed_back_end_is_loaded_only_for_its_prefix(tmp_path, monkeypatch):
    Path("my_backends.py").write_text(PLUGIN)
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text(
        "[measurand.backends]\nmine = my_backends:Mine\nbroken = absent:Class\nwrong = json:loads\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    settings = Settings(concurrency=3)
    check_flags("mine:big", settings)
    assert "my_backends" not in sys.modules
    assert open_backend("mine:big:v2", settings).given == ("big:v2", 3)
    with pytest.raises(UsageError, match="Cannot load broken"):
        open_backend("broken:x", settings)
    with pytest.raises(UsageError, match="must be a subclass"):
        open_backend("wrong:x", settings)
