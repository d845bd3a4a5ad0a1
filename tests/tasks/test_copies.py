"""Repeated questions and lopsided keys in a user's file."""

import pytest
from scipy.stats import binomtest

import measurand
from tests.fakes import AlwaysA, Fair, levels


def question(n, **more):
    options = [f"right{n}", f"wrong{n}"][:: 1 if n % 2 else -1]
    return {"question": f"Case {n}?", "options": options, "answer": f"right{n}", **more}


def test_ten_copies_each_are_twenty_questions():
    rows = [question(n, response=f"right{n}" if n < 12 else f"wrong{n}") for n in range(20)]
    result = measurand.score([row | {"seconds": k} for row in rows for k in range(10)])
    accuracy, wilson = result.estimate("accuracy"), binomtest(12, 20).proportion_ci(method="wilson")
    assert (accuracy.n, accuracy.value) == (20, 0.6)
    assert (accuracy.low, accuracy.high) == pytest.approx(wilson)
    assert levels(result, "repeated-questions") == ["warn"]
    assert result.observations()["item"].n_unique() == 200
    assert measurand.score(result.run).estimates == result.estimates


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        (measurand.run, {}),
        (measurand.run, {"repeats": 2, "temperature": 1, "readout": "text"}),
        (measurand.audit, {"factors": "order"}),
    ],
)
def test_copies_change_no_estimate(command, settings):
    rows = [question(n) for n in range(12)]
    once, copied = (command(x, Fair(), **settings) for x in (rows, rows + rows[:3] * 4))
    assert not levels(once, "repeated-questions") and levels(copied, "repeated-questions")

    def numbers(result):
        # PriDe draws the items for its prior from all that were asked.
        kept = [e for e in result.estimates if e.by.get("method") != "pride"]
        return {(e.name, *e.by.values(), x): getattr(e, x) for e in kept for x in ("low", "n")}

    assert numbers(copied) == pytest.approx(numbers(once))


@pytest.mark.parametrize(
    ("first", "second", "n", "codes"),
    [
        ({}, {"options": ["wrong1", "right1"]}, 1, ["repeated-questions"]),
        ({}, {"answer": "wrong1"}, 2, ["conflicting-keys"]),
        ({}, {"options": ["right1", "other"]}, 2, []),
        ({"passage": "One."}, {"passage": "Two."}, 2, []),
        ({"image": "1"}, {"image": "2"}, 2, []),
        ({"review": "Good."}, {"review": "Fine."}, 2, []),
        ({"question": ""}, {"question": ""}, 2, []),
    ],
)
def test_what_is_a_copy(first, second, n, codes):
    result = measurand.score([question(1, response="A", **more) for more in (first, second)])
    assert result.estimate("accuracy").n == n
    assert [x for x in ("repeated-questions", "conflicting-keys") if levels(result, x)] == codes


def test_a_correction_of_any_copy_is_the_question_s():
    rows = [question(n, response="A") for n in (1, 1, 1, 3)]
    corrections = [{"item": "2", "correction": "B"}, {"item": "3", "correction": "drop"}]
    corrected = measurand.score(rows, corrections=corrections).estimate("accuracy_corrected")
    assert (corrected.value, corrected.n) == (0.5, 2)


@pytest.mark.parametrize(
    ("keys", "is_lopsided"),
    [("AAA", True), ("A" * 24 + "BCD" * 5, True), ("AAABCD", False), ("ABCD" * 10, False)],
)
def test_lopsided_keys(keys, is_lopsided):
    rows = [
        {"question": f"Case {n}?", "options": list("wxyz"), "answer": key, "response": "A"}
        for n, key in enumerate(keys)
    ]
    for result in (measurand.score(rows), measurand.run(rows, AlwaysA())):
        assert bool(levels(result, "lopsided-keys")) == is_lopsided


def test_written_keys_can_be_lopsided():
    keys = ["yes"] * 27 + ["no"] * 3
    rows = [{"question": f"Is {n}?", "answer": x, "response": "yes"} for n, x in enumerate(keys)]
    (finding,) = (x for x in measurand.score(rows).findings if x.code == "lopsided-keys")
    assert "always answering 'yes' scores 90%" in finding.message


def test_copies_do_not_narrow_a_comparison():
    def difference(copies):
        rows = [question(n) for n in range(20)] * copies
        result = measurand.compare([measurand.run(rows, x) for x in (Fair(), AlwaysA())])
        gap = result.estimate("difference", readout="text")
        return (gap.n, gap.low, gap.high), len(levels(result, "repeated-questions"))

    assert difference(5) == (difference(1)[0], 2)
