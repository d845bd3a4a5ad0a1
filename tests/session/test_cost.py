"""Prices, the cost before and after, the cap and latency, on functions as models."""

import itertools
import json
from dataclasses import replace

import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import Check, Item, Tool
from measurand.analysis.latency import latencies
from measurand.cli import app
from measurand.core.errors import UsageError
from measurand.core.prices import Price, money
from measurand.core.records import Usage
from measurand.core.settings import Settings, checked
from measurand.report.usage import cost_text, usage_lines
from measurand.tasks.task import Judge
from tests.fakes import Fair, questions

SUMS = [Item(str(n), f"What is {n} + 0?", answers=(str(n),)) for n in range(20)]
TALKS = [replace(item, follow_ups=("Again?", "Sure?")) for item in SUMS[:4]]
RUBRICS = [replace(item, checks=(Check("rubric", "Is it kind?"),)) for item in SUMS]
# With the usage below, each request costs 1000 * 10 / 1e6 + 500 * 20 / 1e6 = 0.02.
PRICE = "10/20"


def task(items):
    return measurand.Task("sums", [measurand.Subtask(items)])


class Model:
    def __init__(self, text="7", usage=(1000, 500)):
        self.text, self.calls = text, []
        self.usage = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}

    def __call__(self, messages):
        self.calls.append(messages)
        return measurand.Reply(self.text, usage=self.usage)


def status(result):
    return result.study.shown(result).status


def said(result):
    return " ".join(usage_lines(result))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("2.5/10", {"model": Price(input=2.5, output=10)}),
        (" $2.50 / $10 / .25", {"model": Price(input=2.5, output=10, cached=0.25)}),
        ("1/2 + 2e-3/Request", {"model": Price(input=1, output=2, request=0.002)}),
        (["0/0", "a:b=1/request"], {"model": Price(input=0, output=0), "a:b": Price(request=1)}),
        ({"judge": "1/2"}, {"judge": Price(input=1, output=2)}),
        ({"input": 1, "output": 2}, {"model": Price(input=1, output=2)}),
    ],
)
def test_prices_are_read_and_stored(given, expected):
    settings = checked(Settings, {"price": given})
    assert settings.price == expected
    assert checked(Settings, json.loads(settings.model_dump_json())).price == expected


@pytest.mark.parametrize(
    "given", ["2.5", 2.5, "2,5/10", "-1/2", "nan/1", "1e999/1", "a=", ["1/2", "3/4"], {"input": 1}]
)
def test_a_price_that_could_be_misread_is_refused(given):
    with pytest.raises(UsageError, match=r"^--price"):
        checked(Settings, {"price": given})


def test_cached_and_reasoning_tokens_are_paid_for_once():
    usage = Usage(1_000_000, 400_000, 200_000, 150_000)
    assert Price(input=2, output=10).of(usage) == 2 + 2
    assert Price(input=2, output=10, cached=0.5, request=1).of(usage) == pytest.approx(4.4)


def test_a_small_amount_is_never_shown_as_zero():
    assert list(map(money, (0, 0.00001234, 0.5, 1234.5))) == [
        "0.00",
        "0.0000123",
        "0.500",
        "1,234.50",
    ]


def test_the_cap_keeps_what_was_answered_and_a_repeat_goes_on():
    model, options = Model(), {"price": PRICE, "model_version": "1"}
    capped = measurand.run(task(SUMS), model, max_cost=0.25, **options)
    paid = len(model.calls)
    assert 10 <= paid <= 12 and capped.details["spending"]["cost"] == pytest.approx(paid * 0.02)
    failed = capped.record.observations.filter(status="failed")
    assert status(capped) == 3 and failed.height == 20 - paid
    assert failed["error"].str.starts_with("--max-cost 0.25 was reached").all()

    rest = measurand.run(task(SUMS), model, max_cost=0.25, **options)
    (account,) = rest.details["spending"]["by_model"]
    assert status(rest) == 0 and len(model.calls) == 20
    assert account["from_cache"]["cost"] == pytest.approx(paid * 0.02)
    assert rest.estimate("latency_median").n == 20 - paid

    cached = measurand.run(task(SUMS), model, **options)
    assert "The cache saved 0.400." in said(cached) and "every reply came from" in said(cached)
    assert not [x for x in cached.estimates if x.name.startswith("latency")]


def test_a_price_by_the_request_is_exact():
    model = Model(usage=None)
    options = {"price": "0.1/request", "max_cost": 0.7}
    plan = measurand.run(task(SUMS), model, dry_run=True, **options).details["cost"]
    assert plan["least_cost"] == plan["most_cost"] == pytest.approx(2)
    assert "--max-cost 0.7 will stop" in cost_text(plan)
    result = measurand.run(task(SUMS), model, **options)
    assert len(model.calls) == 7 and "Spent 0.700 in all, of --max-cost 0.7." in said(result)


def test_no_token_counts_is_no_cost_of_zero():
    result = measurand.run(task(SUMS), Model(usage=None), price=PRICE)
    assert result.details["spending"]["cost"] is None and "cost is unknown" in said(result)
    capped = measurand.run(task(SUMS), model := Model(usage=None), price=PRICE, max_cost=5)
    assert len(model.calls) == 1 and status(capped) == 3
    assert any("reports no token counts" in finding.message for finding in capped.findings)


def test_a_request_that_could_not_be_foreseen_is_owned_up_to():
    sizes = itertools.chain([10], itertools.repeat(100_000))

    def growing(messages):
        return measurand.Reply("7", usage={"prompt_tokens": 10, "completion_tokens": next(sizes)})

    result = measurand.run(task(SUMS), growing, price=PRICE, max_cost=1)
    assert result.details["spending"]["by_model"][0]["requests_sent"] == 2
    assert "which passes --max-cost 1" in said(result)


