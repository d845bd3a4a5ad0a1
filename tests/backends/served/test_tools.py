"""Tools through each vendor's interface, on a mock that holds requests to the clients' types."""

import json
import re
from contextlib import ExitStack
from dataclasses import dataclass, replace

import pytest
from aiohttp import web
from anthropic import types as anthropic
from openai.types import chat, responses
from openai.types.responses.response_input_param import FunctionCallOutput
from pydantic import TypeAdapter

import measurand
from measurand import Item, Tool, UsageError
from measurand.backends.served.tool_names import WireNames
from measurand.backends.tool_turns import well_formed
from measurand.core.records import Message
from measurand.core.tools import ToolCall
from tests.fakes import levels
from tests.servers import Server, error

APIS = ("openai", "openai-responses", "anthropic")
SCHEMA = {"type": "object", "properties": {"part": {"type": "string"}}}
CANNED = [{"arguments": {"part": part}, "result": n} for part, n in [("bell", 3), ("tyre", 4)]]
STOCK = Tool("shop.stock", "Counts a part.", SCHEMA, results=CANNED)
ITEM = Item("1", "Question: how many parts?", answers=("7",), kind="number", tools=[STOCK])
THOUGHT = {"type": "thinking", "thinking": "Count both.", "signature": "sealed"}
SIGNATURE = {"google": {"thought_signature": "sealed"}}
ARGUMENTS = ('{"part": "bell"}', '{"part": "tyre"}')
TEMPLATE_TOKENS = 12


def fit(kind, values):
    """Validation drops unknown keys, and passes over lazy lists, so parts are checked apart."""
    for value in values:
        assert TypeAdapter(kind).validate_python(value).keys() == value.keys()


@dataclass
class Caller(Server):
    """Calls its first tool with each of `arguments`, and then adds up the results."""

    habit: str = "passes"
    arguments: tuple = ARGUMENTS

    async def respond(self, path, body):
        if "tools" in body and self.habit == "refuses":
            return error(400, "This model does not support tools.")
        if self.habit == "drops":
            body = {name: value for name, value in body.items() if name != "tools"}
        read, write = {
            "chat/completions": (read_chat, write_chat),
            "responses": (read_responses, write_responses),
            "messages": (read_messages, write_messages),
        }[path]
        names, calls, results = read(body)
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
        assert calls == list(results)
        shown = json.dumps([body.get(x) for x in ("tools", "messages", "input")])
        count = 5 if self.habit == "fixed count" else TEMPLATE_TOKENS + len(shown) // 4
        if results:
            total = sum(int(x) for x in results.values() if x.isdigit())
            return web.json_response(write(f"Answer: {total}", [], count))
        # As a weak model would, it makes no call on the probe.
        wanted = self.arguments if names and "Question" in shown else ()
        made = [(f"id.{n}", names[0], text) for n, text in enumerate(wanted)]
        return web.json_response(write("" if made else "Answer: 0", made, count))


def read_chat(body):
    tools, turns = body.get("tools", ()), body["messages"]
    calls = [call for turn in turns for call in turn.get("tool_calls", ())]
    results = [turn for turn in turns if turn["role"] == "tool"]
    fit(chat.ChatCompletionFunctionToolParam, tools)
    fit(chat.ChatCompletionToolMessageParam, results)
    for call in calls:
        own = {name: value for name, value in call.items() if name != "extra_content"}
        fit(chat.ChatCompletionMessageFunctionToolCallParam, [own])
        assert isinstance(json.loads(call["function"]["arguments"]), dict)
    names = [each["function"]["name"] for each in [*tools, *calls]]
    return names, [x["id"] for x in calls], {x["tool_call_id"]: x["content"] for x in results}


def write_chat(text, made, count):
    calls = [
        {
            "id": id_,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
            "extra_content": SIGNATURE,
        }
        for id_, name, arguments in made
    ]
    message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
    reply = chat.ChatCompletion(
        id="1",
        created=0,
        model="mock",
        object="chat.completion",
        # Several servers give this reason for a call too.
        choices=[{"index": 0, "finish_reason": "stop", "message": message}],
        usage={"prompt_tokens": count, "completion_tokens": 3, "total_tokens": count + 3},
    )
    return reply.model_dump()


def read_responses(body):
    tools = body.get("tools", ())
    calls = [item for item in body["input"] if item["type"] == "function_call"]
    results = [item for item in body["input"] if item["type"] == "function_call_output"]
    fit(responses.FunctionToolParam, tools)
    fit(responses.ResponseFunctionToolCallParam, calls)
    fit(FunctionCallOutput, results)
    assert all(tool["strict"] is False for tool in tools)
    names = [each["name"] for each in [*tools, *calls]]
    return names, [x["call_id"] for x in calls], {x["call_id"]: x["output"] for x in results}


