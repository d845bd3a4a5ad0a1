"""Tools, calls and latency through functions as models."""

import functools
import json

import pytest
from anthropic.types import Message as AnthropicMessage
from openai.types.chat import ChatCompletion, ChatCompletionMessage

import measurand
from measurand import Item, Reply, Tool
from measurand.analysis.setups import facts_of
from measurand.backends.function.reply import as_generated
from measurand.core.tools import ToolCall

SCHEMA = {"type": "object", "properties": {"part": {"type": "string"}}}
ITEM = Item(
    "1", "How many?", answers=("7",), tools=[Tool("shop.stock", "Counts.", SCHEMA, result="7")]
)
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"x":1}'}}
MESSAGE = {"role": "assistant", "content": "Wait.", "tool_calls": [CALL]}
CHOICE = {"index": 0, "finish_reason": "tool_calls", "message": MESSAGE}
BLOCKS = [
    {"type": "text", "text": "Wait."},
    {"type": "tool_use", "id": "a", "name": "f", "input": {"x": 1}},
]


def bot(messages, tools):
    if messages[-1]["role"] == "tool":
        return messages[-1]["content"]
    (tool,) = tools
    assert tool == {
        "type": "function",
        "function": {"name": "shop.stock", "description": "Counts.", "parameters": SCHEMA},
    }
    return Reply(tool_calls=[{"name": "shop.stock", "arguments": {"part": "bell"}}])


@functools.wraps(bot)
def decorated(*args, **kwargs):
    return bot(*args, **kwargs)


async def later(messages, *, tools=None):
    return bot(messages, tools)


@pytest.mark.parametrize("function", [bot, decorated, later])
def test_a_function_with_a_tools_parameter_is_offered_them(function):
    result = measurand.run([ITEM], function)
    rows = result.observations()
    assert rows["score"].to_list() == [1] and len(rows["seconds"][0]) == 2
    assert json.loads(rows["tool_calls"][0])[0]["function"]["name"] == "shop.stock"
    assert facts_of(result.record)["tool_mode"] == "interface"


def test_any_other_function_is_told_of_them_in_text_with_a_finding():
    seen = []

    def plain(messages, **ignored):
        seen.append(messages)
        return "7"

    result = measurand.run([ITEM], plain)
    assert "shop.stock" in seen[0][0]["content"]
    assert "tools-as-text" in [finding.code for finding in result.findings]
    assert facts_of(result.record)["tool_mode"] == "text"
    with pytest.raises(measurand.UsageError, match="no parameter called tools"):
        measurand.run([ITEM], plain, tool_mode="interface")


def test_with_no_tools_the_parameter_is_empty_or_keeps_its_default():
    item = Item("1", "How many?", answers=("7",))
    for function in (lambda _, tools: str(len(tools) + 7), lambda _, tools="7": tools):
        assert measurand.run([item], function).estimate("accuracy").value == 1


@pytest.mark.parametrize(
    "returned",
    [
        MESSAGE,
        ChatCompletionMessage(**MESSAGE),
        ChatCompletion(id="1", created=1, model="m", object="chat.completion", choices=[CHOICE]),
        AnthropicMessage(
            id="1",
            type="message",
            model="m",
            role="assistant",
            content=BLOCKS,
            stop_reason="tool_use",
            usage={"input_tokens": 1, "output_tokens": 2},
        ),
        {"content": "Wait.", "tool_calls": [{"id": "a", "name": "f", "args": {"x": 1}}]},
        Reply("Wait.", tool_calls=[CALL], finish_reason="tool_calls"),
    ],
)
def test_the_calls_of_a_message_await_their_results(returned):
    reply = as_generated(returned)
    assert (reply.text, reply.finish_reason) == ("Wait.", "tool_call")
    assert reply.tool_calls == (ToolCall("f", '{"x":1}', "a"),)


def test_calls_beside_a_final_answer_have_been_run():
    reply = as_generated({"text": "Done.", "tool_calls": [CALL], "retrieved": ["A passage."]})
    assert (reply.finish_reason, reply.retrieved) == ("end", ("A passage.",))


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (Reply(tool_calls=CALL), "not a list"),
        (Reply(tool_calls=[{"arguments": {}}]), "needs a name"),
        (Reply("a", retrieved=[1]), "list of texts"),
    ],
)
def test_calls_or_passages_of_another_shape_are_refused(returned, cause):
    with pytest.raises(ValueError, match=cause):
        as_generated(returned)