def judge(messages):
    return measurand.Reply("Verdict: A", usage={"prompt_tokens": 100, "completion_tokens": 10})


def test_a_judge_needs_its_own_price_and_shares_the_cap():
    model, rubrics = Model(), task(RUBRICS)
    for dry_run in (True, False):
        with pytest.raises(UsageError, match="needs a price for the judge"):
            measurand.run(rubrics, model, judge=judge, price=PRICE, max_cost=1, dry_run=dry_run)
    assert not model.calls

    unpriced = measurand.run(rubrics, model, judge=judge, price=PRICE)
    spending = unpriced.details["spending"]
    assert spending["cost"] is None and spending["known_cost"] == pytest.approx(0.4)
    assert "no price" in said(unpriced) and "Spent at least 0.400" in said(unpriced)

    prices = ["0.02/request", "judge=0.1/request"]
    capped = measurand.run(rubrics, model, judge=judge, price=prices, max_cost=1)
    assert capped.details["cost"]["most_cost"] == pytest.approx(20 * 0.12)
    sent = {x["role"]: x["requests_sent"] for x in capped.details["spending"]["by_model"]}
    assert sent == {"model": 20, "judge": 6} and status(capped) == 3


def test_a_tasks_judge_is_foreseen_and_counted():
    judged = replace(task(SUMS), judge=Judge(judge, "reference"))
    plan = measurand.run(judged, Fair(), price="judge=1/request", dry_run=True)
    assert plan.details["cost"]["most_cost"] == 20
    result = measurand.run(judged, Model(), price=["0/0", "judge=1/request"])
    assert result.details["spending"]["cost"] == 20 and "20 requests to the judge" in said(result)


def test_a_price_that_applies_to_nothing_is_pointed_out(caplog):
    measurand.run(task(SUMS), Model(), price="gpt=1/2", dry_run=True)
    assert "The price for 'gpt' applies to nothing" in caplog.text


def test_later_turns_are_counted_before_and_found_in_the_cache_after():
    model, options = Model(), {"price": "1/request", "model_version": "1"}

    def counts():
        cost = measurand.run(task(TALKS), model, dry_run=True, **options).details["cost"]
        return [cost[name] for name in ("requests", "later_turns", "cached", "most_cost")]

    assert counts() == [12, 8, 0, 12]
    measurand.run(task(TALKS), model, max_cost=6, **options)
    assert counts() == [12, 8, 6, 6]
    assert measurand.run(task(TALKS), model, **options).estimate("latency_p95").n == 6
    assert counts() == [12, 8, 12, 0] and len(model.calls) == 12


def test_the_bound_on_tool_steps_is_met_by_a_model_that_never_stops():
    ran = []
    tool = Tool("look", "Look it up.", result=lambda: ran.append(1))
    items = task([replace(item, tools=(tool,)) for item in TALKS])

    def restless(messages, tools):
        return measurand.Reply("", tool_calls=[{"name": "look", "arguments": {}}])

    options = {"price": "1/request", "max_steps": 2, "model_version": "1"}
    result = measurand.run(items, restless, **options)
    cost = result.details["cost"]
    assert (cost["least_cost"], cost["most_cost"], result.details["spending"]["cost"]) == (
        12,
        36,
        36,
    )
    ran.clear()
    measurand.run(items, restless, dry_run=True, **options)
    assert not ran


def test_a_dry_run_shows_tools_checks_and_later_turns():
    later = Item("", "And then?", checks=(Check("max-words", 5, name="brief"),))
    item = Item("a", "Hi", tools=(Tool("look", "Look it up."),), follow_ups=(later,))
    plan = measurand.run(task([item]), lambda messages, tools: "", dry_run=True)
    offer, *rest = plan.details["prompts"][0]["script"]
    assert offer[1].startswith("look {")
    assert rest == [["turn 2", "And then?"], ["checks", "brief: max-words: 5"]]


def test_a_request_that_rows_share_has_one_latency():
    rows = [("a", [1.0, 2.0]), ("a", [1.0, 3.0]), ("b", [1.0]), ("c", None)]
    table = pl.DataFrame(rows, ["messages", "seconds"], orient="row")
    median, high = latencies(table.with_columns(model=pl.lit("m"), prompt=None))
    assert (median.value, median.n, median.low, high.value) == (1.5, 4, None, pytest.approx(2.85))


def test_a_rerun_is_not_judged_by_its_latencies():
    first = measurand.run(file := questions(count=8), model := Model("A"), price=PRICE)
    again = measurand.rerun(first, model=model, tasks=file)
    assert {x.level for x in again.findings if x.code == "not-reproduced"} == {"pass"}
    assert again.details["spending"]["cost"] == pytest.approx(0.16)
    assert "Latency, over 8 requests" in (again.run / "report.html").read_text()
    assert "Latency" not in said(measurand.compare([first, again]))


@pytest.mark.parametrize(
    ("flags", "is_refused"),
    [
        ("--system a --system b", True),
        ("--seed 1 --seed=2", True),
        ("--chat --no-chat", True),
        ("--no-cache --no-cache --readout text --readout first-token --system --system", False),
    ],
)
def test_a_flag_given_twice_is_refused_where_one_would_be_lost(flags, is_refused):
    done = CliRunner().invoke(app, ["run", questions(count=2), "--dry-run", *flags.split()])
    assert (done.exit_code, "given 2 times" in done.stderr) == (2 * is_refused, is_refused)
