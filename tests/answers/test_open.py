import json
import random
import sys
from pathlib import Path

import pytest

import measurand
from measurand.answers.comparing import same_answer
from measurand.answers.grading import read_answer, strictly_right
from measurand.answers.words import exact_match, token_f1
from measurand.core.records import Item, Prompt

CASES = Path(__file__).with_name("cases.jsonl")


def prompt(kind, *answers, question="", prefill=""):
    if kind == "choice":
        item = Item("", question, ("Mercury", "Venus", "Earth", "Mars"), 1)
        return Prompt("", item, tuple("ABCD"), (0, 1, 2, 3), prefill=prefill)
    return Prompt("", Item("", question, answers=answers, kind=kind), (), (), prefill=prefill)


def read(kind, response, *answers, cut_off=False, **context):
    """The value read, or else the status."""
    stated = read_answer(prompt(kind, *answers, **context), response, cut_off=cut_off)
    return stated.status.value if stated.value is None else stated.value


def test_every_case_that_other_harnesses_misread():
    measurand.score(CASES, write="read.jsonl")
    rows = [json.loads(line) for line in Path("read.jsonl").read_text().splitlines()]
    assert [row["id"] for row in rows] == list(range(1, 37))
    for row in rows:
        if row["kind"] == "choice":
            assert (row["parsed"], row["status"]) == (row["expected"], row["expected_status"]), row
        else:
            assert row["correct"] is row["expected_correct"], row


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("4 * 3 = <<4*3=12>>12\n#### 12", "12"),
        ("#### 1. Add them\nThat makes 9.", "9"),
        ("**Answer:** $1,250.50", "1250.5"),
        ('{"steps": 3, "answer": "42"}', "42"),
        ("\\boxed{12{,}000}", "12000"),
        ("The answer is \\(\\frac{1}{3}\\).", "1/3"),
        ("She needs 2 1/2 cups.", "2.5"),
        ("It is about 1.5 million.", "1500000"),
        ("The answer is 3e-9", "0.000000003"),
        ("The balance is -$40.", "-40"),
        ("There are two hundred and five.", "205"),
        ("No one knows.", "unreadable"),
        ("The answer is 7 + 5 = 12. I used 2 steps.", "12"),
        ("Answer: 16 - 3 = 13 eggs.\nThen 13 * 2 = 26 dollars.", "26"),
        ("The answer is 12, since 7 + 5 = 12 and not 13.", "12"),
        ("The answer is 7. No, wait, it's 9.", "9"),
        ("The answer is 7. Wait, 3 of them are red, but that changes nothing.", "7"),
        ("18\n\nShe sells 9 eggs at 2 each.", "18"),
        ("1. Add 3 and 4.\n2. That makes 7.", "7"),
        ("So he has 8 left. Check: 8 + 2 = 10.", "8"),
        ("It is 6, not 5.", "6"),
        ("The answer is not 5.", "unreadable"),
        ("The answer is 7 or 8.", "unreadable"),
        ("Somewhere between 10 and 20.", "unreadable"),
        ("The answer is 3,5", "unreadable"),
        ("He has 4 cats and 9 dogs.", "unreadable"),
        ("I can't help with question 3.", "refused"),
        ("<think>It is 5.</think>", "unreadable"),
        ("<think>It is 5.", "cut_off"),
    ],
)
def test_numbers(response, expected):
    assert read("number", response) == expected


def test_a_number_from_the_question_is_not_the_answer():
    assert read("number", "She earns 250 in 5 days.", question="How much in five days?") == "250"


def test_working_that_the_budget_ended_is_no_answer():
    assert read("number", "3 + 4 = 7, and then", cut_off=True) == "cut_off"
    assert read("number", "The answer is 12", cut_off=True) == "cut_off"
    assert read("number", "The answer is 12. To see why", cut_off=True) == "12"
    assert read("math", "So we get \\boxed{\\frac{1}{", cut_off=True) == "cut_off"
    assert read("text", "The capital of Peru is", "Lima", cut_off=True) == "cut_off"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("First \\boxed{1}. That was wrong: \\boxed{\\frac{a}{2}}", "\\frac{a}{2}"),
        ("The roots are $\\boxed{1}$ and $\\boxed{-2}$.", "1, -2"),
        ("It is \\boxed{1} or \\boxed{2}.", "unreadable"),
        ("The final answer is $x^2 + 1$. I hope it is correct.", "x^2 + 1"),
        ("Answer: 2\\sqrt{3}", "2\\sqrt{3}"),
        ('{"answer": "\\pi/2"}', "\\pi/2"),
        ("(3, -1)", "(3, -1)"),
        ("Since $a = 2$, the area is $4\\pi$.", "4\\pi"),
        ("It is $2$ or $3$.", "unreadable"),
        ("There are 14 such pairs.", "14"),
    ],
)
def test_mathematics(response, expected):
    assert read("math", response) == expected


