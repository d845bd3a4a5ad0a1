"""A real server on loopback, with HTTP clients and Chromium as its voters."""

import json
import random
import socket
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import polars as pl
import pytest

import measurand
from measurand import UsageError
from measurand.runs.outputs import read_outputs
from measurand.runs.votes import Votes
from measurand.voting.booth import Booth
from measurand.voting.choosing import Tally, informative
from tests.studies.judge.test_judging import Judge

pytestmark = pytest.mark.slow

MODELS = {"alpha-model": 3, "beta-model": 2, "gamma-model": 1}
HOSTILE = (
    "**bold** <script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
    "\n\n- [link](javascript:document.title='run') ![](/seen.png)"
)
TOKEN = "a-made-up-token"


def responses(count=40):
    rows = [
        {"prompt": f"=Request <b>{n}</b>", "model": model, "response": f"quality {level} {HOSTILE}"}
        for n in range(count)
        for model, level in MODELS.items()
    ]
    Path("responses.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "responses.jsonl"


def voter(url):
    return httpx2.Client(base_url=url, timeout=60, trust_env=False)


def ballot_of(client):
    return client.post("ballot", json={}).json()["ballot"]


def better(ballot):
    return "model_a" if ballot["a"] > ballot["b"] else "model_b"


def test_voting_by_click_and_by_key_in_chromium(start, chromium):
    _, url = start(responses())
    page, requested = chromium.new_page(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(url)
    page.wait_for_selector("#a strong")
    assert "<script>" in page.inner_text("#a") and page.locator("#a li").count() == 1
    assert page.locator("#ballot :is(script, img, a, b)").count() == 0
    assert "-model" not in page.inner_text("#ballot")
    page.click("text=A is better")
    page.wait_for_selector("#name-a:has-text('-model')")
    shown = page.inner_text("#name-a")
    page.wait_for_selector("#notes:has-text('Votes so far: 1')")
    assert all(f"(group {number})" in page.inner_text("#board") for number in (1, 2))
    for key in "bn":
        page.keyboard.press(key)
    page.wait_for_selector("button:enabled:has-text('Tie')")
    assert page.inner_text("#name-a") == "A"
    for key in ("Control+a", "x"):
        page.keyboard.press(key)
    page.wait_for_selector("#notes:has-text('Votes so far: 2')")
    votes = Votes(Path("votes.sqlite")).table()
    assert votes["winner"].to_list() == ["model_a", "both_bad"] and votes["model_a"][0] in shown
    assert page.title() != "run" and all(own.startswith(url) for own in requested)
    assert not any("seen.png" in address for address in requested)
    page.close()


def test_other_sites_other_voters_and_second_votes_are_refused_and_a_repeat_is_harmless(start):
    _, url = start(responses())
    with voter(url) as client, voter(url) as other:
        ballot = ballot_of(client)
        assert ballot_of(client) == ballot and "-model" not in json.dumps(ballot)
        vote = {"ballot": ballot["id"], "winner": "tie"}
        attempts = [
            client.post("vote", json=vote, headers={"Origin": "http://elsewhere.example"}),
            client.post("vote", content=json.dumps(vote), headers={"Content-Type": "text/plain"}),
            client.post("vote", json=vote, headers={"Host": "elsewhere.example"}),
            client.post("vote", json=vote | {"winner": "me"}),
            other.post("vote", json=vote),
            client.post("vote", json=vote),
            client.post("vote", json=vote),
            client.post("vote", json=vote | {"winner": "model_a"}),
        ]
    assert [own.status_code for own in attempts] == [403, 403, 403, 400, 409, 200, 200, 409]
    measurand.arena_export("votes.sqlite", "votes.csv")
    (row,) = pl.read_csv("votes.csv").to_dicts()
    assert row["prompt"].startswith("'=") and row["probability"] == pytest.approx(1 / 3 / 40)


def test_a_token_guards_every_route_and_any_other_address_needs_one(start, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="access token"):
        patch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen."))
        measurand.arena_serve(responses(), host="0.0.0.0")
    _, url = start(responses(), "--token", TOKEN)
    with voter(url) as client:
        for path in ("", "leaderboard", "?token=wrong"):
            assert client.get(path).status_code == 401
        assert client.post("ballot", json={}).status_code == 401
        assert client.get(f"?token={TOKEN}", follow_redirects=True).url == url
        assert ballot_of(client)


@pytest.mark.slow
def test_twenty_voters_and_a_kill_lose_no_acknowledged_vote(start):
    process, url = start(responses())
    acknowledged, point = [], random.randrange(150, 250)

    def vote_until_it_dies():
        with voter(url) as client, suppress(httpx2.TransportError):
            while ballot := ballot_of(client):
                vote = {"ballot": ballot["id"], "winner": better(ballot)}
                client.post("vote", json=vote).raise_for_status()
                acknowledged.append(vote)
                if len(acknowledged) >= point:
                    process.kill()

    voters = [threading.Thread(target=vote_until_it_dies) for _ in range(20)]
    for step in (threading.Thread.start, threading.Thread.join):
        for own in voters:
            step(own)
    assert process.wait() == -9
    stored = {own["id"]: own for own in Votes(Path("votes.sqlite")).ballots() if own["winner"]}
    assert all(stored[own["ballot"]]["winner"] == own["winner"] for own in acknowledged), point
    assert len({own["voter"] for own in stored.values()}) == 20
    # The better model stands on either side.
    assert 0.3 < Counter(own["winner"] for own in stored.values())["model_a"] / len(stored) < 0.7
    with voter(start("responses.jsonl")[1]) as client:
        assert client.get("leaderboard").json()["votes"] == len(stored)


def test_a_drawn_sample_is_voted_on_and_corrects_the_judge(start):
    run = measurand.judge(responses(), Judge(lambda texts: "A")).run
    measurand.debias(run, judge="verdict", draw=45, write="sample.csv")
    _, url = start("responses.jsonl", "--drawn", "sample.csv")
    with voter(url) as client:
        while ballot := ballot_of(client):
            client.post("vote", json={"ballot": ballot["id"], "winner": better(ballot)})
    assert Votes(Path("votes.sqlite")).table().height == 45
    result = measurand.debias(run, judge="verdict", votes="votes.sqlite")
    names = "judge_mean", "debiased_mean"
    assert [result.estimate(name, model="alpha-model").value for name in names] == [0.5, 1]
    assert measurand.judge(run, votes="votes.sqlite").estimate("agreement").value == 0


def test_a_pair_with_few_votes_is_preferred_and_its_probability_is_true():
    prompts, rng = {("a", "b"): ["p", "q"], ("a", "c"): ["p", "q"]}, random.Random(0)
    cast = {"prompt_id": "p", "model_a": "a", "model_b": "b", "winner": "tie", "voter": "other"}
    tally = Tally(cast | {"id": str(n), "sampled": 0} for n in range(3))
    choices = Counter(informative(prompts, tally, "me", rng) for _ in range(4000))
    assert all(own.probability == pytest.approx(n / 4000, abs=0.03) for own, n in choices.items())
    assert sum(n for own, n in choices.items() if own.models == ("a", "c")) > 2900


def test_what_the_booth_keeps_in_memory_is_what_the_database_holds():
    outputs = read_outputs([Path(responses(4))], sheet=None, encoding="utf-8")
    booth, rng = Booth(outputs, Votes(Path("votes.sqlite"), create=True)), random.Random(0)
    assert booth.leaderboard()["rows"] == []
    held = booth.ballot("slow")
    for name in ("one", "two", "three"):
        while ballot := booth.ballot(name):
            booth.vote(ballot["id"], name, rng.choice(["model_a", "model_b", "tie", "both_bad"]))
            board = booth.leaderboard()
    stored = measurand.arena_rate("votes.sqlite")
    assert board["votes"] == stored.details["votes"] == 3 * 4 * 3
    for row in board["rows"]:
        found = stored.estimate("rating", model=row["model"])
        assert (row["rating"], row["low"]) == pytest.approx((found.value, found.low))
    restarted = Booth(outputs, Votes(Path("votes.sqlite")))
    assert restarted.ballot("slow") == held and restarted.ballot("one") is None
    assert restarted.leaderboard() == board


def test_two_runs_of_one_model_keep_their_names_however_the_paths_are_typed(caplog):
    for name in ("x/old", "x/new", "y/new"):
        Path(name).mkdir(parents=True)
        Path(name, "r.csv").write_text(f"prompt,model,response\nWell?,m,{name}\n")

    def served(*names):
        outputs = read_outputs([Path(own, "r.csv") for own in names], sheet=None, encoding="utf-8")
        return Booth(outputs, Votes(Path("votes.sqlite"), create=True))

    booth = served("x/old", "x/new")
    booth.vote(booth.ballot("me")["id"], "me", "tie")
    again = served(Path("x/old").resolve(), "y/../x/new")
    assert again.outputs.models == booth.outputs.models == ["m (old/r.csv)", "m (new/r.csv)"]
    assert not caplog.text
    served("x/old", "x/new", "y/new")
    assert "votes on m (new/r.csv), which is not served" in caplog.text


def test_a_database_of_another_program_or_a_later_format_is_refused():
    Votes(Path("later.sqlite"), create=True)
    for name, statement, message in (
        ("later.sqlite", "PRAGMA user_version = 3", "newer measurand"),
        ("other.sqlite", "CREATE TABLE notes (text)", "not a database of"),
    ):
        with closing(sqlite3.connect(name)) as database:
            database.execute(statement)
        with pytest.raises(UsageError, match=message):
            Votes(Path(name), create=True)
