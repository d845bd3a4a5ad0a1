"""Cost on mock servers, held to the bill that the server itself keeps."""

import pytest

import measurand
from measurand.core.errors import BackendError
from tests.fakes import questions
from tests.servers import error, is_question

PRICE = "1000/4000"


def billed(serve, kind="openai", hidden=0, **options):
    """A server that adds `hidden` tokens to each prompt, and its bill at PRICE."""
    bill = []

    def edit(body, reply):
        usage = reply["usage"]
        read, written = list(usage)[:2]
        usage[read] += hidden
        bill.append(usage[read] / 1000 + usage[written] * 4 / 1000)

    return serve(kind, edit=edit, **options), bill


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_the_cost_is_the_servers_bill_and_was_foreseen(kind, serve, ask):
    server, bill = billed(serve, kind)
    result = ask(server, 20, price=PRICE)
    (account,), before = result.details["spending"]["by_model"], result.details["cost"]
    assert account["cost"] == pytest.approx(sum(bill))
    assert account["probes"]["requests_sent"] == len(server.log) - 20
    questions_cost = account["cost"] - account["probes"]["cost"]
    assert questions_cost < before["most_cost"] and result.estimate("latency_median").n == 20
    # The first token rides with the text, and is saved once.
    (again,) = ask(server, 20, price=PRICE).details["spending"]["by_model"]
    assert again["cost"] == 0 and again["from_cache"]["cost"] == pytest.approx(questions_cost)


@pytest.mark.parametrize("hidden", [0, 800])
def test_many_requests_in_flight_do_not_pass_the_cap(hidden, serve, ask):
    server, bill = billed(serve, hidden=hidden, latency=0.02)
    cap = 20 if hidden else 3
    result = ask(server, 100, price=PRICE, max_cost=cap, max_tokens=8, concurrency=32)
    assert 0.85 * cap < sum(bill) <= cap and server.most_flying > 2
    assert result.study.shown(result).status == 3
    ask(server, 100, max_tokens=8)
    assert len(server.questions) == 100


def test_a_dropped_request_counts_against_the_cap_and_a_refused_one_does_not(serve, ask):
    faults = iter(["drop", error(500, "No."), "drop"])
    server = serve(fault=lambda body: next(faults, None) if is_question(body) else None)
    result = ask(server, 20, readout="text", price="1/request", max_cost=15)
    (account,) = result.details["spending"]["by_model"]
    assert (account["replies"], account["lost"], account["retries"]) == (13, 2, 3)


def test_a_cap_that_the_probes_use_up_is_named(serve, ask):
    with pytest.raises(BackendError, match=r"--max-cost 1 was reached.*probe"):
        ask(server := serve(), price="1/request", max_cost=1)
    assert not server.questions


@pytest.mark.slow
def test_an_audit_keeps_the_cap_and_counts_its_challenges(serve):
    server, bill = billed(serve)
    options = {"base_url": server.url, "price": PRICE, "factors": "order,challenge"}
    capped = measurand.audit(questions(count=8), server.name, max_cost=2, max_tokens=8, **options)
    assert sum(bill) <= 2 and capped.study.shown(capped).status == 3
    server.log.clear()
    cost = measurand.audit(questions(count=8), server.name, max_tokens=8, **options).details["cost"]
    assert cost["later_turns"] and len(server.log) == cost["requests"] - cost["cached"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "end"), [("chat-only", "least_requests"), ("vllm", "requests")])
def test_a_dry_run_gives_the_range_for_a_server_that_it_has_not_probed(kind, end, serve, ask):
    server, options = serve(kind), {"study": measurand.audit, "factors": "order"}
    cost = ask(server, 2, dry_run=True, **options).details["cost"]
    assert not server.log and cost["least_requests"] < cost["requests"]
    (account,) = ask(server, 2, **options).details["spending"]["by_model"]
    assert account["requests_sent"] - account["probes"]["requests_sent"] == cost[end]
