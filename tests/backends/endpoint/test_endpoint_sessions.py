"""Services that keep the history. Their replies differ on every call, as a sampled model's do."""

import json
from collections import defaultdict
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import pytest

import measurand
from measurand import Check, Item

BODY = {"q": "{{message}}", "s": "{{session}}"}
WAYS = {
    "ours": {"body": BODY},
    "body": {"body": BODY, "session": {"path": "id"}},
    "header": {"headers": {"x-id": "{{session}}"}, "session": {"header": "X-Id"}},
    "cookie": {"session": {"cookie": "id"}},
}


class Keeper:
    """It takes a turn into the session even where it then `fails`."""

    def __init__(self, fails=lambda said: None):
        self.sessions, self.numbers, self.fails = defaultdict(list), count(), fails

    def __call__(self, request):
        if request.path.endswith("/new"):
            return {"id": f"a/b {next(self.numbers)}"}
        in_cookie = request.headers.get("cookie", "").removeprefix("id=")
        in_path = unquote(request.path.removeprefix("/chat").removeprefix("/"))
        given = request.body.get("s") or request.headers.get("x-id") or in_cookie or in_path
        session = given or f"s{next(self.numbers)}"
        (said := self.sessions[session]).append(request.body["q"])
        if status := self.fails(said):
            return status, {}, "trouble"
        text = f"{session}: {'+'.join(said)}"
        return 200, {"x-id": session, "set-cookie": f"id={session}"}, {"a": text, "id": session}

    def heard(self):
        return sorted("+".join(said) for said in self.sessions.values())


def talk(name, *words):
    first, *later = words
    last = Item("", later[-1], checks=(Check("contains", f": {'+'.join(words)}"),))
    return Item(name, first, follow_ups=(*later[:-1], last))


def sessions_of(result):
    """For each conversation, those that its graded replies came from."""
    turns = map(json.loads, result.observations()["turns"])
    return [{turn["response"].partition(":")[0] for turn in each} for each in turns]


@pytest.mark.slow
@pytest.mark.parametrize("way", [*WAYS, "start"])
def test_each_conversation_and_repeat_has_its_own_session(service, way):
    start = {"path": "id", "start": {"url": f"{service.url}/new"}}
    keys = WAYS.get(way) or {"url": service.url + "/{{session}}", "session": start}
    service.answer = keeper = Keeper()
    items = [talk("1", "hi", "a", "b"), talk("2", "hi", "a", "c"), talk("3", "hi", "a", "c")]
    result = measurand.run(items, service.file(**keys), repeats=2)
    assert keeper.heard() == ["hi+a+b"] * 2 + ["hi+a+c"] * 4
    assert result.estimate("accuracy").value == 1
    assert sorted(map(sorted, sessions_of(result))) == [[x] for x in sorted(keeper.sessions)]
    assert result.observations()["seconds"].list.len().to_list() == [3] * 6


@pytest.mark.parametrize("status", [500, 429])
def test_a_retry_begins_again_in_a_new_session(service, status):
    troubles = iter([None, status, status])
    service.answer = keeper = Keeper(lambda _: next(troubles, None))
    result = measurand.run([talk("1", "hi", "a", "b")], service.file(body=BODY))
    assert keeper.heard() == ["hi", "hi+a", "hi+a+b"]
    assert result.estimate("accuracy").value == 1 and len(sessions_of(result)[0]) == 1


def test_a_turn_that_always_fails_is_named_and_asked_anew_next_time(service):
    service.answer = keeper = Keeper(lambda said: said[-1] == "b" and 500)
    items, file = [talk("1", "hi", "a", "b")], service.file(body=BODY)
    (row,) = measurand.run(items, file, retries=2).observations().to_dicts()
    assert row["status"] == "failed" and "at turn 3 of 3, HTTP 500" in row["error"]
    assert keeper.heard() == ["hi+a+b"] * 3
    keeper.fails = lambda _: None
    assert measurand.run(items, file).estimate("accuracy").value == 1


def test_an_edited_conversation_is_held_anew_and_the_others_are_cached(service):
    service.answer, file = Keeper(), service.file(body=BODY)
    measurand.run([talk("1", "hi", "a", "b"), talk("2", "hi", "c")], file)
    service.answer = keeper = Keeper()
    result = measurand.run([talk("1", "hi", "a", "z"), talk("2", "hi", "c")], file)
    assert keeper.heard() == ["hi+a+z"] and result.estimate("accuracy").value == 1
    assert [len(x) for x in sessions_of(result)] == [1, 1]


def interrupted_after_first_turns(items, file, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("measurand.session.session.split_inline_thoughts", interrupt)
        measurand.run(items, file)
    assert Path("cache/conversations-v1.sqlite").is_file()


def test_an_interrupted_run_resumes_with_no_request(service, monkeypatch):
    service.answer, items, file = Keeper(), [talk("1", "hi", "a")], service.file(body=BODY)
    interrupted_after_first_turns(items, file, monkeypatch)
    result = measurand.run(items, file)
    assert result.estimate("accuracy").value == 1 and len(service.received) == 2
    assert not result.observations()["seconds"].list.len().sum()


@pytest.mark.slow
@pytest.mark.parametrize("is_same", [True, False])
def test_a_replay_counts_only_if_it_repeats_the_cached_replies(service, monkeypatch, is_same):
    keeper = Keeper()
    service.answer = (lambda x: {"a": keeper(x)[2]["a"][36:]}) if is_same else keeper
    items, file = [talk("1", "hi", "a")], service.file(body=BODY)
    interrupted_after_first_turns(items, file, monkeypatch)
    Path("cache/conversations-v1.sqlite").unlink()
    (row,) = measurand.run(items, file).observations().to_dicts()
    assert keeper.heard() == ["hi+a"] * 2
    assert row["score"] == 1 if is_same else "answered them otherwise" in row["error"]


def test_the_cap_on_requests_counts_every_turn(service):
    service.answer = Keeper()
    items = [talk(str(n), "hi", "a") for n in range(3)]
    result = measurand.run(items, service.file(body=BODY), max_requests=5, concurrency=1)
    assert len(service.received) == 5
    assert result.observations()["status"].to_list() == ["answered", "answered", "failed"]


def test_a_missing_session_id_is_no_new_conversation(service):
    service.answer = lambda _: {"a": "w"}
    with pytest.raises(measurand.UsageError, match="the session's id at 'id'"):
        measurand.run([talk("1", "hi", "a")], service.file(**WAYS["body"]))
    assert "a" not in [request.body["q"] for request in service.received]
