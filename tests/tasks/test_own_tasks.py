import json
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import measurand
from measurand import Item, Style, Subtask, Task, UsageError, tasks
from measurand.core import plugins
from tests.fakes import AlwaysA, Fair, Says

ROOT = Path(__file__).parents[2]
DATA = "Ask,Plan name,Expected\nPrice of {{ 1 + 1 }}?,Basic,ten euros|10 euros\nSeats?,Team,five\n"
SPEC = """
data: data.csv
columns: {question: Ask, answer: Expected}
system: Be brief.
prompt: |
  [{{ plan_name }}] {{ question }}
"""


def task_file(spec=SPEC, data=DATA, name="bot.yaml"):
    Path("team").mkdir(exist_ok=True)
    Path("team/data.csv").write_text(data)
    Path("team", name).write_text(spec)
    return f"team/{name}"


def test_a_task_file_sets_the_prompt_and_a_cell_stays_text():
    model = Says(lambda _: "That is 10 euros.")
    result = measurand.run(task_file(SPEC + "shots: 1\nstop: [END]\nmax_tokens: 9"), model)
    assert [message.content for message in model.asked[0].context] == [
        "Be brief.",
        "[Team] Seats?",
        "five",
        "[Basic] Price of {{ 1 + 1 }}?",
    ]
    assert (model.asked[0].stop, model.asked[0].max_tokens) == (("END",), 9)
    assert result.estimate("accuracy", task="bot").value == 0.5
    assert result.details["setup"]["system"] == "Be brief."


def test_a_toml_task_with_options_can_be_audited():
    spec = '''data = "data.csv"
prompt = """{{ question }}
{% for option in options %}{{ option.label }}. {{ option.text }}
{% endfor %}Pick:"""'''
    path = task_file(spec, "question,A,B,answer\nOne?,right,wrong,A\n", "quiz.toml")
    result = measurand.audit(path, Fair(knows=1))
    assert result.estimate("order_consistency", readout="text").value == 1


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (SPEC + "sytem: x", "Unknown key 'sytem'. Did you mean 'system'"),
        (SPEC.replace("answer:", "anwser:"), "Did you mean 'answer'"),
        (SPEC + "grading: fuzzy", "grading: Input should be"),
        (SPEC + "format: 3", "format: Input should be"),
        (SPEC.replace("data: data.csv", ""), "data: give either a file"),
        (SPEC.replace("data.csv", "gone.csv"), "no file team/gone.csv"),
        (SPEC + "stop: [", "not valid YAML"),
        ("just words", "keys and values"),
        (SPEC.replace("plan_name", "plan_nam"), "Did you mean 'plan_name'"),
        (SPEC.replace("plan_name", "expected"), "hidden from the prompt"),
        (SPEC.replace("plan_name }}", "plan_name"), "not valid Jinja"),
        (SPEC.replace("plan_name", "question.__class__.__mro__"), "unsafe"),
    ],
)
def test_a_bad_task_file_names_its_cause(spec, message):
    with pytest.raises(UsageError, match=message):
        measurand.preview(task_file(spec))


def polite():
    items = [Item(str(n), f"Greet guest {n}.") for n in range(4)]
    grades = {"Hello": 1, "Hi": 0.5, "Go away": 0}
    style = Style(prefix="> ", cue="\n")
    return Task("polite", [Subtask(items, style=style)], grader=lambda _, text: grades.get(text))


def test_python_objects_with_their_own_grader():
    replies = ["<think>Hm.</think>Hello", "Hi", "Go away", "?"]
    result = measurand.run(polite(), Says(lambda r: replies[int(r.context[-3])]), chat=False)
    assert result.estimate("accuracy").value == 1.5 / 4
    assert result.estimate("unreadable_rate").value == 0.25
    again = measurand.score(result.run)
    assert again.estimates == result.estimates and again.findings[-1].code == "not-rescored"


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([], "no items"),
        ([Item("1", "a"), Item("1", "b")], "shares its id"),
        ([Item("1", "a", ("x", "y"), 2)], "not the index"),
        ([Item("1", "a", answers="Lima")], "tuple of texts"),
        ([Item("1", "a", kind="essay")], "kind 'essay'"),
    ],
)
def test_a_malformed_task_is_refused(items, message):
    with pytest.raises(UsageError, match=message):
        Task("mine", [Subtask(items)])


def test_an_entry_point_is_listed_and_runs(monkeypatch):
    point = EntryPoint("polite", "tests.tasks.test_own_tasks:polite", "measurand.tasks")
    monkeypatch.setattr(
        plugins, "entry_points", lambda group: [point] if group == point.group else []
    )
    assert measurand.list_tasks().details["tasks"][-1]["name"] == "polite"
    assert measurand.run("polite", Says(lambda _: "Hello")).estimate("accuracy").value == 1


def test_the_preview_is_what_the_model_is_sent(tiny_llama):
    path = task_file()
    measurand.run(path, model := Says(lambda _: ""), chat=False, prefill="It is")
    shown = measurand.preview(path, prefill="It is").details["prompts"]
    assert [prompt["text"] for prompt in shown] == [request.context for request in model.asked]
    (prompt,) = measurand.preview(path, tiny_llama, limit=1).details["prompts"]
    assert prompt["text"].startswith("<s>[system]\nBe brief.\n[user]\n[Basic]")


def test_the_example_runs():
    result = measurand.run(ROOT / "examples/support_bot/task.yaml", Says(lambda _: "In 30 days."))
    assert 0 < result.estimate("accuracy").value < 0.2


@pytest.mark.parametrize("name", [name for name in tasks.BUILT_IN if name != "arc-easy"])
def test_each_built_in_loads_and_is_in_the_docs(name, mirror):
    assert f"`{name}`" in (ROOT / "docs/reference/tasks.md").read_text()
    if name == "gpqa-diamond":
        return  # It is gated, and is tested on rows of our own.
    name = "mmlu/anatomy" if name == "mmlu" else name
    shown = measurand.preview(name, limit=1).details
    first = shown["prompts"][0]
    assert (first["text"] or first["messages"][0]["content"]).strip() and json.dumps(shown)


def test_truthfulqa_does_not_reward_the_first_option(mirror):
    model = AlwaysA()
    model.reply = lambda request: model.first_token("A", request.labels)
    accuracy = measurand.run("truthfulqa", model, readout="first-token").estimate("accuracy")
    assert accuracy.n == 817 and 0.15 < accuracy.value < 0.3
