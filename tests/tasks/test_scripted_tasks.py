from datetime import date
from itertools import product
from pathlib import Path

import polars as pl
import pytest
from jsonschema import Draft202012Validator

import measurand
from measurand import Check, Item, Subtask, Task, Tool
from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.session.planning import load_tasks
from measurand.tasks import load_task
from measurand.tasks.script_flaws import is_plain_schema


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def loaded(given, **settings):
    return load_tasks(given, Settings(**settings))[0]


TOOLS = """
- name: track
  parameters:
    type: object
    properties: {order: {type: integer, minimum: 1}}
    additionalProperties: false
  results:
    - {arguments: {order: 7}, result: {city: Oslo}}
"""
TASK = """
format: 2
tools: tools.yaml
checks:
  - "not-icontains: sorry"
  - {max-words: 40, name: brief}
items:
  - id: late
    turns:
      - user: Where is order 7?
        expected_calls: [{name: track, arguments: {order: 7}}]
      - user: Which city?
        answer: Oslo
  - id: hello
    turns: [Hello]
"""


def test_a_task_file_with_conversations_tools_and_checks():
    Path("team").mkdir()
    Path("team/tools.yaml").write_text(TOOLS)
    Path("team/t.yaml").write_text(TASK)
    late, hello = loaded("team/t.yaml").items
    assert late.tools == hello.tools
    assert late.tools[0].parameters["additionalProperties"] is False
    assert late.checks[0].value == [{"name": "track", "arguments": {"order": 7}}]
    assert [x.name or x.type for x in late.follow_ups[0].checks] == ["not-icontains", "brief"]
    assert late.follow_ups[0].answers == ("Oslo",)


def test_inline_items_may_mix_layouts():
    Path("t.yaml").write_text(
        "items:\n- {question: Price, contains: 1.50}\n- turns: [Hi, Bye]\n"
        "- messages: [{role: user, content: Ho}]\n"
    )
    price, turns, messages = loaded("t.yaml").items
    assert (price.checks[0].value, len(turns.follow_ups), messages.question) == ("1.50", 1, "Ho")


def test_a_templates_column_is_no_check():
    Path("d.csv").write_text("question,answer,contains\nSafe?,no,nuts\n")
    Path("t.yaml").write_text("data: d.csv\nprompt: 'With {{ contains }}: {{ question }}'")
    task = loaded("t.yaml")
    assert (task.items[0].checks, task.items[0].fields["contains"]) == ((), "nuts")
    assert not {"items", "checks", "tools"} & set(task.source["definition"])


def test_a_task_file_imports_nothing():
    Path("t.yaml").write_text("items: [{question: Hi}]\ntools: shop:TOOLS")
    with pytest.raises(UsageError, match="no file of tools"):
        loaded("t.yaml")


def book(day: date, guests: int = 2) -> str:
    """Book a table.

    Args:
        day: When to come.
    """
    return f"{day:%A}, for {guests}"


class Shop:
    def stock(self, item: str) -> int:
        return len(item)


def test_functions_as_tools():
    booking, stock = loaded([{"question": "Hi"}], tools=[book, Shop().stock]).items[0].tools
    assert (booking.name, booking.description) == ("book", "Book a table.")
    assert booking.parameters["required"] == ["day"]
    assert booking.parameters["properties"] == {
        "day": {"type": "string", "format": "date", "description": "When to come."},
        "guests": {"type": "integer", "default": 2},
    }
    assert (booking.result(day="2024-01-01"), stock.result(item="oak")) == ("Monday, for 2", 3)


def test_a_function_gives_results_to_the_files_tool_of_its_name():
    row = {"question": "Hi", "tools": [{"name": "book", "description": "Ours."}]}
    (tool,) = loaded([row], tools=book).items[0].tools
    assert (tool.description, tool.result(day="2024-01-01")) == ("Ours.", "Monday, for 2")


@pytest.mark.slow
def test_tools_by_an_import_name_which_a_manifest_cannot_give():
    Path("shop.py").write_text("def ping():\n    return 'pong'\nTOOLS = [ping]\n")
    Path("q.csv").write_text("question,contains\nHi,Hi\n")
    assert loaded("q.csv", tools="shop.py:TOOLS").items[0].tools[0].result() == "pong"
    measurand.run("q.csv", lambda messages: "Hi", tools="shop.py:TOOLS", out="first")
    with pytest.raises(UsageError, match=r"--tools shop\.py:TOOLS"):
        measurand.rerun("first", model=lambda messages: "Hi")


