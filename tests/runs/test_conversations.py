"""Scripted turns and tool loops, on functions as models."""

import json

import pytest

import measurand
from measurand import Item, Tool
from measurand.backends.protocol import Failure, Generated
from measurand.core.tools import ToolCall
from tests.fakes import Says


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
