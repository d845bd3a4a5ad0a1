"""Seeded properties of our readers of tool calls, checks and experiment files."""

import json
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import measurand
from measurand import UsageError
from tests.fakes import questions

seeded = settings(
    max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
text = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=12)
scalars = st.none() | st.booleans() | st.integers(-(10**6), 10**6) | text
values = st.recursive(
    scalars, lambda x: st.lists(x, max_size=3) | st.dictionaries(text, x, max_size=3), max_leaves=6
)
TOOL = {"name": "look_up", "parameters": {"type": "object"}}
FORMS = [
    lambda x: f"<tool_call>{json.dumps({'name': 'look_up', 'arguments': x})}</tool_call>",
    lambda x: f"```json\n{json.dumps({'name': 'look_up', 'arguments': x}, indent=1)}\n```",
    lambda x: f"[look_up({', '.join(f'{name}={value!r}' for name, value in x.items())})]",
]


@settings(seeded, max_examples=6)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), values), min_size=8, max_size=8))
def test_a_call_is_read_back_in_any_written_form(arguments):
    cases = [(form, own) for form in FORMS for own in arguments]
    rows = [{"question": f"Case {n}", "tools": [TOOL]} for n in range(len(cases))]
    replies = {f"Case {n}": form(own) for n, (form, own) in enumerate(cases)}
    table = measurand.run(rows, lambda turns, tools: replies[turns[-1]["content"]]).observations()
    read = [json.loads(json.loads(x)[0]["function"]["arguments"]) for x in table["tool_calls"]]
    assert read == [own for _, own in cases]


TYPES = "contains icontains-any regex is-json number max-words word-count calls ifeval faithful"


@seeded
@given(st.sampled_from(TYPES.split()), st.sampled_from(["", "not-"]), values)
def test_any_check_is_accepted_or_gets_a_message(kind, negation, value):
    for check in ({"type": negation + kind, "value": value}, f"{negation}{kind}: {value}"):
        with suppress(UsageError):
            result = measurand.preview([{"question": "Hello", "checks": [check]}])
            assert result.details["prompts"]


KEYS = st.sampled_from(["model", "label", "task", "shots", "checkpoints", "step", "system"])
entries = st.sampled_from(["bot", "questions.csv"]) | st.dictionaries(KEYS, values, max_size=2)


@seeded
@given(
    st.sampled_from(["format", "models", "tasks", "settings", "cross"]),
    values | entries | st.lists(entries),
)
def test_any_experiment_file_is_planned_or_gets_a_message(key, value):
    model = {"model": "openai:m", "base_url": "http://127.0.0.1:1/v1"}
    document = {"format": 1, "models": [model], "tasks": [questions(count=2)], key: value}
    if key == "models":
        # A bare name would be looked up on the hub.
        listed = value if isinstance(value, list) else [value]
        document[key] = [
            {**x, **model} if isinstance(x, dict) else {**model, "label": x} for x in listed
        ]
    Path("experiment.yaml").write_text(json.dumps(document))
    with suppress(UsageError):
        assert measurand.run("experiment.yaml", dry_run=True).details["cost"]
