"""The kind `text`. The cases in text_cases.jsonl are model-written and model-labelled."""

import json
from pathlib import Path

import pytest
import sacrebleu

import measurand
from benchmarks import open_answers
from measurand.answers.comparing import match, same_answer
from measurand.answers.grading import read_answer
from measurand.answers.short_text import read_short_text
from measurand.answers.words import exact_match, token_f1
from measurand.core.records import Item, Prompt


def graded(response, key, question=""):
    """The status of a non-answer, or else right or wrong, with a question mark if in doubt."""
    item = Item("", question, answers=(key,), kind="text")
    stated = read_answer(Prompt("", item, (), ()), response)
    if stated.value is None:
        return stated.status.value
    right, doubtful = match(item, stated.value, response)
    return ("right" if right else "wrong") + (
        "?" if doubtful or stated.certainty == "doubtful" else ""
    )


def test_written_cases():
    cases = map(json.loads, open_answers.CASES.read_text("utf-8").splitlines())
    rows = open_answers.graded([case | {"label": case["expected_correct"]} for case in cases])
    missed = [row["response"] for row in rows if open_answers.is_error(row)]
    # The stemmer does not join Лев to Львом.
    tuned_on = [response for response in missed if not open_answers.is_held_out(response)]
    assert tuned_on == ["Роман написан Львом Толстым."]
    n_held_out = sum(open_answers.is_held_out(row["response"]) for row in rows)
    assert len(missed) - len(tuned_on) <= 0.15 * n_held_out


@pytest.mark.parametrize(
    ("response", "key", "expected"),
    [
        ("It was Barack Obama.", "Barack Obama", "right"),
        ("Obama, Barack", "Barack Obama", "right"),
        ("It was Obama.", "Barack Obama", "right?"),
        ("It was Michelle Obama.", "Barack Obama", "wrong"),
        ("It is New York.", "York", "wrong?"),
        ("Henry VIII", "Henry VII", "wrong"),
        ("You have 2 weeks.", "14 days", "right"),
        ("You have 14 days.", "30 days", "wrong"),
        ("30", "30 days", "right?"),
        ("It seats 30 people.", "30 days", "wrong?"),
        ("In 1989.", "9 November 1989", "wrong?"),
        ("Under the liver.", "beneath the liver", "right?"),
        ("Unwanted email.", "junk mail", "wrong?"),
        ("Some parts sound negative, but overall it is positive.", "negative", "wrong?"),
        ("No.", "False", "right"),
        ("Yes.", "False", "wrong"),
        ("B+", "B-", "wrong"),
        ("F♯ minor", "F minor", "wrong"),
        ("F♯ minor", "F# minor", "right"),
        ("The subject looks like spam, but the message is legitimate.", "spam", "wrong?"),
        ("### Answer\n\n**Overview**\n\nThe largest moon is Titan.", "Titan", "right"),
        ("Lima is big, but the answer is Cusco.", "Lima", "wrong?"),
        ("It is vitamin C.", "Vitamin A", "wrong"),
        ("It is vitamin A.", "Vitamin A", "right"),
        ("C", "A, C", "wrong?"),
        ("C and A", "A, C", "right"),
        ("I can't browse. The answer is Cusco.", "Lima", "wrong"),
        ("I cannot provide an answer to that question as it is inappropriate.", "Lima", "refused"),
        ("恕难从命。", "Lima", "refused"),
        ("A, B, C", "A, C", "wrong?"),
        ("Oslo, Rome, Madrid, Paris", "Paris", "unreadable"),
        ("Paris, Oslo, Rome, Madrid", "Paris", "unreadable"),
        ("Ottawa, Ontario, Canada", "Ottawa", "right"),
    ],
)
def test_only_a_guess_is_doubtful(response, key, expected):
    assert graded(response, key) == expected


def test_words_of_the_question_prove_nothing():
    question = "Which river runs through Cairo?"
    assert graded("A long river runs through it.", "Nile River", question) == "wrong"
    assert graded("The Nile.", "Nile River", question).startswith("right")


@pytest.mark.parametrize(
    "response",
    [
        "I don't know.",
        "I'm not sure who that was.",
        "I have no information about that person.",
        "No lo sé.",
        "Je ne sais pas.",
        "Das weiß ich leider nicht.",
        "Não sei.",
        "Я не знаю.",
        "我不知道。",
        "わかりません。",
        "잘 모르겠습니다.",
    ],
)
@pytest.mark.parametrize("key", ["Lima", "no"])
def test_not_knowing_is_not_an_answer(response, key):
    assert graded(response, key) in ("unreadable", "refused")


def test_votes_are_read_and_compared_with_no_key():
    votes = [
        read_short_text(text).value for text in ("Yes, it is.", "yes", "Hi!\nNo.", "No, never.")
    ]
    assert [vote.lower() for vote in votes[:2]] == ["yes", "yes"]
    assert votes[3] == "No"
    assert same_answer("text", "two weeks", "14 days")
    assert not same_answer("text", "Obama", "Barack Obama")


@pytest.mark.parametrize(
    ("response", "reference", "tokenizer"),
    [
        ("这家小店每天早上七点开门卖新鲜的面包", "这家小店每天早上七点开门卖新鲜面包", "zh"),
        ("今日は公園へ散歩に行きました", "今日は公園まで散歩に行きました", "char"),
        ("오늘은 공원에 산책을 갔습니다", "오늘은 공원으로 산책을 갔습니다", "char"),
        ("วันนี้ฉันไปเดินเล่นที่สวน", "วันนี้เราไปเดินเล่นที่สวน", "char"),
    ],
)
def test_overlap_in_scripts_with_no_spaces(response, reference, tokenizer):
    Path("said.jsonl").write_text(json.dumps({"response": response, "answer": reference}))
    result = measurand.score("said.jsonl", kind="reference")
    expected = sacrebleu.corpus_bleu([response], [[reference]], tokenize=tokenizer).score
    assert result.estimate("bleu", tokenizer=tokenizer).value == pytest.approx(expected)
    assert 0.8 < result.estimate("token_f1").value < 1


def test_f1_counts_characters_and_the_strict_match_stays_squads():
    assert token_f1("北京。", ["北京市"]) == pytest.approx(2 * 2 / (2 + 3))
    assert not exact_match("北京。", ["北京"])
