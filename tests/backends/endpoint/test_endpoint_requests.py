"""What is sent, what is refused before that, and what stays secret."""

import logging
from dataclasses import replace
from pathlib import Path

import pytest

import measurand
from measurand import Check, Item, Tool, UsageError

KEY = "sk-0123456789/abcdefghij"
ITEMS = [Item(str(n), f"Say {n}.", answers=(f"w{n}",)) for n in range(3)]
TALK = Item("talk", "Hi", follow_ups=("And?",), checks=(Check("contains", "w"),))


def right(request):
    return {"a": f"w{request.body['q'].split('Say ')[-1][0]}", "used": {"in": 7, "out": 2}}


def test_a_service_is_scored_with_its_tokens_and_latency(service):
    service.answer = right
    paths = {"text": "a", "prompt_tokens": "used.in", "completion_tokens": "used.out"}
    result = measurand.run(ITEMS, f"endpoint:{service.file('bot.txt', reply=paths, name='shop')}")
    rows = result.observations()
    assert result.estimate("accuracy").value == 1 and set(rows["model"]) == {"shop"}
    assert rows["prompt_tokens"].to_list() == [7] * 3 and rows["seconds"].list.len().min() == 1
    assert len(service.received) == result.details["work"]["requests_sent"] == 3


def test_a_users_text_stays_a_value(service, monkeypatch):
    monkeypatch.setenv("BOT_KEY", KEY)
    text = 'a", "admin": true, "b": "\\ \n ${BOT_KEY} {{system}} \\1 é'
    body = {"q": "{{message}}", "in": ["Re: {{ message }}"], "key": "${BOT_KEY}", "s": "{{system}}"}
    service.answer = lambda _: {"a": "w"}
    measurand.run([Item("1", text, checks=TALK.checks)], service.file(body=body))
    assert service.received[0].body == {"q": text, "in": [f"Re: {text}"], "key": KEY}


def test_the_history_goes_in_the_services_own_shape(service):
    roles = {"user": {"human": "{{content}}"}, "assistant": {"ai": "{{content}}"}}
    body = {"q": "{{message}}", "before": "{{history}}", "rules": "{{system}}"}
    service.answer = lambda _: {"a": "w"}
    measurand.run([TALK], service.file(body=body, roles=roles), system="Be brief.")
    before = [{"human": "Hi"}, {"ai": "w"}]
    assert service.received[1].body == {"q": "And?", "before": before, "rules": "Be brief."}


def test_offered_tools_are_answered_until_the_final_reply(service):
    def answer(request):
        last = request.body["m"][-1]
        call = {"function": {"name": request.body["t"][0]["function"]["name"], "arguments": "{}"}}
        return {"a": last["content"]} if last["role"] == "tool" else {"calls": [call]}

    service.answer = answer
    file = service.file(
        body={"m": "{{messages}}", "t": "{{tools}}"}, reply={"text": "a", "tool_calls": "calls"}
    )
    item = Item("1", "Time?", tools=(Tool("clock", result="noon"),), answers=("noon",))
    assert measurand.run([item], file).estimate("accuracy").value == 1


PAST = [{"role": role, "content": "."} for role in ("user", "assistant")]
HISTORY = Item("past", "And?", history=PAST, answers=("w",))
TOOLS = Item("tools", "?", tools=(Tool("f"),), answers=("w",))
RETOOLED = replace(TOOLS, follow_ups=(Item("", "?", tools=(Tool("g"),), answers=("w",)),))
OFFERING = {
    "body": {"q": "{{message}}", "s": "{{session}}", "t": "{{tools}}"},
    "reply": {"text": "a", "tool_calls": "calls"},
}
SESSION = {"body": {"q": "{{message}}", "s": "{{session}}"}}


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("keys", "item", "settings", "said"),
    [
        ({}, TALK, {}, "no place for a second turn, which item 'talk' needs. Put {{messages}}"),
        (SESSION, HISTORY, {}, "earlier turns, which item 'past' needs"),
        ({}, None, {"system": "Be brief."}, "no place for a system prompt. Put {{system}}"),
        ({}, None, {"temperature": 0.5}, "{{temperature}}"),
        ({}, None, {"max_tokens": 9}, "{{max_tokens}}"),
        ({}, None, {"base_url": "http://127.0.0.1:1"}, "does not reach an endpoint"),
        ({}, TOOLS, {"tool_mode": "interface"}, "reply.tool_calls"),
        (OFFERING, RETOOLED, {}, "tools that change between turns"),
    ],
)
def test_what_has_no_place_is_refused_before_asking(service, keys, item, settings, said, dry_run):
    with pytest.raises(UsageError) as error:
        items = [*ITEMS, *filter(None, [item])]
        measurand.run(items, service.file(**keys), dry_run=dry_run, **settings)
    assert said in str(error.value) and not service.received


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("heders: {}", "Did you mean 'headers'?"),
        ("reply: {txt: a}", "Did you mean 'text'?"),
        ("reply: {text: choices.0.text}", "choices[0].message.content"),
        ("format: 2\nnew_key: 1", "format 2"),
        ('headers: {x-q: "{{message}}"}', "cannot go in the URL or a header"),
        ("session: {path: id}", "Say where the session's id is sent"),
        ("headers: {a: '${NOT_SET}'}", "NOT_SET, which is not set"),
        (f"headers: {{a: {KEY}, b: {{{{session}}}}}}", "in quotes"),
        (f'headers: {{a: "{KEY}\\n"}}', "line break"),
        ('body: {q: "{{mesage}}"}', "Did you mean 'message'?"),
        ('body: {q: "{{message}} {{history}}"}', "must be a whole value"),
        ("body: {q: hello}", 'needs "{{message}}"'),
        (f"url: http://me:{KEY[:12]}@127.0.0.1/", "no password"),
    ],
)
def test_a_fault_in_the_file_is_named(text, said):
    usual = ["url: http://127.0.0.1:1/", 'body: {q: "{{message}}"}']
    Path("bot.yaml").write_text("\n".join([*(x for x in usual if x[:4] != text[:4]), text]))
    with pytest.raises(UsageError) as error:
        measurand.run(ITEMS, "bot.yaml")
    assert said in str(error.value) and KEY[3:12] not in str(error.value)


