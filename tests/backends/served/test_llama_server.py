"""A real llama-server that serves SmolLM2-135M-Instruct, at LLAMA_SERVER_URL. See .ci/run."""

import json
import os
from dataclasses import replace

import polars as pl
import pytest

import measurand
from measurand import Item, Tool
from measurand.studies.audit.command import DEMO_MODEL
from tests.fakes import levels

pytestmark = pytest.mark.slow

# llama.cpp keeps its keys and values in half precision.
GAP = 0.05
APIS = ("openai", "openai-responses", "anthropic")
PART = {"type": "object", "properties": {"part": {"enum": ["bell"]}}, "required": ["part"]}
STOCK = Tool("shop.stock", "Counts a part.", PART, result="17")
CALL = {"name": STOCK.name, "arguments": {"part": "bell"}}
BELLS = Item("1", "How many bells are left?", answers=("17",), kind="number", tools=[STOCK])


def server_at(variable):
    if not (url := os.environ.get(variable)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{variable} is not set")
    return url


@pytest.fixture
def url():
    return server_at("LLAMA_SERVER_URL")


def rows(result, readout):
    table = pl.read_parquet(result.run / "observations.parquet")
    return table.filter(pl.col("factor") != "content-free", readout=readout)


@pytest.mark.parametrize("options", [{}, {"chat": False}, {"prefill": "The answer is"}])
def test_first_tokens_are_the_local_back_ends(options, url, mirror):
    options = {"readout": "first-token", "limit": 8, **options}
    served = measurand.run("arc-challenge", "openai:smol", base_url=url, **options)
    local = measurand.run("arc-challenge", DEMO_MODEL, device="cpu", **options)
    pairs = zip(*(rows(r, "first-token").to_dicts() for r in (served, local)), strict=True)
    for ours, theirs in pairs:
        second, first = sorted(theirs["logprobs"])[-2:]
        assert ours["answer"] == theirs["answer"] or first - second < GAP
        for n, (found, true) in enumerate(zip(ours["logprobs"], theirs["logprobs"], strict=True)):
            bound = ours["censored"] and ours["censored"][n]
            assert found > true - GAP if bound else found == pytest.approx(true, abs=GAP)


def test_an_audit_runs_and_drops_the_readout_that_the_server_only_pretends_to_have(url, mirror):
    options = {"base_url": url, "limit": 3, "max_tokens": 4}
    result = measurand.audit("arc-challenge", "openai:smol", factors="readout,order", **options)
    assert levels(result, "readout-dropped") and not levels(result, "incomplete")
    assert not levels(result, "not-greedy")
    first = rows(result, "first-token")["label"].to_list()
    assert len(first) == 12 and rows(result, "constrained")["label"].to_list() == first
    with pytest.raises(measurand.UsageError, match="no log probabilities of a prompt"):
        measurand.run("arc-challenge", "openai:smol", readout="likelihood", chat=False, **options)


def test_the_anthropic_interface_gives_the_same_text(url, mirror):
    options = {"base_url": url, "limit": 3, "max_tokens": 3, "readout": "text", "prefill": "It is"}
    one, other = (
        rows(measurand.run("arc-challenge", f"{api}:smol", **options), "text")["response"]
        for api in ("openai", "anthropic")
    )
    assert one.equals(other) and not one.str.contains("It is").any()


def test_the_responses_route_gives_the_same_text_and_the_same_ends(url, mirror):
    options = {"base_url": url, "limit": 3, "max_tokens": 16, "readout": "text", "shots": 1}
    one, other = (
        rows(measurand.run("gsm8k", f"{api}:smol", **options), "text")["response", "finish_reason"]
        for api in ("openai", "openai-responses")
    )
    assert one.equals(other) and "length" in one["finish_reason"]


@pytest.mark.parametrize("api", APIS)
def test_tools_that_the_server_leaves_out_of_the_prompt_go_as_text(api, url):
    result = measurand.run([BELLS], f"{api}:smol", base_url=url, max_tokens=16, max_steps=1)
    assert levels(result, "tools-as-text") and not levels(result, "incomplete")


@pytest.mark.parametrize("api", APIS)
def test_tools_and_earlier_calls_reach_a_template_that_has_a_place_for_them(api):
    history = [
        {"role": "user", "content": "Count the bells."},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "ding " * 50},
    ]
    items = [BELLS, replace(BELLS, id="2", history=history)]
    options = {"base_url": server_at("LLAMA_TOOLS_URL"), "max_tokens": 16, "tool_mode": "interface"}
    items = [replace(item, tools=[replace(STOCK, result=None)]) for item in items]
    result = measurand.run(items, f"{api}:smol", **options)
    alone, after_call = result.observations()["prompt_tokens"]
    assert alone > 100 and after_call > alone + 50 and not levels(result, "tools-unconfirmed")


def test_a_call_comes_back_under_its_own_name():
    # So small a model calls a tool only when it has an example to copy.
    example = [
        {"role": "user", "content": BELLS.question},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "17"},
    ]
    item = replace(BELLS, history=example * 3, tools=[replace(STOCK, result=None)])
    result = measurand.run(
        [item], "openai:smol", base_url=server_at("LLAMA_TOOLS_URL"), max_tokens=48
    )
    (row,) = result.observations().to_dicts()
    assert row["finish_reason"] == "tool_call", row["response"]
    assert json.loads(row["tool_calls"])[0]["function"]["name"] == STOCK.name
