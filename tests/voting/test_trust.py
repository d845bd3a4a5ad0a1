"""A vote is one that the voter meant, on the text that the model wrote."""

import json
from pathlib import Path

import polars as pl
import pytest
from starlette.testclient import TestClient

import measurand
from measurand import UsageError
from measurand.runs.outputs import read_outputs
from measurand.runs.votes import Votes
from measurand.voting.booth import Booth
from measurand.voting.web import create_app
from tests.studies.judge.test_judging import Judge
from tests.voting.test_page import ballot_of, better, responses, voter

VOTES = Path("votes.sqlite")


def booth_on(source, sample=None):
    outputs = read_outputs([Path(source)], sheet=None, encoding="utf-8")
    return Booth(outputs, Votes(VOTES, create=True), sample)


def winners():
    return Votes(VOTES).table()["winner"].to_list()


def test_double_clicks_undoing_and_a_lost_connection_on_a_phone(start, chromium):
    table = "| n | 1234567 |" + " wide |" * 12 + "\n" + "|---" * 14 + "|"
    text = f"2*3*4 = $x_{{i}}$\n\n{table}" + "\n\nlong" * 60
    rows = [
        {"prompt": f"Ask {n}" + "\nmore" * 60, "model": model * 40, "response": text + model}
        for n in range(5)
        for model in "ab"
    ]
    rows.append({"prompt": "Ask", "model": "a" * 40, "response": "<think>and on"})
    Path("r.jsonl").write_text("\n".join(map(json.dumps, rows)))
    process, url = start("r.jsonl")
    assert "Not offered: 1 response" in process.stderr.readline() + process.stderr.readline()
    page = chromium.new_page(viewport={"width": 360, "height": 700})
    page.route("**/ballot", lambda route: route.abort(), times=1)
    page.goto(url)
    page.click("#next")
    page.wait_for_selector("#a msub")
    assert "2*3*4" in page.inner_text("#a")
    page.keyboard.press("m")
    assert page.inner_text("#a").startswith("2*3*4 = $x_{i}$")
    page.keyboard.press("m")
    page.evaluate("document.getElementById('prompt').scrollTop = 500")
    page.dblclick("text=A is better")
    page.dblclick("#next")
    page.wait_for_selector("#status:has-text('names appear')")
    page.wait_for_selector("button:enabled:has-text('Tie')")
    assert winners() == ["model_a"]
    assert page.evaluate("document.getElementById('prompt').scrollTop") == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.click("#undo")
    page.wait_for_selector("#status:has-text('withdrawn')")
    assert winners() == [] and page.inner_text("#name-a") == "A"

    # The vote arrives, and its reply does not.
    page.route("**/vote", lambda route: (route.fetch(), route.abort()), times=1)
    page.click("text=B is better")
    box = page.wait_for_selector("#status.trouble").bounding_box()
    assert 0 < box["y"] < box["y"] + box["height"] < 700
    page.click("text=B is better")
    page.wait_for_selector("#status:has-text('Saved')")
    assert Votes(VOTES).table().select("winner", "revised").rows() == [("model_b", 1)]
    page.wait_for_selector("#notes:has-text('won all its 1 vote')")
    page.close()
    with pytest.raises(UsageError, match="Another 'arena serve'"):
        measurand.arena_serve("r.jsonl", port=0)


def test_both_tabs_of_a_new_voter_count():
    with TestClient(create_app(booth_on(responses(3)), None), "http://localhost") as client:
        first = ballot_of(client)
        client.cookies.clear()
        for ballot in (first, ballot_of(client)):
            assert client.post("vote", json={"ballot": ballot["id"], "winner": "tie"}).is_success
    assert winners() == ["tie", "tie"]


def test_a_token_with_a_plus_and_two_arenas_on_one_host():
    booth, tokens = booth_on(responses(1)), {8001: "made+up&token=one", 8002: "made-up-token-two"}
    first, second = (
        TestClient(create_app(booth, token), f"http://localhost:{port}")
        for port, token in tokens.items()
    )
    assert first.get(f"/?token={tokens[8001]}").is_success
    second.cookies.update(first.cookies)
    assert second.get("/").status_code == 401 and second.get(f"/?token={tokens[8002]}").is_success
    first.cookies.update(second.cookies)
    assert first.get("/").is_success