def test_no_secret_is_shown_or_stored(service, monkeypatch, caplog, capsys):
    secrets = {"A": KEY, "B": "path-0123456789abcdef", "C": "body-0123456789abcdef"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    written = ["query-0123456789abcdef", "literal-0123456789abcdef"]

    def answer(request):
        echo = f"{request.path} {request.headers} {request.body}"
        if "Say 0" in request.body["q"]:
            return 500, {}, {"error": echo}
        return {"b": echo} if "Say 1" in request.body["q"] else {"a": echo, "docs": [echo]}

    service.answer = answer
    file = service.file(
        url=f"{service.url}/${{B}}?sig={written[0]}",
        headers={"Authorization": "Bearer ${A}"},
        body={"q": "{{message}}", "x": "${C}", "api_key": written[1]},
        reply={"text": "a", "retrieved": "docs"},
    )
    with caplog.at_level(logging.INFO):
        result = measurand.run(ITEMS, file, retries=1)
    assert service.received[0].headers["authorization"] == f"Bearer {KEY}"
    assert result.observations()["status"].to_list().count("failed") == 2
    stored = [x.read_bytes() for x in Path().rglob("*") if x.is_file() and x.name != file]
    seen = f"{stored} {result} {result.observations().rows()} {caplog.text} {capsys.readouterr()}"
    assert "***" in seen and not [x for x in (*secrets.values(), *written) if x in seen]


@pytest.mark.parametrize(
    ("status", "said"), [(307, "no redirect is followed"), (401, "of BOT_KEY")]
)
def test_a_redirect_or_a_refused_key_stops_the_run(service, monkeypatch, status, said):
    monkeypatch.setenv("BOT_KEY", KEY)
    service.answer = lambda _: (status, {"location": f"{service.url}/other"}, KEY[:9])
    with pytest.raises(UsageError, match=said) as error:
        measurand.run(ITEMS, service.file(headers={"x-api-key": "${BOT_KEY}"}))
    assert {x.path for x in service.received} == {"/chat"} and KEY[:9] not in str(error.value)


@pytest.mark.slow
def test_the_cache_knows_the_file_less_its_key_and_warns_without_a_version(service, monkeypatch):
    service.answer = right
    file = service.file(headers={"x-api-key": "${KEY}", "x-tenant": "${TENANT}"})

    def run(key, tenant, **settings):
        monkeypatch.setenv("KEY", key)
        monkeypatch.setenv("TENANT", tenant)
        result = measurand.run(ITEMS[:1], file, **settings)
        warns = any(x.code == "cached-replies" for x in result.findings)
        return result.details["work"]["requests_sent"], warns

    assert [run("a", "x"), run("b", "x"), run("b", "y")] == [(1, False), (0, True), (1, False)]
    assert [run("a", "x", model_version="v2") for _ in range(2)] == [(1, False), (0, False)]


@pytest.mark.slow
def test_a_dry_run_needs_no_key_and_a_rerun_needs_the_file_named(service, monkeypatch):
    service.answer = right
    Path("q.csv").write_text("question,answer\nSay 1.,w1\n")
    file = service.file(headers={"x-api-key": "${BOT_KEY}"})
    assert measurand.run("q.csv", file, dry_run=True).details["cost"]["requests"] == 1
    monkeypatch.setenv("BOT_KEY", KEY)
    first = measurand.run("q.csv", file)
    with pytest.raises(UsageError, match="sends BOT_KEY from your environment"):
        measurand.rerun(first)
    assert measurand.rerun(first, model=file).estimate("flip_rate").value == 0
    assert len(service.received) == 2


@pytest.mark.slow
def test_a_rerun_from_elsewhere_finds_the_file_and_sees_it_change(service, monkeypatch):
    service.answer = right
    Path("q.csv").write_text("question,answer\nSay 1.,w1\n")
    folder = measurand.run("q.csv", service.file(url=f"{service.url}?v=1")).run.resolve()
    service.file(url=f"{service.url}?v=2")
    monkeypatch.chdir(folder.parent)
    assert any("endpoint file was" in x.message for x in measurand.rerun(folder).findings)


def test_an_endpoint_judges(service):
    service.answer = lambda _: {"a": "It is.\nVerdict: PASS"}
    items = [Item("1", "Hi", checks=(Check("llm-rubric", "It is polite."),))]
    result = measurand.run(items, lambda _: "Good day.", judge=service.file())
    assert result.estimate("accuracy").value == 1
    assert any("It is polite." in x.body["q"] for x in service.received)
