import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import measurand
from measurand import Item, Subtask, Task
from measurand.session import isolation
from measurand.session.grader_check import CODES

OPEN = [
    Item(f"q{n}", f"Which word is number {n}, word{n:02}x or the other?", answers=(f"word{n:02}x",))
    for n in range(20)
]
CHOICES = [Item(f"c{n}", f"Pick {n}.", ("red", "green", "blue", "pink"), n % 4) for n in range(40)]
SUMS = [{"question": f"What is {n} + 100?", "answer": str(n + 100)} for n in range(30)]


def exact(item, response):
    return response == item.answers[0]


def task_with(grader, items=OPEN):
    return Task("t", [Subtask(items)], grader=grader)


def checked(grader, items=OPEN):
    return measurand.preview(task_with(grader, items))


def scores(result):
    return {x["reply"]: (x["value"], x["n"]) for x in result.details["grader_check"]}


def messages(result):
    return {x.code: x.message for x in result.findings if x.code in CODES}


def test_a_sound_grader_gets_no_finding_and_each_reply_has_its_score():
    result = checked(exact)
    assert messages(result) == {}
    assert scores(result) == {
        "key": (1, 20),
        "constant": (1 / 20, 20),
        **dict.fromkeys(("empty", "dont_know", "echo", "list"), (0, 20)),
    }


def test_a_constant_label_scores_chance_and_is_no_flaw():
    result = checked(None, CHOICES)
    assert messages(result) == {}
    assert (scores(result)["key"], scores(result)["constant"]) == ((1, 40), (0.25, 40))


@pytest.mark.parametrize(
    ("grader", "passing"),
    [
        (lambda item, text: text in item.answers[0], {"empty"}),
        (lambda item, text: item.answers[0] in text, {"echo", "list"}),
        (lambda item, text: exact(item, text) or "know" in text, {"dont_know"}),
        (lambda item, text: text in {x.answers[0] for x in OPEN}, {"constant"}),
    ],
)
def test_each_non_answer_that_passes_is_found(grader, passing):
    result = checked(grader)
    assert {name for name, (value, _) in scores(result).items() if value == 1} == {"key", *passing}
    assert messages(result).keys() == {"non-answer-passes"}
    assert "scores 100% on 20 items, as on item 'q" in messages(result)["non-answer-passes"]


def test_a_list_of_every_label_is_found():
    result = checked(lambda item, text: "ABCD"[item.target] in text.split(", "), CHOICES)
    assert "a list of candidates scores 100% on 40" in messages(result)["non-answer-passes"]


def test_keys_that_fail_are_named_before_the_model_is_asked_and_the_run_goes_on(capsys):
    said = []

    def model(messages):
        said.append(capsys.readouterr().err)
        return "word00x"

    result = measurand.run(task_with(lambda item, x: exact(item, x) and item.id != "q7"), model)
    assert "fails 1 of 20 keys" in " ".join(said[0].split())
    assert "item 'q7' ('word07x')" in messages(result)["key-fails"]
    assert result.estimate("accuracy").value == 1 / 20
    assert messages(measurand.score(result)) == messages(result)


def test_a_grader_may_want_its_answer_in_a_usual_form():
    assert messages(checked(lambda item, text: text == f"\\boxed{{{item.answers[0]}}}")) == {}


def test_a_grader_that_raises_on_made_up_replies_still_grades_the_run():
    task = task_with(lambda item, text: json.loads(text)["word"] == item.answers[0])
    result = measurand.run(task, lambda _: '{"word": "word03x"}')
    assert result.estimate("accuracy").value == 1 / 20
    assert "JSONDecodeError" in messages(result)["grader-raises"]
    assert messages(result).keys() == {"grader-raises"}


def test_a_grader_with_a_memory_sees_only_the_models_replies(capfd):
    seen, grades = [], iter([1] * 5 + [0] * 15)

    def grader(item, text):
        print("graded")
        seen.append(text)
        return next(grades)

    result = measurand.run(task_with(grader), lambda _: "mine")
    assert seen == ["mine"] * 20 and result.estimate("accuracy").value == 0.25
    assert capfd.readouterr().out.count("graded") == 20


def test_a_graders_files_get_no_made_up_reply():
    def appends(item, text):
        with Path("new.log").open("a") as log:
            log.write(text)
        return 1

    assert "writes files" in messages(checked(appends))["grader-not-checked"]
    with Path("open.log").open("w") as log:
        result = checked(lambda _, text: print(text, file=log, flush=True))
    assert "uses a file" in messages(result)["grader-not-checked"]
    assert not Path("new.log").exists() and Path("open.log").read_text() == ""


def test_a_grader_that_asks_a_server_asks_nothing_even_if_it_hides_errors():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()

        def asks(item, text):
            try:
                socket.create_connection(address).close()
            except Exception:
                return 0
            return 1

        assert "uses the network" in messages(checked(asks))["grader-not-checked"]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("grader", "reason"),
    [
        (lambda *_: subprocess.call([sys.executable, "-c", ""]), "runs other programs"),
        (lambda *_: sys.exit(1), "ends its process"),
    ],
)
def test_a_grader_that_cannot_be_tried_is_said_to_be_unchecked(grader, reason):
    result = checked(grader)
    assert reason in messages(result)["grader-not-checked"]
    assert "grader_check" not in result.details


def test_a_slow_grader_is_given_up(monkeypatch):
    monkeypatch.setattr(isolation, "SECONDS", 0.05)
    assert "takes over" in messages(checked(lambda *_: time.sleep(60)))["grader-not-checked"]


def test_a_judge_is_not_asked():
    asked = []
    task = Task("t", [Subtask(OPEN)], judge=lambda messages: asked.append(1) or "Verdict: correct")
    assert "grader_check" not in measurand.preview(task).details and not asked


def test_a_large_task_is_sampled_by_the_seed():
    items = [Item(str(n), "Pick.", ("red", "green"), n % 2) for n in range(1000)]
    first, again = (scores(checked(None, items)) for _ in range(2))
    assert first == again and first["key"] == (1, 200)


def test_score_and_audit_check_the_rules_too():
    scored = measurand.score([row | {"response": "7"} for row in SUMS])
    audited = measurand.audit(SUMS, lambda _: "7")
    assert scores(scored) == scores(audited) == scores(measurand.score(scored))
    assert scores(scored)["key"] == (1, 30) and messages(scored) == {}


def test_code_is_run_only_when_that_is_allowed():
    item = Item("f", "def f():\n    pass\n", kind="code", fields={"test": "f()"})
    task = Task("t", [Subtask([item])])
    assert "grader_check" not in measurand.preview(task, allow_code=True).details
    result = measurand.run(task, lambda _: "No.", allow_code=True)
    assert "the echoed question scores 100%" in messages(result)["non-answer-passes"]