def test_a_sample_counts_down_and_no_voter_gets_a_labelled_pair():
    prompt = next(iter(booth_on(responses(1)).outputs.prompts))
    booth = booth_on("responses.jsonl", [(prompt, ("alpha-model", "beta-model"))])
    slow, quick = booth.ballot("slow"), booth.ballot("quick")
    assert slow and booth.progress() == {"left": 1, "of": 1}
    booth.vote(quick["id"], "quick", "tie")
    assert booth.progress()["left"] == 0 and booth.ballot("slow") is None
    assert booth.undo(quick["id"], "slow") is None
    assert booth.undo(quick["id"], "quick") == quick and booth.progress()["left"] == 1


def test_votes_on_answers_that_have_changed_are_left_out_and_asked_again(caplog):
    booth = booth_on(responses(4))
    pairs = [(prompt, pair) for pair, prompts in booth.prompts.items() for prompt in prompts]
    booth = booth_on("responses.jsonl", pairs)
    while ballot := booth.ballot("me"):
        booth.vote(ballot["id"], "me", better(ballot))
    old = measurand.judge("responses.jsonl", Judge(lambda texts: "A"), out="old").run
    measurand.debias(old, judge="verdict", draw=12, write="sample.csv")
    # Of the same length, so only the hash can tell.
    file = Path("responses.jsonl")
    file.write_text(file.read_text().replace("quality 3", "quality 0"))
    new = measurand.judge("responses.jsonl", Judge(lambda texts: "A"), out="new").run

    def cautions(run):
        findings = measurand.debias(run, judge="verdict", votes=VOTES).findings
        return [x.message for x in findings if x.code == "responses-changed"]

    assert not cautions(old) and "8 votes" in cautions(new)[0]
    with pytest.raises(UsageError, match="changed since it was judged"):
        measurand.arena_serve("responses.jsonl", drawn="sample.csv", port=0)
    again = booth_on("responses.jsonl", pairs)
    assert again.progress()["left"] == 8 and again.ballot("me") and "8 votes on" in caplog.text


def test_a_model_that_won_every_vote_leads_with_its_count():
    rows = [{"model_a": "best", "model_b": "b", "winner": "model_a"}] * 19
    rows += [{"model_a": "b", "model_b": "c", "winner": x} for x in ("model_a", "model_b")]
    first = measurand.arena_rate(rows).estimates[0]
    assert (first.by["model"], first.value, first.n) == ("best", None, 19)


def test_a_pair_with_no_verdict_is_left_out_once():
    rows = [{"model_a": "a", "model_b": "b", "judge": j, "human": "model_a"} for j in "ab" * 3]
    rows.append({"model_a": "a", "model_b": "b", "judge": "", "human": ""})
    assert measurand.debias(rows, judge="judge", human="human").details["without_judge"] == 1


def test_a_conversation_is_shown_turn_by_turn():
    rows = [{"turns": ["Hello", "And then?"]}]

    def brief(messages):
        return "**Hi**"

    def wordy(messages):
        return "Good day"

    runs = [measurand.run(rows, bot).run for bot in (brief, wordy)]
    booth = Booth(read_outputs(runs, sheet=None, encoding="utf-8"), Votes(VOTES, create=True))
    ballot = booth.ballot("me")
    assert ballot["prompt"] == "User: Hello\n\nUser: And then?"
    assert [user for user, _ in ballot["turns_a"]] == ["Hello", "And then?"]
    assert "<strong>Hi" in ballot["turns_a"][1][1] + ballot["turns_b"][1][1]


def test_marks_from_the_page_check_the_reader(start, chromium):
    rows = [{"question": f"Spell {n}.", "answer": f"word{n}"} for n in range(6)]
    run = measurand.run(rows, lambda _: "word1").run
    _, url = start(str(run), "--mark", "4")
    page = chromium.new_page()
    page.goto(url)
    page.wait_for_selector("#progress:has-text('4 of 4 left')")
    assert page.inner_text("#a").strip() == "word1" and page.inner_text("#b").startswith("word")
    page.click("text=Wrong")
    page.wait_for_selector("#progress:has-text('3 of 4 left')")
    with voter(url) as client:
        while ballot := ballot_of(client):
            client.post("vote", json={"ballot": ballot["id"], "winner": "right"}).raise_for_status()
    page.reload()
    page.wait_for_selector("#status:has-text('all of them')")
    page.close()
    result = measurand.debias(run, marks=VOTES)
    marks = Votes(VOTES).marks()
    agrees = marks.select((pl.col("key") == "word1") == (pl.col("correct") == "right")).mean()
    assert result.estimate("reader_agreement").value == pytest.approx(agrees.item())
    assert result.details["marks"] == 4
