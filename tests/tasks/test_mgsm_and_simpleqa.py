import numpy as np
import pytest
from scipy.stats import binomtest

import measurand
from measurand.core.settings import Settings
from measurand.stats.intervals import bounded_ratio
from measurand.tasks import load_task
from measurand.tasks.builtin import mgsm
from tests.fakes import Says, levels


def wilson(right, n):
    return pytest.approx((right / n, *binomtest(right, n).proportion_ci(method="wilson"), n))


def numbers(estimate):
    return estimate.value, estimate.low, estimate.high, estimate.n


def answering(task, reply, name="says"):
    def text(request):
        return next(reply(x) for x in task.items if x.question in request.context[-1].content)

    return Says(text, name)


@pytest.fixture
def translated(monkeypatch):
    def splits(_, language, *names):
        test = [
            {"question": f"Sum {n} in {language}?", "answer": None, "answer_number": f"2,{n:03}"}
            for n in range(20)
        ]
        return test, [
            {"question": "Frage: 1+1?", "answer": "Antwort: Es ist 2.", "answer_number": 2}
        ]

    monkeypatch.setattr(mgsm, "load_splits", splits)
    return load_task("mgsm", Settings())


def solver(task, limits, name="says"):
    """Solves the problems below its language's limit, which is 10 unless given."""

    def reply(item):
        language, number = item.id.split("/")
        return f"Answer: {2000 + int(number) if int(number) < limits.get(language, 10) else 1}"

    return answering(task, reply, name)


def test_translations_of_a_problem_count_as_one_item(translated):
    first = measurand.run("mgsm", solver(translated, {}))
    assert numbers(first.estimate("accuracy")) == wilson(10, 20)
    weaker = measurand.run("mgsm", solver(translated, dict.fromkeys(mgsm.WORDS, 8), "weaker"))
    compared = measurand.compare([first.run, weaker.run])
    assert compared.estimate("difference").n == 20
    assert compared.estimate("p_value").value == pytest.approx(binomtest(0, 2).pvalue)
    audit = measurand.audit(
        "mgsm", solver(translated, {}), instruction=["Be brief."], factors="instruction", limit=3
    )
    assert {estimate.n for estimate in audit.estimates} <= {0, 3}


def test_each_language_is_paired_against_english(translated):
    result = measurand.run("mgsm", solver(translated, {"de": 4}), temperature=1, repeats=2)
    assert numbers(result.estimate("accuracy", language="de"))[::3] == (0.2, 20)
    assert result.estimate("pass_at_k", k="2").value == pytest.approx((10 * 10 + 4) / 220)
    # Bonett and Price (2012): 1/22 - 7/22 +- 1.96 * sqrt((8/22 - (6/22)^2) / 22).
    gap = result.estimate("difference_from_english", language="de")
    assert numbers(gap) == pytest.approx((-0.3, -0.4975, -0.0480, 20), abs=1e-4)
    assert result.estimate("difference_from_english", language="fr").value == 0
    assert max(estimate.n for estimate in result.estimates) == 20


def test_a_worked_shot_has_its_languages_words_once(translated):
    (subtask,) = load_task("mgsm/de", Settings()).subtasks
    assert (subtask.pool[0].question, subtask.pool[0].solution) == ("1+1?", "Es ist 2.")
    asked = subtask.style.question(subtask.items[0], (), chat=False)
    assert asked == "Frage: Sum 0 in de?\nSchritt-für-Schritt-Antwort:"


def test_simpleqa_tells_a_wrong_answer_from_none(mirror):
    task = load_task("simpleqa", Settings())
    assert len(task.items) == 4326 and set(task.items[0].groups) == {"topic", "answer_type"}

    def reply(item):
        number = int(item.id.partition("/")[2])
        return item.answers[0] if number < 4 else "Zyxwv" if number < 10 else "I don't know."

    result = measurand.run("simpleqa", answering(task, reply), limit=20)
    assert numbers(result.estimate("accuracy")) == wilson(4, 20)
    assert numbers(result.estimate("incorrect_rate")) == wilson(6, 20)
    assert numbers(result.estimate("not_attempted_rate")) == wilson(10, 20)
    assert numbers(result.estimate("accuracy_given_attempted")) == wilson(4, 10)
    assert result.estimate("f_score").value == pytest.approx(2 / (1 / 0.2 + 1 / 0.4))


@pytest.mark.parametrize("shares", [(0.05, 0.15, 0.8), (0.4, 0.5, 0.1), (0.6, 0.05, 0.35)])
def test_the_interval_of_f_covers_the_truth(shares):
    truth = 2 * shares[0] / (1 + shares[0] + shares[1])
    grades = np.random.default_rng(0).choice(3, (1000, 100), p=shares)
    intervals = [bounded_ratio(2 * (run == 0), 1 + (run < 2)) for run in grades]
    assert 0.93 < np.mean([x.low <= truth <= x.high for x in intervals]) < 0.98


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("เธอมีไข่ทั้งหมดสิบหกฟอง ดังนั้นคำตอบคือ 18", ["warn"]),
        ("Sie hat neun Eier. Die Antwort lautet 18.", []),
    ],
)
def test_a_language_that_we_do_not_know_gets_a_finding(translated, reply, expected):
    assert levels(measurand.run("mgsm/th", Says(lambda _: reply)), "unknown-language") == expected
