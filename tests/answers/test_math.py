import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import measurand
from measurand.answers import math_values
from measurand.answers.math_comparing import match_math, math_group
from measurand.answers.stated import Match
from tests.answers.test_open import prompt, read_answer

LINES = Path(__file__).with_name("math_cases.txt").read_text("utf-8").splitlines()[1:]
CASES = [line.replace("⏎", "\n").split(" | ", 2) for line in LINES]


def graded(key, response):
    stated = read_answer(prompt("math", key), response)
    return stated, Match(False) if stated.value is None else match_math(stated.value, [key])


@pytest.mark.parametrize(("label", "key", "response"), CASES)
def test_cases(label, key, response):
    assert graded(key, response)[1].right is (label == "right")


@pytest.mark.parametrize(
    ("stated", "key", "expected"),
    [
        ("2t", "2", Match(False)),
        (r"\pi r^2 h", r"\pi r^2", Match(False)),
        (r"5\text{ cm}", r"5\text{ km}", Match(False)),
        (r"\frac{1}{200!}", r"\frac{1}{201!}", Match(False)),
        (r"(1+\sqrt2)(1-\sqrt2)+1", "0", Match(True)),
        ("0.333333", "1/3", Match(True, doubtful=True)),
        ("1.41", r"\sqrt2", Match(False, doubtful=True)),
        (r"100\text{ cm}", r"1\text{ m}", Match(False, doubtful=True)),
        (r"\unknown{3}", "3", Match(False, doubtful=True)),
    ],
)
def test_what_the_rules_cannot_tell_is_doubtful(stated, key, expected):
    assert match_math(stated, [key]) == expected


def test_equal_answers_share_a_group():
    halves = ["1/2", "0.5", r"\frac{\sqrt{4}}{4}", "x = ½", r"0.5\text{ cm}", r"\sin(\pi/6)"]
    assert len(set(map(math_group, halves))) == 1
    assert len({math_group(rf"\frac{{\sqrt{{{n}}}}}{{7}}") for n in range(20)}) == 20


def test_plain_numbers_and_equal_strings_need_no_worker(monkeypatch):
    monkeypatch.delattr(math_values, "_evaluated")
    assert match_math("1,250.0", [r"\frac{2500}{2}"]).right
    assert match_math(r"\sqrt{17} + y", [r"\sqrt{17}+y"]).right


def test_a_comparison_that_times_out_is_missing_and_is_tried_once(monkeypatch):
    stops, stop = [], math_values._stop
    monkeypatch.setattr(math_values, "SECONDS", 1.0)
    monkeypatch.setattr(math_values, "_stop", lambda: stops.append(1) or stop())
    stop()
    tower = "9^{9^{9^9}}"
    with ThreadPoolExecutor(2) as pool:
        matches = list(pool.map(lambda key: match_math(tower, [key]), "123"))
    assert matches == [Match(None)] * 3

    answers = [tower, tower, tower, "1/2", "0.5", "3"]
    rows = [
        {"id": 0, "question": "q", "answer": "1/2", "response": rf"\boxed{{{x}}}"} for x in answers
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = measurand.score("rows.jsonl", kind="math")
    assert result.estimate("majority_accuracy").value == 1
    assert result.estimate("pass_at_k", k="1").value == pytest.approx(2 / 3)
    assert len(stops) == 1
    stop()


def test_a_script_needs_no_main_guard():
    Path("script.py").write_text(
        "from measurand.answers.math_comparing import match_math\n"
        "print(match_math('sqrt(8)', ['2 sqrt(2)']).right)"
    )
    done = subprocess.run(
        [sys.executable, "-W", "error", "script.py"], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("True\n", "")
