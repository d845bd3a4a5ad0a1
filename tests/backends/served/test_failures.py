"""Servers that fail, runs that are killed, and limits on spending."""

import json
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from email.utils import formatdate
from itertools import count

import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand.backends.served.client import retry_after
from measurand.cli import app
from measurand.core.errors import BackendError
from tests.fakes import levels, questions, untimed
from tests.servers import FAULTS, error, flaky, is_question

pytestmark = pytest.mark.slow


def arguments(server, file, *more):
    return ["run", file, "-m", server.name, "--base-url", server.url, "--json", *more]


def invoke(server, items, *more):
    return CliRunner().invoke(app, arguments(server, questions(count=items), *more))


def launch(server, file, *more):
    command = [sys.executable, "-m", "measurand", *arguments(server, file, *more)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def after(requests, fault):
    """Every request fails, once this many questions have been let through."""
    passed = 0

    def decide(body):
        nonlocal passed
        if passed >= requests:
            return fault() if callable(fault) else fault
        passed += is_question(body)
        return None

    return decide


def accuracy(done):
    return next(e for e in json.loads(done.stdout)["estimates"] if e["name"] == "accuracy")


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_fifth_of_requests_failing_changes_nothing(kind, serve, ask):
    clean = ask(serve(kind), 200)
    result = ask(server := serve(kind, fault=flaky(0.2)), 200, timeout=2, concurrency=16)
    assert set(server.faults) == set(FAULTS)
    assert (untimed(result), result.findings) == (untimed(clean), clean.findings)
    rows = [pl.read_parquet(own.run / "observations.parquet") for own in (result, clean)]
    assert rows[0].drop("seconds").equals(rows[1].drop("seconds"))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_server_that_stays_down_scores_nothing_as_wrong_and_a_repeat_finishes(fault, serve):
    server = serve(fault=after(10, fault))
    down = invoke(server, 200, "--timeout", "2", "--retries", "2")
    assert down.exit_code == 3 and accuracy(down)["n"] == 10 and len(server.log) < 80
    rows = pl.read_parquet(f"{json.loads(down.stdout)['run']}/observations.parquet")
    assert rows.filter(status="failed")["score"].to_list() == [None] * 380
    server.fault, server.log = None, []
    done = invoke(server, 200)
    assert done.exit_code == 0 and len(server.log) == 190
    assert accuracy(done) == accuracy(invoke(serve(), 200))


def test_a_server_that_was_never_up_gives_status_3(serve):
    done = invoke(serve(fault=lambda body: "drop"), 4)
    assert done.exit_code == 3 and "does not answer" in done.stderr


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (403, 1), (500, 8)])
def test_one_prompt_that_always_fails_does_not_stop_the_rest(status, tries, serve, ask):
    server = serve(fault=lambda b: error(status, "Too long.") if "Question 0" in str(b) else None)
    result = ask(server, concurrency=1)
    assert result.details["counts"][0]["failed"] == 1 and len(server.faults) == tries
    assert "Too long" in next(f.message for f in result.findings if f.code == "incomplete")


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        (lambda: error(401, "Revoked."), 2, "refused the key"),
        (lambda: error(403, "Revoked."), 2, "denies access"),
        (lambda: error(429, "Pay up.", "insufficient_quota"), 3, "quota"),
        (lambda: error(400, "Your credit balance is too low."), 3, "quota"),
        (lambda: error(429, "Later.", **{"Retry-After": "86400"}), 3, "86,400 s"),
    ],
)
def test_what_waiting_cannot_mend_stops_the_run_at_once(fault, status, said, serve):
    done = invoke(server := serve(fault=after(5, fault)), 100, "--concurrency", "1")
    assert done.exit_code == status and said in done.output and len(server.faults) <= 2
    server.fault, server.log = None, []
    assert invoke(server, 100).exit_code == 0 and len(server.log) == 95


def test_a_bad_key_that_comes_as_400_stops_the_run(serve):
    server = serve(fault=after(5, lambda: error(400, "API key not valid.")))
    assert invoke(server, 100, "--concurrency", "1").exit_code == 2 and len(server.faults) == 11


def test_no_request_is_sent_until_retry_after_has_passed(serve, ask):
    times = []

    def limited(body):
        times.extend([time.monotonic()] * is_question(body))
        return error(429, "Wait.", **{"Retry-After": "1"}) if len(times) == 1 else None

    assert not levels(ask(serve(fault=limited, latency=0.3), concurrency=2), "incomplete")
    # The second was already on its way.
    assert min(times[2:]) - times[0] >= 1


def test_a_lasting_rate_limit_is_waited_out_with_fewer_at_a_time(serve, ask):
    server = serve(latency=0.03)
    server.fault = lambda body: "429" if server.flying >= 2 else None
    assert not levels(ask(server, 60, concurrency=32), "incomplete")
    assert len(server.faults) < 200


def test_retry_after_in_each_form():
    assert retry_after({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert retry_after({"retry-after": formatdate(time.time() + 90, usegmt=True)}) == pytest.approx(
        90, abs=5
    )
    assert retry_after({"retry-after": "soon"}) is None


def test_the_cap_counts_every_request_and_keeps_every_reply(serve):
    server = serve(fault=flaky(0.2), latency=0.01)
    done = invoke(server, 100, "--max-requests", "40", "--timeout", "2")
    assert done.exit_code == 3 and len(server.log) == 40 and "--max-requests 40" in done.stdout
    answered = accuracy(done)["n"]
    assert answered == 40 - len(server.faults) - 3
    server.fault, server.log = None, []
    assert invoke(server, 100).exit_code == 0 and len(server.log) == 100 - answered


def test_a_cap_that_the_probes_use_up_is_named(serve, ask):
    with pytest.raises(BackendError, match="--max-requests 1 was used up"):
        ask(server := serve(), max_requests=1)
    assert len(server.log) == 1


def test_requests_are_concurrent_up_to_the_limit_and_in_prefix_order(serve, ask):
    ask(server := serve(latency=0.2), 30, concurrency=6)
    assert server.most_flying == 6
    ask(server := serve(), 12, measurand.audit, factors="order", concurrency=1)
    sent = [body["messages"][0]["content"] for body in server.questions]
    assert sent == sorted(sent) and len(sent) == 48


def stored(folder):
    with suppress(sqlite3.Error), closing(sqlite3.connect(folder / "replies-v1.sqlite")) as cache:
        return cache.execute("SELECT count(*) FROM replies WHERE kind = 'Generated'").fetchone()[0]
    return 0


@pytest.mark.slow
def test_after_a_kill_no_stored_reply_is_requested_again(serve, tmp_path):
    point, asked = random.randrange(100, 200), count()
    server = serve(latency=0.05)
    process = launch(server, questions(count=300), "--concurrency", "4")
    server.fault = lambda body: process.kill() if next(asked) == point else None
    process.communicate()
    kept = stored(tmp_path / "cache")
    assert process.returncode == -9 and point / 2 < kept <= point, point
    server.fault, server.log, server.latency = None, [], 0
    done = invoke(server, 300)
    assert len(server.log) == 300 - kept, point
    assert accuracy(done) == accuracy(invoke(serve(), 300))


@pytest.mark.slow
def test_two_runs_share_one_cache(serve):
    server, file = serve(latency=0.02), questions(count=400)
    processes = [launch(server, file, "--out", out) for out in ("a", "b")]
    first, second = (json.loads(process.communicate()[0]) for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    scores = [[x for x in y["estimates"] if "latency" not in x["name"]] for y in (first, second)]
    assert scores[0] == scores[1]
    server.log = []
    assert invoke(server, 400).exit_code == 0 and not server.log