def write_responses(text, made, count):
    output = [
        responses.ResponseFunctionToolCall(
            type="function_call", call_id=id_, name=name, arguments=arguments
        ).model_dump()
        for id_, name, arguments in made
    ] or [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
    usage = {"input_tokens": count, "output_tokens": 3}
    return {"status": "completed", "output": output, "usage": usage}


def read_messages(body):
    tools, turns = body.get("tools", ()), body["messages"]
    assert all(turn["content"] and turn["role"] in ("user", "assistant") for turn in turns)
    blocks = [x for turn in turns if isinstance(turn["content"], list) for x in turn["content"]]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    results = [block for block in blocks if block["type"] == "tool_result"]
    fit(anthropic.ToolParam, tools)
    fit(anthropic.ToolUseBlockParam, calls)
    fit(anthropic.ToolResultBlockParam, results)
    assert all(re.fullmatch(r"[\w-]+", call["id"]) for call in calls)
    names = [each["name"] for each in [*tools, *calls]]
    return names, [x["id"] for x in calls], {x["tool_use_id"]: x["content"] for x in results}


def write_messages(text, made, count):
    uses = [
        {"type": "tool_use", "id": id_, "name": name, "input": json.loads(arguments)}
        for id_, name, arguments in made
    ]
    reply = anthropic.Message(
        id="1",
        type="message",
        role="assistant",
        model="mock",
        content=[THOUGHT, *uses] if uses else [{"type": "text", "text": text}],
        stop_reason="tool_use" if uses else "end_turn",
        usage={"input_tokens": count, "output_tokens": 3},
    )
    return reply.model_dump()


@pytest.fixture
def caller():
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Caller(**options))


def run(server, api="openai", items=(ITEM,), **options):
    return measurand.run(list(items), f"{api}:mock", base_url=server.url, **options)


@pytest.mark.parametrize("api", APIS)
def test_parallel_calls_get_their_results_and_keep_their_names(api, caller):
    server = caller()
    result = run(server, api)
    (row,) = result.observations().to_dicts()
    assert row["score"] == 1 and len(row["seconds"]) == 2
    assert [call["function"] for call in json.loads(row["tool_calls"])] == [
        {"name": "shop.stock", "arguments": arguments} for arguments in ARGUMENTS
    ]
    assert result.record.manifest["setup"]["tool_mode"] == "interface"
    assert not levels(result, "tools-unconfirmed")
    sent = len(server.log)
    (again,) = run(server, api).observations().to_dicts()
    assert len(server.log) == sent and again["score"] == 1 and not again["seconds"]


def test_what_a_server_signed_goes_back_with_its_calls_even_from_the_cache(caller):
    server = caller()
    for api in ("anthropic", "openai"):
        run(server, api, [replace(ITEM, tools=[replace(STOCK, results=())])])
        sent = len(server.log)
        run(server, api)
        (body,) = server.log[sent:]
        _, called, *results = body["messages"]
        if api == "anthropic":
            assert called["content"][0] == THOUGHT and len(results) == 1
        else:
            assert called["tool_calls"][0]["extra_content"] == SIGNATURE


@pytest.mark.parametrize(
    ("api", "habit", "why"),
    [*((api, "drops", "left it out") for api in APIS), ("openai", "refuses", "not support tools")],
)
def test_a_server_without_tools_gets_them_as_text(api, habit, why, caller):
    server = caller(habit=habit)
    assert levels(run(server, api), "tools-as-text")
    (body,) = server.questions
    assert "tools" not in body and "shop.stock" in json.dumps(body)
    with pytest.raises(UsageError, match=f"{why}.*--tool-mode text"):
        run(server, api, tool_mode="interface")


def test_tools_that_nothing_shows_to_arrive_are_sent_with_a_warning(caller):
    result = run(caller(habit="fixed count"))
    assert result.estimate("accuracy").value == 1 and levels(result, "tools-unconfirmed")


def test_malformed_arguments_are_the_model_s_mistake_and_no_failure(caller):
    (row,) = run(caller(arguments=('{"part": bell',))).observations().to_dicts()
    assert (row["status"], row["score"]) == ("answered", 0)
    assert json.loads(row["tool_calls"])[0]["function"]["arguments"] == '{"part": bell'


@pytest.mark.parametrize("api", APIS)
def test_earlier_calls_need_no_ids_and_an_earlier_reply_may_be_empty(api, caller):
    history = [
        Message("user", "Hello."),
        Message("assistant", ""),
        Message("user", "Bells?"),
        Message("assistant", "", (ToolCall("shop.stock", ARGUMENTS[0]),)),
        Message("tool", "7"),
    ]
    items = [replace(ITEM, id=str(n), question=f"Question {n}", history=history) for n in (1, 2)]
    assert run(caller(), api, items).estimate("accuracy").value == 1


def test_tools_in_the_extra_body_may_not_replace_the_items(caller):
    with pytest.raises(UsageError, match="--extra-body has tools"):
        run(caller(), extra_body={"tools": []})


def test_names_that_would_clash_on_the_wire_stay_apart():
    names = ["a.b", "a_b", "a b", "x" * 70, "x" * 71, "größe"]
    offers = [Tool(name).offer for name in names]
    wire = WireNames(offers, ())
    sent = [offer.name for offer in wire.offers(offers)]
    assert sent[1] == "a_b" and all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", x) for x in sent)
    assert [x.name for x in wire.restored(map(ToolCall, [*sent, "other"]))] == [*names, "other"]


def test_results_out_of_order_stay_with_their_calls():
    calls = (ToolCall("f", id="a"), ToolCall("g", id="b"))
    results = [Message("tool", text, (), text) for text in "ba"]
    called, *results = well_formed([Message("assistant", "", calls), *results])
    names = {call.id: call.name for call in called.tool_calls}
    assert [(names[x.tool_call_id], x.content) for x in results] == [("g", "b"), ("f", "a")]
