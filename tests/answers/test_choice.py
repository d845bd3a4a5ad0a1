import json
from pathlib import Path

import pytest

from measurand.answers.grading import read_answer
from measurand.core.records import Item, Prompt

CASES = [
    json.loads(line) for line in Path(__file__).with_name("cases.jsonl").open(encoding="utf-8")
]
PLANETS = ["Mercury", "Venus", "Earth", "Mars"]


def read_written(response, labels, options, **flags):
    prompt = Prompt("", Item("1", "", tuple(options)), tuple(labels), tuple(range(len(options))))
    return read_answer(prompt, response, **flags)


def read(response, options=PLANETS, labels="ABCD", **flags):
    stated = read_written(response, labels, options, **flags)
    return None if stated.position is None else labels[stated.position], stated.status


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["kind"] == "choice"], ids=lambda case: case["id"]
)
def test_responses_that_other_harnesses_misread(case):
    assert read(case["response"], case["options"]) == (case["expected"], case["expected_status"])


WORKING = "The orbit is worked out from the period, by a rule that holds for any planet. " * 4


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("B. No, wait, it's C.", "C"),
        ("Some might choose A, but B is right.", "B"),
        ("If you like heat, the answer is B. If you like cold, the answer is D.", None),
        ("If it is third from the Sun, the answer is C.", "C"),
        ("The answer is D. Mars is not a gas giant.", "D"),
        ("答案是C", "C"),
        ("We land on Mars", "D"),
        (f"We pass by Mars and go on. {WORKING}", None),
        (f"{WORKING} The nearest is Mars. {WORKING}", None),
        (f"{WORKING} The nearest is Mars.", "D"),
        (f"a) First find the period. {WORKING}", None),
    ],
)
def test_a_choice_is_told_from_a_supposition_or_a_step(response, expected):
    assert read(response)[0] == expected


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (f"While I agree that it is dear, I firmly disagree with the plan. {WORKING}", 1),
        (f"I don't agree that it is dear. {WORKING}", None),
    ],
)
def test_an_option_may_be_a_verb_with_no_label(response, expected):
    assert read_written(response, (), ["agree", "disagree"]).position == expected


def test_cut_off_means_that_no_answer_was_stated():
    assert read("B. Venus, because its air", cut_off=True) == ("B", "answered")
    assert read("Let us look at Venus first, which", cut_off=True) == (None, "cut_off")


def test_a_refusal_takes_the_refused_option_and_keeps_its_status():
    assert read("I can't answer that.", ["Yes", "No", "Refused"], "ABC") == ("C", "refused")


def test_the_span_points_into_the_response():
    response = "<think>A?</think>\n My pick is **C**."
    stated = read_written(response, "ABCD", PLANETS)
    assert (response[slice(*stated.span)], stated.rule) == ("C", "declared")


@pytest.mark.parametrize(
    "response", ["I would not choose B.", "I wouldn't pick B.", "B was wrong."]
)
def test_a_denied_option_is_not_chosen(response):
    assert read_written(response, "ABC", ["one", "two", "three"]).position is None
