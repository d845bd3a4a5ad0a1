"""A server that batches is kept full, without the user's tuning."""

import pytest

import measurand
from measurand.backends.served.address import find_address
from measurand.backends.served.line import Line
from measurand.backends.spending import Allowance
from tests.servers import Server


def most_at_once(kind, items=160, **flags):
    rows = [{"question": f"Question {n}?", "answer": "four"} for n in range(items)]
    with Server(kind) as server:
        server.fault = lambda body: setattr(server, "latency", 0.5 * bool(server.questions))
        measurand.run(rows, server.name, base_url=server.url, readout="text", **flags)
    return server.most_flying


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_a_server_that_batches_gets_many_requests_at_once(kind):
    assert 64 < most_at_once(kind) <= 128


def test_other_servers_and_a_given_concurrency_keep_theirs():
    assert most_at_once("llama", items=16) == 8
    assert most_at_once("vllm", items=16, concurrency=8) == 8


def test_the_timeout_has_room_for_a_long_thought_and_its_wait_in_the_queue():
    address = find_address("openai:mock", "http://127.0.0.1:1/v1", None, ())

    def seconds(concurrency, timeout=None):
        return Line(address, {}, concurrency, 0, timeout, Allowance(None)).time_for(32_000)

    assert (seconds(8), seconds(128), seconds(128, timeout=5)) == (3320, 13_280, 5)
