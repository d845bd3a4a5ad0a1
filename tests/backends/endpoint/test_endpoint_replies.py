"""Replies of the shape that the file says, of other shapes, and in streams."""

import json

import pytest

import measurand
from measurand import Check, Item, UsageError
from measurand.backends.protocol import Failure, Generate
from measurand.core.records import Message
from measurand.core.settings import Settings
from measurand.core.tools import ToolCall
from measurand.session.models import open_backend

SSE = {"content-type": "text/event-stream; charset=utf-8"}


def ask(service, answer, **keys):
    """The reply to one request, from a service that can be greeted."""
    greeting = keys.pop("greeting", answer)
    service.answer = lambda request: answer if request.body["q"] == "?" else greeting
    backend = open_backend(service.file(**keys), Settings(retries=1), may_import=True)
    (((_, reply),),) = backend.answer([Generate((Message("user", "?"),), 9)])
    return reply


def events(*data):
    return [f"data: {x if isinstance(x, str) else json.dumps(x)}\n\n" for x in data]


def test_paths_reach_into_lists(service):
    answer = {
        "out": [
            {"type": "text", "text": "It is "},
            {"type": "x"},
            {"type": "text", "text": "late"},
        ],
        "steps": [{"tool": "find", "input": {"id": 7}}, {"tool": "find", "input": {"id": 8}}],
        "docs": [{"page": "one"}, {"page": "two"}],
    }
    paths = {
        "text": "out[?type=='text'].text",
        "tool_calls": "steps[*].{name: tool, arguments: input}",
        "retrieved": "docs[*].page",
    }
    reply = ask(service, answer, reply=paths)
    assert (reply.text, reply.finish_reason, reply.retrieved) == (
        "It is late",
        "end",
        ("one", "two"),
    )
    assert reply.tool_calls == (ToolCall("find", '{"id": 7}'), ToolCall("find", '{"id": 8}'))


@pytest.mark.parametrize("text", ["Plain words.", "42", "1.50", "null"])
def test_a_reply_may_be_plain_text(service, text):
    assert ask(service, text, reply={}).text == text


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"answer": "hi"}, """looks for text at 'a', and this came: {"answer": "hi"}"""),
        ({"a": {"text": "hi"}}, "where something else lies"),
        ({"a": "hi", "calls": [{"name": "f", "args": {"x": 1}}]}, "rename other keys"),
        ((200, SSE, events({"a": "hi"})), "no section 'stream'"),
        ((200, {"content-type": "text/html"}, "<h1>Log in</h1>"), "Log in"),
        ((422, {}, {"detail": "field 'query' is required"}), "'query' is required"),
        ((404, {}, ""), "HTTP 404: Not Found"),
        ((503, {}, "starting"), "HTTP 503: starting"),
    ],
)
def test_a_service_that_never_fits_stops_the_run_early(service, answer, said):
    service.answer = lambda _: answer
    items = [Item(str(n), f"{n}?", answers=("w",)) for n in range(50)]
    file = service.file(reply={"text": "a", "tool_calls": "calls"})
    with pytest.raises(UsageError) as error:
        measurand.run(items, file, concurrency=2, retries=1)
    assert said in str(error.value) and len(service.received) <= 8


@pytest.mark.parametrize("answer", [{"a": None}, {"a": "Sorry.", "e": "overloaded"}, (400, {}, "")])
def test_one_odd_reply_is_a_failure_and_no_score(service, answer):
    reply = ask(service, answer, greeting={"a": "hi"}, reply={"text": "a", "error": "e"})
    assert isinstance(reply, Failure)


def test_a_path_that_finds_nothing_anywhere_is_reported(service):
    service.answer = lambda _: {"a": "w", "calls": [], "docs": [{"text": "."}]}
    paths = {"text": "a", "tool_calls": "calls", "retrieved": "docs[*].txet"}
    result = measurand.run(
        [Item("1", "?", checks=(Check("contains", "w"),))], service.file(reply=paths)
    )
    (finding,) = (x for x in result.findings if x.code == "path-not-found")
    assert "txet" in finding.message and "tool_calls" not in finding.message


def test_deltas_of_text_and_of_calls_are_joined(service, monkeypatch):
    monkeypatch.setenv("KEY", "0123456789abcdef")

    def delta(**fields):
        return {"choices": [{"delta": fields}]}

    def call(index, **function):
        return delta(tool_calls=[{"index": index, "function": function}])

    stream = events(
        *(delta(role="assistant"), delta(content="\ud83d"), delta(content="\ude00 01234567")),
        *(delta(content="89abcdef"), call(0, name="f", arguments=""), call(1, name="g")),
        *(call(0, arguments='{"x"'), call(1, arguments="{}"), call(0, arguments=": 1}")),
        *({"choices": [], "usage": {"out": 5}}, "[DONE]", delta(content="too late")),
    )
    paths = {
        "text": "choices[0].delta.content",
        "tool_calls": "choices[0].delta.tool_calls",
        "completion_tokens": "usage.out",
    }
    keys = {"reply": paths, "stream": {"end": ["DONE"]}, "headers": {"key": "${KEY}"}}
    reply = ask(service, (200, SSE, [": ping\n\n", *stream]), **keys)
    assert (reply.text, reply.usage.completion_tokens) == ("😀 ***", 5)
    assert reply.tool_calls == (ToolCall("f", '{"x": 1}'), ToolCall("g"))


def test_events_may_be_named_and_hold_plain_text(service):
    named = [("status", "Searching"), ("token", "It is"), ("token", " 4"), ("done", "{}")]
    stream = [f"event: {name}\r\ndata: {data}\r\n\r\n" for name, data in named]
    reply = ask(
        service, (200, SSE, stream), reply={}, stream={"end": "done", "text_event": "token"}
    )
    assert reply.text == "It is 4"


@pytest.mark.parametrize("texts", [("It", "It is", "It is 4"), ("It", " is 4", "It is 4")])
def test_text_that_a_stream_repeats_is_not_doubled(service, texts):
    answer = 200, SSE, events(*({"a": text} for text in texts), "end")
    with pytest.raises(UsageError, match=r"set stream\.cumulative"):
        ask(service, answer, stream={"end": "end"})
    assert ask(service, answer, stream={"end": "end", "cumulative": True}).text == "It is 4"


def test_json_lines_may_be_cut_anywhere(service):
    chunks = ['{"a": "x\u2028', 'y"}\n\n{"a"', ': "z", "done": false}\n{"done": true}']
    assert ask(service, chunks, stream={"end_when": "done"}).text == "x\u2028yz"


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ([], "the stream ended before '[DONE]'"),
        (events('{"a": "2', "[DONE]"), "whole JSON in each event"),
        ([ConnectionError], "the connection failed"),
        (["event: error\ndata: overloaded\n\n", *events("[DONE]")], "overloaded"),
        (events({"a": "x" * 600}) * 2, "larger than"),
    ],
)
def test_a_stream_that_breaks_off_is_a_failure(service, monkeypatch, ending, said):
    monkeypatch.setattr("measurand.backends.endpoint.client.MOST_BYTES", 1000)
    begun = events({"a": "The answer is 4"})
    whole = 200, SSE, [*begun, *events("[DONE]")]
    reply = ask(service, (200, SSE, [*begun, *ending]), greeting=whole, stream={"end": "[DONE]"})
    assert isinstance(reply, Failure) and said in reply.error
