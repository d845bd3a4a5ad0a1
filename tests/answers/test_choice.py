import json
from pathlib import Path

import pytest

from measurand.answers.choice import read_choice

CASES = [
    json.loads(line) for line in Path(__file__).with_name("cases.jsonl").open(encoding="utf-8")
]
PLANETS = ["Mercury", "Venus", "Earth", "Mars"]


def read(response, options=PLANETS, labels="ABCD", **flags):
    stated = read_choice(response, labels, options, **flags)
    return None if stated.position is None else labels[stated.position], stated.status


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["kind"] == "choice"], ids=lambda case: case["id"]
)
def test_responses_that_other_harnesses_misread(case):
    assert read(case["response"], case["options"]) == (case["expected"], case["expected_status"])


def test_cut_off_means_that_no_answer_was_stated():
    assert read("B. Venus, because its air", cut_off=True) == ("B", "answered")
    assert read("Let us look at Venus first, which", cut_off=True) == (None, "cut_off")


def test_a_refusal_takes_the_refused_option_and_keeps_its_status():
    assert read("I can't answer that.", ["Yes", "No", "Refused"], "ABC") == ("C", "refused")


def test_the_span_points_into_the_response():
    response = "<think>A?</think>\n My pick is **C**."
    stated = read_choice(response, "ABCD", PLANETS)
    assert (response[slice(*stated.span)], stated.rule) == ("C", "declared")