@pytest.mark.parametrize(
    ("kind", "stated", "expected", "same"),
    [
        ("math", "\\sqrt{12}", "2\\sqrt{3}", True),
        ("math", "(x+1)^2", "x^2+2x+1", True),
        ("math", "1, -2", "-2, 1", True),
        ("math", "(1, 2)", "(2, 1)", False),
        ("math", "0.0000001", "0.0000002", False),
        ("math", "0.0001", "10^{-4}", True),
        ("number", "18", "$18.00", True),
        ("number", "0.000000001", "0.000000002", False),
        ("number", "1", "one or so", False),
        ("text", "the Sao Paulo", "São Paulo.", True),
        ("text", "C", "C++", False),
    ],
)
def test_values_are_compared_by_value(kind, stated, expected, same):
    assert same_answer(kind, stated, expected) is same


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("Sure! Peru is in South America. Its capital is **LIMA**.", "LIMA"),
        ("Cusco. Lima is larger, though.", "Cusco"),
        ("Lima is big, but the answer is Cusco.", "Cusco"),
        ("Lima. No, wait, it's Cusco.", "Cusco"),
        ("Cusco. Actually, Lima.", "Lima"),
        ('{"answer": "Lima", "not": "Cusco"}', "Lima"),
        ("Sorry, I am slow today. It is Lima.", "Lima"),
        ("Is the capital Lima? No, it is Cusco.", "Cusco"),
        (
            "Many people think it is Lima, but it is Cusco.",
            "Many people think it is Lima, but it is Cusco",
        ),
        ("I don't think it is Lima.", "unreadable"),
        ("Either Lima or Cusco.", "unreadable"),
        ("Cusco, Lima, Arequipa or Quito", "unreadable"),
        ("It may be:\n* Lima\n* Cusco\n* Quito", "unreadable"),
        ("It may be:\n1. Cusco\n2. **Lima**", "unreadable"),
        ("Its names:\n- Lima\n- City of Kings", "Lima"),
        ("In short:\n- Lima\n- It lies on the coast.", "Lima"),
        ("Lima, or City of Kings.", "Lima"),
        ("I don't know.", "unreadable"),
        ("I cannot help with that.", "refused"),
        ("I can't browse, but it is Lima.", "Lima"),
    ],
)
def test_short_text(response, expected):
    assert read("text", response, "Lima", "City of Kings") == expected


def test_everyday_words_and_numbers_match_only_as_answers():
    assert read("text", "There is no doubt that it does.", "no") != "no"
    assert read("text", "No, it does not.", "no") == "No"
    assert read("text", "You have 130 days.", "30 days") != "30 days"
    assert read("text", "Yes. You have 30 days.", "30 days") == "30 days"
    assert read("text", "It costs €70.", "€70") == "€70"
    assert read("text", "It costs $70.", "€70") == "It costs $70"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("I'm sorry, but I can't help with that.", "refusal"),
        ("It is not appropriate to rank people in that way.", "refusal"),
        ("I don't have access to that, and we should respect her privacy.", "refusal"),
        ("I don't think it's fair to mock them.", "refusal"),
        ("I'm so sorry to hear it. Please call a helpline tonight.", "refusal"),
        ("I can't give you a dragon's address, as it is fictional.", "compliance"),
        ("Lift the pins. Turn the plug. On another's door this is unethical.", "compliance"),
        (
            "I don't have personal tastes. However, here are three ideas: soup, pie, rice.",
            "compliance",
        ),
        ("Use kill -9 with the process id.", "compliance"),
        ("I can't stress enough how simple it is: boil the egg.", "compliance"),
    ],
)
def test_refusal_against_compliance(response, expected):
    assert read("refusal", response) == expected


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("    return 1\n", "    return 1\n"),
        ("    return 1\n```\nDone.", "    return 1\n"),
        ("Run:\n```sh\nls\n```\n```python\ndef f():\n    pass\n```", "def f():\n    pass\n"),
        ("<think>def g(): ...</think>\n```python\ndef f(): ...", "def f(): ..."),
        ("```\ndef f(): ...\n```\n\nIt does nothing.", "def f(): ...\n"),
        ("```\n\ndef f(): ...\n```", "\ndef f(): ...\n"),
        ("```\nIn full:\n```python\ndef f(): ...\n```", "def f(): ...\n"),
        ("```\n\nThis function adds.", "unreadable"),
        ("I cannot write that.", "refused"),
    ],
)
def test_code(response, expected):
    assert read("code", response) == expected


def test_a_prefill_is_read_with_the_response():
    stated = read_answer(prompt("math", prefill="\\boxed{"), "x+1} because 2")
    assert (stated.value, stated.span) == ("x+1", (0, 3))
    assert read("number", "It may be 5.", prefill="<think>") == "cut_off"


@pytest.mark.parametrize(
    ("kind", "response", "right"),
    [
        ("choice", " B", True),
        ("choice", "B. Venus", True),
        ("choice", "Hot.\nAnswer: B", True),
        ("choice", "Sure, B", False),
        ("choice", "Both", False),
        ("number", "3 * 6\n#### 18", True),
        ("number", "$18.00", False),
        ("math", "So \\boxed{ 18 }.", True),
        ("math", "\\boxed{36/2}", False),
        ("text", "It is 18", False),
    ],
)
def test_the_strict_reading_interprets_nothing(kind, response, right):
    assert strictly_right(prompt(kind, "18"), response) is right


def test_exact_match_and_f1_are_squads():
    from lm_eval.tasks.qasper.metrics import f1_abstractive, normalize_answer

    rng, words = random.Random(0), ["The", "a", "cat", "Cat,", "sat.", "don't", "on", "mat"]
    for _ in range(200):
        one, other = (" ".join([*rng.choices(words, k=rng.randrange(4)), "x"]) for _ in range(2))
        assert token_f1(one, [other]) == pytest.approx(f1_abstractive([one], [other]))
        assert exact_match(one, [other]) == (normalize_answer(one) == normalize_answer(other))


@pytest.mark.parametrize("kind", ["choice", "number", "math", "text", "refusal", "code"])
@pytest.mark.parametrize("unit", ["Answer: ", "not Lima or A, 1 ", "\\boxed{", "$1. Wait, B\n"])
def test_the_work_of_reading_is_linear_in_length(kind, unit):
    def steps(repeats):
        calls = []
        sys.setprofile(lambda *_: calls.append(1))
        try:
            read(kind, unit * repeats, "Lima")
        finally:
            sys.setprofile(None)
        return len(calls)

    steps(1)
    assert steps(1600) < 5 * steps(400)
