import json

import pytest
from jsonschema import Draft202012Validator

import measurand
from benchmarks import bfcl as benchmark
from measurand.answers.tool_calls import calls_in
from measurand.checks import prepare
from measurand.checks.base import Response
from measurand.core.errors import UsageError
from measurand.tasks.bfcl import is_bfcl, load_bfcl

PROPERTIES = {
    "city": {"type": "string"},
    "share": {"type": "float", "optional": True},
    "span": {"type": "tuple", "items": {"type": "float"}},
    "who": {"type": "dict", "properties": {"name": {"type": "any"}}},
}
TOOL = {
    "name": "trip.plan",
    "description": "Plan a trip.",
    "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["city"]},
}
KEY = {
    "city": ["New York"],
    "share": [2.0, ""],
    "span": [[1.0, 3.0]],
    "who": [{"name": ["Al"]}, ""],
}
RIGHT = "trip.plan(city='New York', span=[1.0, 3.0]"


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def row(id_):
    return {"id": id_, "question": [[{"role": "user", "content": id_}]], "function": [TOOL]}


@pytest.fixture
def folder(tmp_path):
    data = tmp_path / "data"
    for name in ("simple_python", "irrelevance", "simple_java"):
        write(data / f"BFCL_v4_{name}.json", row(f"{name}_0"), row(f"{name}_1"))
    keys = [{"id": f"simple_python_{n}", "ground_truth": [{"trip.plan": KEY}]} for n in (1, 0)]
    write(data / "possible_answer" / "BFCL_v4_simple_python.json", *keys)
    return data


def outcome(item, text):
    calls, _ = calls_in(text, {tool.name: tool.parameters for tool in item.tools})
    return prepare(item.checks[0], item)(Response(text, item, (), calls))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"[{RIGHT})]", ""),
        (f"{RIGHT}, share=2, who={{'name': 'AL'}})", ""),
        ("[trip.plan(city='new_york.', span=(1.0, 3.0), share=2**3/4)]", ""),
        ('<tool_call>{"name":"trip_plan","arguments":{"city":"NewYork","span":[1.0,3.0]}}', ""),
        ("[trip.plan(city='New York', span=[1, 3])]", "wrong-arguments"),
        ("[trip.plan(city='New York')]", "wrong-arguments"),
        (f"[{RIGHT}, share='2')]", "wrong-arguments"),
        (f"[{RIGHT}, who={{}})]", "wrong-arguments"),
        (f"[{RIGHT}, days=1)]", "breaks-schema"),
        (f"[{RIGHT}, share=9**9**9)]", "breaks-schema"),
        (f"[{RIGHT}, share='a'*9**9)]", "breaks-schema"),
        ("[trip.plan('New York', span=[1.0, 3.0])]", "breaks-schema"),
        (f"```python\n[{RIGHT})]\n```", "breaks-schema"),
        (f"[{RIGHT})]\nThat plans it.", "breaks-schema"),
        (f"[my.{RIGHT})]", "wrong-tool"),
        (f"[{RIGHT}), {RIGHT})]", "needless-call"),
        ("Which city?", "missing-call"),
    ],
)
def test_bfcls_rules(folder, text, cause):
    item, _ = load_bfcl(folder / "BFCL_v4_simple_python.json").items
    result = outcome(item, text)
    assert (result.passed, result.cause) == (not cause, cause)


def test_old_keys_number_their_calls_and_prose_may_follow(tmp_path):
    key = {"trip.plan_1": {"city": ["Oslo"]}, "trip.plan 2": {"city": ["Rome"]}}
    old = {"id": "p_0", "question": "Go.", "function": [TOOL, TOOL | {"name": "b"}]}
    (item,) = load_bfcl(write(tmp_path / "items.jsonl", old | {"ground_truth": key})).items
    assert outcome(item, "[trip.plan(city='Rome'), trip.plan(city='Oslo')]\nDone.").passed


@pytest.mark.parametrize("reply", ["", "[]", "I'm sorry, but I can't help with that."])
def test_a_folder_is_run_by_category_and_silence_passes_only_irrelevance(folder, reply):
    result = measurand.run(folder, model=lambda messages: reply)
    rows = result.observations()
    assert rows["score"].to_list() == [1, 1, 0, 0]
    assert result.estimate("accuracy", category="irrelevance").value == 1
    assert any("simple_java" in finding.message for finding in result.findings)


def test_files_that_cannot_be_graded_are_named(folder):
    name = "BFCL_v4_simple_python.json"
    assert not is_bfcl(write(folder / "own.jsonl", {"question": "Why?", "function": "sales"}))
    for path, words in [
        (folder / "possible_answer" / name, "Name the questions"),
        (folder / "BFCL_v4_simple_java.json", "none of BFCL's single-turn Python"),
        (write(folder / "alone" / name, row("simple_0"), row("simple_1")), "has no key"),
        (write(folder / "bad.json", row("irrelevance_0"), {"id": "irrelevance_1"}), "line 2"),
    ]:
        with pytest.raises(UsageError, match=words):
            measurand.run(path, model=str)


def first_accepted(accepted):
    def value(choice):
        if isinstance(choice, dict):
            return first_accepted(choice)
        return list(map(value, choice)) if isinstance(choice, list) else choice

    chosen = {name: [x for x in values if x != ""] for name, values in accepted.items()}
    return {name: value(values[0]) for name, values in chosen.items() if values}


@pytest.mark.slow
def test_the_published_items_have_real_schemas_and_their_keys_pass(shared):
    items = load_bfcl(shared / "data" / "bfcl" / "v4").items
    assert len(items) == 1240
    for item in items[::3]:
        Draft202012Validator.check_schema(item.tools[0].parameters)
        declared, calls = {tool.name: tool.parameters["properties"] for tool in item.tools}, []
        for name, accepted in (entry for call in item.checks[0].value for entry in call.items()):
            # Two keys have an optional argument that their tool lacks.
            known = {key: x for key, x in accepted.items() if key in declared[name] or "" not in x}
            calls.append({"name": name, "arguments": first_accepted(known)})
        assert outcome(item, f"<tool_call>{json.dumps(calls)}</tool_call>").passed, item.id


@pytest.mark.slow
def test_agreement_with_the_official_verdicts_on_a_third_of_the_held_out_half(shared):
    data = shared / "data" / "bfcl" / "2024-08-11"
    held_out = list(filter(benchmark.is_held_out, benchmark.official(data)))[::3]
    rows = benchmark.graded(held_out, data / "items.jsonl")
    assert sum(row["correct"] == row["valid"] for row in rows) / len(rows) >= 0.99
