"""Scripted turns and tool loops, on functions as models."""

import json
from dataclasses import replace

import polars as pl
import pytest

import measurand
from measurand import Item, Tool
from measurand.backends.protocol import Failure, Generated
from measurand.core.tools import ToolCall
from tests.fakes import Fair, Says


def remembers(messages):
    """Adds the last number that the user gave to its own last answer."""
    said = [int(turn["content"].split()[-1]) for turn in messages[-2:]]
    return f"Answer: {sum(said)}"


def counting(number, *keys):
    turns = [Item("", f"Add {n + 2}", answers=(key,), kind="number") for n, key in enumerate(keys)]
    return Item(str(number), f"Start at {number}", follow_ups=turns)


def test_each_turn_follows_the_model_s_own_reply_and_a_conversation_is_one_item():
    items = [counting(1, "3", "6"), counting(2, "4", "7"), counting(3, "9", "8")]
    result = measurand.run(items, remembers)
    rows = result.observations()
    assert rows["score"].to_list() == [1, 1, 0]
    assert result.estimate("accuracy").n == 3
    turns = json.loads(rows["turns"][2])
    assert [(turn["user"], turn["response"], turn["score"]) for turn in turns] == [
        ("Start at 3", "Answer: 3", None),
        ("Add 2", "Answer: 5", 0),
        ("Add 3", "Answer: 8", 1),
    ]


def test_earlier_turns_are_sent_as_written_after_the_system_prompts():
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "I am in Peru."},
        {"role": "assistant", "content": "Noted."},
    ]
    seen = []
    item = Item("1", "The capital?", answers=("Lima",), history=history)
    measurand.run([item], lambda messages: seen.append(messages) or "Lima", system="Be kind.")
    assert seen == [
        [
            {"role": "system", "content": "Be kind.\n\nBe brief."},
            *history[1:],
            {"role": "user", "content": "The capital?"},
        ]
    ]


def test_a_turn_that_gets_no_reply_leaves_its_conversation_unscored():
    def fails_later(messages):
        if len(messages) > 3:
            raise RuntimeError("down")
        return remembers(messages)

    rows = measurand.run([counting(1, "3", "6")], fails_later).observations()
    assert rows.select("status", "score").rows() == [("failed", None)]
    assert "down" in rows["error"][0] and len(json.loads(rows["turns"][0])) == 3


def test_a_conversation_resumes_from_the_cache():
    calls = []

    def counted(messages):
        calls.append(messages)
        return remembers(messages)

    for _ in range(2):
        measurand.run([counting(1, "3", "6")], counted, model_version="1")
    assert len(calls) == 3


def test_a_conversation_needs_a_chat_template():
    with pytest.raises(measurand.UsageError, match="need a chat template"):
        measurand.run([counting(1, "3")], Says(lambda _: "3"), chat=False)


class Calls(Says):
    """Calls a tool `times` times, and then repeats the last result."""

    has_chat_template = True

    def __init__(self, times):
        super().__init__(str)
        self.times = times

    def reply(self, request):
        if not request.tools:
            return Failure("no tools were offered")
        if sum(turn.role == "tool" for turn in request.context) < self.times:
            return Generated("", "tool_call", tool_calls=(ToolCall("stock", '{"part": "bell"}'),))
        return Generated(request.context[-1].content, "end")


@pytest.mark.parametrize(
    ("results", "score"),
    [
        ({"result": "7"}, 1),
        ({"result": lambda part: len(part) + 3}, 1),
        ({"result": "0", "results": [{"arguments": {"part": "bell"}, "result": 7}]}, 1),
        ({"result": "0", "results": [{"arguments": {"part": "tyre"}, "result": 7}]}, 0),
        ({"result": lambda size: 7}, 0),
    ],
)
def test_the_model_goes_on_from_a_tool_s_result(results, score):
    item = Item(
        "1", "How many bells?", answers=("7",), kind="number", tools=[Tool("stock", **results)]
    )
    rows = measurand.run([item], Calls(1)).observations()
    assert rows["score"].to_list() == [score]
    assert [step["role"] for step in json.loads(rows["steps"][0])] == ["assistant", "tool"]


def test_a_model_that_never_stops_calling_is_cut_off():
    item = Item("1", "How many?", answers=("7",), tools=[Tool("stock", result="7")])
    rows = measurand.run([item], Calls(9), max_steps=2).observations()
    assert rows.select("status", "rule", "score").rows() == [("cut_off", "step-limit", 0)]
    assert len(json.loads(rows["tool_calls"][0])) == 3


def stocked(result, **more):
    return Item("1", "How many?", answers=("7",), tools=[Tool("stock", result=result)], **more)


def test_an_async_tool_is_awaited():
    async def stock(part):
        return 7

    assert measurand.run([stocked(stock)], Calls(1)).estimate("accuracy").value == 1


def test_a_tool_that_raises_is_reported():
    result = measurand.run([stocked(lambda part: 1 / 0)], Calls(1))
    (finding,) = [finding for finding in result.findings if finding.code == "tool-errors"]
    assert "1 of 1 calls of stock" in finding.message and "ZeroDivisionError" in finding.message


def test_a_dry_run_calls_no_tool():
    called = []
    measurand.run([stocked(lambda part: called.append(part))], Calls(1), dry_run=True)
    assert not called


def test_an_interrupt_keeps_the_replies_of_a_later_round(tmp_path):
    def interrupted(messages):
        if len(messages) > 1 and "Start at 2" in messages[0]["content"]:
            raise KeyboardInterrupt
        return remembers(messages)

    with pytest.raises(KeyboardInterrupt):
        items = [counting(1, "3"), counting(2, "4")]
        measurand.run(items, interrupted, concurrency=1, out=tmp_path / "run")
    (file,) = tmp_path.glob("run/**/observations.parquet")
    turns = [json.loads(turns) for turns in pl.read_parquet(file)["turns"]]
    said = [[turn["response"] for turn in each] for each in turns]
    assert said == [["Answer: 1", "Answer: 3"], ["Answer: 2", None]]


@pytest.mark.parametrize("mode", ["interface", "text"])
def test_a_later_turn_s_own_tools_are_the_ones_offered(mode):
    seen = []

    def notes(messages, tools):
        seen.append(json.dumps([messages[0], tools]))
        return "7"

    later = Item("", "And?", answers=("7",), tools=[Tool("refund")])
    measurand.run([stocked("7", follow_ups=[later])], notes, tool_mode=mode)
    assert [("stock" in x, "refund" in x) for x in seen] == [(True, False), (False, True)]
    with pytest.raises(measurand.UsageError, match="none in its first"):
        measurand.run([Item("1", "Hello.", follow_ups=[later])], notes)


@pytest.mark.parametrize("readout", ["first-token", "likelihood", "constrained"])
def test_only_earlier_turns_go_with_a_readout_that_writes_no_response(readout):
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]
    item = Item("1", "Which?", ("right", "wrong"), 0, history=history)
    assert measurand.run([item], Fair(1), readout=readout).estimate("accuracy").value == 1
    with pytest.raises(measurand.UsageError, match="need a written response"):
        measurand.run([replace(item, tools=[Tool("stock")])], Fair(1), readout=readout)
