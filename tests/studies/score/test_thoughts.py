"""Thoughts that stand in the text: in a file, from a function, and in a folder."""

import json
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import Item, UsageError
from measurand.backends.protocol import Generated
from measurand.core.records import Message, Prompt
from measurand.runs.inline_thoughts import Written, split_replies
from measurand.session import session
from tests.fakes import Writes, levels, questions

CLOSES, GUESS = "Maybe 3.</think>\nThe answer is 4.", "The answer is 4. Wait, let me check"


def scored(*rows, **options):
    rows = [{"response": row} if isinstance(row, str) else row for row in rows]
    return measurand.score([{"answer": 4, **row} for row in rows], **options)


def statuses(result):
    return result.observations().filter(readout="text")["status"].to_list()


def said(result, code="opened-thought"):
    (message,) = [finding.message for finding in result.findings if finding.code == code]
    return message


def test_a_thought_is_stored_apart_and_never_graded():
    result = scored(
        "<think>The answer is 4.</think>\nThe answer is 5.",
        "[THINK]The answer is 4.",
        {"response": "4", "reasoning": "It is 5."},
        {"response": None, "reasoning": "The answer is 4.", "finish_reason": "length"},
    )
    assert result.observations().select("response", "reasoning", "status", "score").rows() == [
        ("The answer is 5.", "The answer is 4.", "answered", 0),
        ("", "The answer is 4.", "cut_off", 0),
        ("4", "It is 5.", "answered", 1),
        ("", "The answer is 4.", "cut_off", 0),
    ]
    again = measurand.score(result, write="rows.jsonl")
    assert statuses(again) == statuses(measurand.score("rows.jsonl")) == statuses(result)


def test_a_users_tags_hold_for_a_file_a_folder_and_a_function():
    text, tags = "<plan>The answer is 4.", "<plan>,</plan>"
    unaware = scored(text)
    assert unaware.estimate("accuracy").value == 1
    rows = [{"question": "2 + 2?", "answer": "4"}]
    for result in (
        scored(text, think_tags=tags),
        measurand.score(unaware, think_tags=tags),
        measurand.run(rows, lambda _: text, think_tags=tags),
    ):
        assert result.observations().select("status", "score", "reasoning").rows() == [
            ("cut_off", 0, "The answer is 4.")
        ]


@pytest.mark.parametrize("tags", ["<plan>", "<plan>,", "a,b,c", "---,---"])
def test_tags_that_cannot_split_are_refused(tags):
    with pytest.raises(UsageError, match="--think-tags"):
        scored("4", think_tags=tags)


def test_code_keeps_its_indentation_and_a_prefill_its_thought():
    item = Item("1", "def f():", kind="code")
    prompt = Prompt((Message("user", ""),), item, (), ())
    prefilled = Prompt("", item, (), (), prefill="<think>")
    reply = Generated("<think>Hm.</think>\n    return 1", "end")
    replies, _ = split_replies([Written("m", x, reply, True) for x in (prompt, prefilled)], None)
    assert [x.text for x in replies] == ["\n    return 1", reply.text]


@pytest.mark.parametrize(
    ("closing", "bare", "finish", "cut_off", "words"),
    [
        (3, 2, None, 2, "cut off, whatever they guessed: 2 responses"),
        (1, 9, "length", 9, "cut off, whatever they guessed: 9 responses"),
        (3, 2, "stop", 0, "2 ended by themselves"),
        (1, 9, None, 0, "9 have no such tag"),
        # One stray tag among whole answers.
        (1, 9, "stop", 0, None),
        (0, 9, "length", 0, None),
    ],
)
def test_when_a_thought_was_opened_by_the_template(closing, bare, finish, cut_off, words):
    result = scored(*[CLOSES] * closing, *[{"response": GUESS, "finish_reason": finish}] * bare)
    assert statuses(result).count("cut_off") == cut_off
    assert result.estimate("accuracy").value == pytest.approx(1 - cut_off / (closing + bare))
    assert words in said(result) if words else not levels(result, "opened-thought")


def test_one_models_template_says_nothing_of_anothers():
    rows = [("r1", CLOSES), ("r1", GUESS), ("plain", GUESS)]
    result = scored(*({"model": model, "response": text} for model, text in rows))
    assert statuses(result) == ["answered", "cut_off", "answered"]


def test_a_user_can_say_that_the_template_opened_it():
    result = scored(GUESS, "</think>4", think_tags=",</think>")
    again = measurand.score(result, think_tags=",</think>")
    assert statuses(result) == statuses(again) == ["cut_off", "answered"]
    assert "1 response with no closing tag" in said(again)


def unsplit_run(model, monkeypatch):
    """A folder whose thoughts stand in its responses, as those of 78af239 do."""
    with monkeypatch.context() as patch:
        patch.setattr(session, "split_inline_thoughts", lambda *_: [])
        run = measurand.run(questions(count=8), model, out="old")
    assert run.estimate("accuracy", readout="text").value == 1
    return run


def test_a_stored_guess_earns_nothing_where_other_responses_close(monkeypatch):
    model = Writes(("Hm.</think>{}", "end"), ("The answer is {}. Wait", "length"))
    result = measurand.score(unsplit_run(model, monkeypatch))
    assert result.estimate("accuracy", readout="text").value == 0.5
    assert "4 responses with no closing tag" in said(result)
    assert result.observations().filter(pl.col("reasoning") == "Hm.").height == 4


def test_a_folders_recorded_template_shows_it_when_every_thought_was_cut(monkeypatch):
    unsplit_run(Writes(("The answer is {}. Wait", "length")), monkeypatch)
    manifest = json.loads(Path("old/manifest.json").read_text())
    manifest["frames"] = {"user": ["<|user|>", [0, True, True], "<|assistant|><think>\n"]}
    Path("old/manifest.json").write_text(json.dumps(manifest))
    result = measurand.score("old")
    assert statuses(result) == ["cut_off"] * 8
    assert "8 readings by probability" in said(result, "read-inside-thought")