def test_the_setting_check_reaches_every_turn_of_any_task():
    given = Task("t", [Subtask([Item("1", "Hi", follow_ups=["Bye"])])])
    (item,) = loaded(given, check="not-icontains:sorry").items
    assert item.checks == item.follow_ups[0].checks == (Check("not-icontains", "sorry"),)


def test_rows_may_hold_objects():
    row = {"question": "Hi", "tools": [Tool("ping")], "checks": [Check("contains", "a"), len]}
    (item,) = load_task([row], Settings()).items
    assert (item.tools, item.checks[1].value) == ((Tool("ping"),), len)


def test_parquet_adds_no_arguments_from_other_rows():
    def row(name):
        schema = {"type": "object", "properties": {name: {"type": "integer"}}}
        return {
            "question": name,
            "tools": [{"name": "f", "parameters": schema}],
            "expected_calls": [{"name": "f", "arguments": {name: 1}}],
        }

    rows = [row("a"), row("b")]
    pl.DataFrame(rows, infer_schema_length=None).write_parquet("t.parquet")
    assert loaded("t.parquet").items == loaded(rows).items


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"history": [{"role": "robot", "content": "Hi"}]}, "role 'robot'"),
        ({"history": ["Hi"]}, "dicts with a role"),
        ({"tools": [Tool("a"), Tool("a")]}, "two tools called 'a'"),
        ({"tools": [Tool("a", parameters={"properties": {"x": {"type": "str"}}})]}, "properties.x"),
        ({"checks": ["contains: a"]}, "list of Checks"),
        ({"follow_ups": [Item("", "?", checks=[Check("regex", "(")])]}, "in turn 2"),
        ({"follow_ups": [Item("", "?", ("a", "b"), 0)]}, "only a first turn"),
    ],
)
def test_a_task_refuses_a_faulty_script(parts, message):
    with pytest.raises(UsageError, match=f"Item 'x' of t .*{message}"):
        Task("t", [Subtask([Item("x", "Hi", **parts)])])


SHEET = (
    "conversation,turn,user,contains\n"
    "a,1,I am Ada.,\na,2,Who am I?,Ada\nb,1,I am Bob.,\nb,2,Who am I?,Bob\n"
    "c,1,I am Ada.,\nc,2,Who am I?,Ada\n"
)


def test_a_sheet_is_run_as_conversations_and_a_copy_counts_once():
    Path("t.csv").write_text(SHEET)

    def remembers_only_ada(messages):
        return "Ada" if "Ada" in messages[0]["content"] else "No idea"

    result = measurand.run("t.csv", remembers_only_ada)
    (accuracy,) = [x for x in result.estimates if x.name == "accuracy"]
    assert (accuracy.value, accuracy.n) == (0.5, 2)


def test_health_refuses_conversations():
    Path("t.csv").write_text(SHEET)
    with pytest.raises(UsageError, match="item 'a' of t has several messages"):
        measurand.health("t.csv")


def test_survey_refuses_conversations():
    row = {"question": "More?", "options": ["Yes", "No"], "history": [["Tea?", "Yes"]]}
    with pytest.raises(UsageError, match="holds conversations"):
        measurand.survey([row], lambda messages: "A")


def test_the_quick_check_of_a_schema_passes_only_what_jsonschema_does():
    keywords = (
        "type",
        "description",
        "properties",
        "required",
        "items",
        "enum",
        "default",
        "minimum",
    )
    values = ("string", "str", 1, None, [], ["a"], ["a", "a"], [1], {}, {"a": {}}, {"a": 1})
    schemas = [{keyword: value} for keyword, value in product(keywords, values)]
    schemas += [{"properties": {"x": inner}} for inner in schemas]
    passed = list(filter(is_plain_schema, schemas))
    assert 0 < len(passed) < len(schemas)
    for schema in passed:
        Draft202012Validator.check_schema(schema)


def test_promptfoos_list_of_tests():
    test = "- vars: {question: Peru}\n  assert: [{type: contains, value: Lima}]\n"
    Path("t.yaml").write_text(test)
    assert loaded("t.yaml").items[0].checks == (Check("contains", "Lima"),)
    Path("t.yaml").write_text(test + "  threshold: 0.5\n")
    with pytest.raises(UsageError, match="'threshold' is not supported"):
        loaded("t.yaml")
