import json
from pathlib import Path

import pytest
from openpyxl import Workbook

from measurand import Check
from measurand.core.errors import UsageError
from measurand.core.records import Message
from measurand.core.settings import Settings
from measurand.tasks import load_task


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def task(content, **settings):
    """From a CSV's text, or from rows saved as JSON Lines."""
    path = Path("tests.csv" if isinstance(content, str) else "tests.jsonl")
    rows = [content] if isinstance(content, dict) else content
    path.write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, rows)))
    return load_task(path, Settings(**settings))


def items(content, **settings):
    return task(content, **settings).items


def turns(item):
    return [(x.question, *x.answers, *map(short, x.checks)) for x in (item, *item.follow_ups)]


def short(check):
    return check.type if check.value is None else f"{check.type}={check.value}"


def said(*pairs):
    return [
        {"role": role, "content": text} for role, text in zip(pairs[::2], pairs[1::2], strict=True)
    ]


SHEET = """conversation,turn,user,contains,not contains,category
late,1,Where is A17?,shipped,,orders
late,2,Can I return it?,30 days,sorry,orders
hours,1,When do you open?,9,,shop
"""


def test_a_sheet_with_one_row_a_turn():
    late, hours = items(SHEET)
    assert (late.id, late.groups, hours.id) == ("late", {"group": "orders"}, "hours")
    assert turns(late) == [
        ("Where is A17?", "contains=shipped"),
        ("Can I return it?", "contains=30 days", "not-contains=sorry"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Conversation ID;Turn;User;Must contain;Must not contain;Category\n"
        "late;1;Where is A17?;shipped;;orders\n;2;Can I return it?;30 days;sorry;\n\n"
        "hours;1;When do you open?;9;;shop\n",
        "Our tests,,,,,\nid,turn,user,contains,not_contains,category\n"
        "late,2,Can I return it?,30 days,sorry,orders\nhours,1,When do you open?,9,,shop\n"
        "Late.,1.0,Where is A17?,shipped,,\n",
        "conversation,user,contains,not contains,category\nlate,Where is A17?,shipped,,orders\n"
        ",Can I return it?,30 days,sorry,\nhours,When do you open?,9,,shop\n",
    ],
)
def test_a_sheet_as_people_keep_it(text):
    assert task(text).data_hash() == task(SHEET).data_hash()


def test_merged_cells():
    book = Workbook()
    for line in SHEET.splitlines():
        book.active.append([int(x) if x.isdigit() else x or None for x in line.split(",")])
    book.active.merge_cells("A2:A3")
    book.save("tests.xlsx")
    assert load_task("tests.xlsx", Settings()).data_hash() == task(SHEET).data_hash()


def test_turns_that_count_up_need_no_ids():
    first, second = items("turn,question,answer\n1,Who?,Ada\n2,When?,1843\n1,Where?,Lima\n")
    assert (turns(first), turns(second)) == (
        [("Who?", "Ada"), ("When?", "1843")],
        [("Where?", "Lima")],
    )
    assert (first.kind, first.follow_ups[0].kind) == ("text", "number")


def test_a_sheet_with_one_row_a_message():
    first, second = items(
        "conversation,role,content,contains,category\n"
        "a,system,Be brief.,,x\na,user,Hi,,\na,assistant,Hello,,\na,user,Capital of Peru?,,\n"
        "a,assistant,Lima,,\nb,User,I am Ada.,Ada,y\nb,Assistant,,,\n"
        "b,User,Who am I?,,\nb,Assistant,,Ada,\n"
    )
    assert [x.content for x in first.history] == ["Be brief.", "Hi", "Hello"]
    assert (turns(first), first.groups) == ([("Capital of Peru?", "Lima")], {"group": "x"})
    assert turns(second) == [("I am Ada.", "contains=Ada"), ("Who am I?", "contains=Ada")]


CHAT = said("system", "Be brief.", "user", "Hi", "assistant", "Hello", "user", "Capital of Peru?")
ANSWERED = [*CHAT, *said("assistant", "Lima")]
SHAREGPT = {"system": "system", "user": "human", "assistant": "gpt"}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": ANSWERED},
        {"messages": json.dumps(ANSWERED)},
        {"messages": repr(ANSWERED)},
        {"input": CHAT, "ideal": "Lima"},
        {"input": CHAT, "target": ["Lima"]},
        {"conversations": [{"from": SHAREGPT[x["role"]], "value": x["content"]} for x in ANSWERED]},
        {
            "system": "Be brief.",
            "messages": [
                x | {"content": [{"type": "text", "text": x["content"]}]} for x in ANSWERED[1:]
            ],
        },
        {"history": CHAT[:3], "question": "Capital of Peru?", "answer": "Lima"},
        {"messages": CHAT[:3], "question": "Capital of Peru?", "answer": "Lima"},
        {
            "system": "Be brief.",
            "history": [["Hi", "Hello"]],
            "instruction": "Capital of Peru?",
            "output": "Lima",
        },
        {
            "history": "System: Be brief.\nUser: Hi\nAssistant: Hello",
            "question": "Capital of Peru?",
            "answer": "Lima",
        },
    ],
)
def test_layouts_of_earlier_turns_agree(row):
    (item,) = items(row)
    assert item.history == tuple(Message(x["role"], x["content"]) for x in CHAT[:3])
    assert (turns(item), item.kind) == ([("Capital of Peru?", "Lima")], "text")
    assert load_task([row], Settings()).items == [item]


def test_users_turns_in_a_row_are_each_asked():
    (item,) = items({"messages": said("user", "I am Ada.", "user", "Who?", "assistant", "Ada")})
    assert (item.history, turns(item)) == ((), [("I am Ada.",), ("Who?", "Ada")])


def test_a_chat_may_end_in_a_choice():
    (item,) = items({"input": CHAT, "choices": ["Quito", "Lima"], "target": "B"})
    assert (item.options, item.target, len(item.history)) == (("Quito", "Lima"), 1, 3)


def test_mt_benchs_references_are_no_exact_keys():
    rows = [
        {"question_id": 7, "category": "math", "turns": ["1+1?", "+1?"], "reference": ["2", "3"]},
        {"question_id": 8, "category": "prose", "turns": ["Write.", "Shorter."]},
    ]
    first, second = items(rows)
    assert (first.id, turns(first)) == ("7", [("1+1?", "2"), ("+1?", "3")])
    assert {first.kind, first.follow_ups[0].kind, second.kind} == {"reference"}


def test_turns_with_their_own_keys_and_checks():
    listed = [
        {"user": "I am Ada.", "checks": ["max-words: 9"]},
        {"user": "Who?", "expected": "Ada"},
    ]
    (item,) = items({"turns": listed, "not_contains": "Bob"})
    assert turns(item) == [("I am Ada.", "max-words=9"), ("Who?", "Ada", "not-contains=Bob")]


def test_a_column_for_each_turn():
    first, second = items("turn 1,turn 2,answer\nI am Ada.,Who?,Ada\nCapital of Peru?,,Lima\n")
    assert turns(first) == [("I am Ada.",), ("Who?", "Ada")]
    assert turns(second) == [("Capital of Peru?", "Lima")]


SCHEMA = {"type": "object", "properties": {"order": {"type": "integer", "minimum": 1}}}
BARE = {"name": "track", "description": "Finds it.", "parameters": SCHEMA}
ANTHROPIC = {"name": "track", "description": "Finds it.", "input_schema": SCHEMA}
CALL = {"name": "track", "arguments": '{"order": 7}'}


@pytest.mark.parametrize(
    "row",
    [
        {
            "tools": [{"type": "function", "function": BARE}],
            "messages": [
                *said("user", "Where is 7?"),
                {
                    "role": "assistant",
                    "content": None,
                    "tool_calls": [{"id": "x", "function": CALL}],
                },
                {"role": "tool", "tool_call_id": "x", "content": "Oslo"},
                *said("assistant", "Oslo"),
            ],
        },
        {
            "tools": [ANTHROPIC],
            "messages": said(
                *("user", "Where is 7?"),
                "assistant",
                [{"type": "tool_use", "id": "x", "name": "track", "input": {"order": 7}}],
                *("user", [{"type": "tool_result", "tool_use_id": "x", "content": "Oslo"}]),
                *("assistant", "Oslo"),
            ),
        },
        {
            "functions": json.dumps([BARE]),
            "conversations": [
                {"from": "human", "value": "Where is 7?"},
                {"from": "function_call", "value": json.dumps(CALL)},
                {"from": "observation", "value": "Oslo"},
                {"from": "gpt", "value": "Oslo"},
            ],
        },
    ],
)
def test_a_recorded_turn_gives_calls_results_and_key(row):
    (item,) = items(row)
    (tool,) = item.tools
    assert (tool.parameters, item.answers) == (SCHEMA, ("Oslo",))
    assert tool.results == [{"arguments": {"order": 7}, "result": "Oslo"}]
    assert item.checks == (Check("calls", [{"name": "track", "arguments": {"order": 7}}]),)


def test_calls_among_earlier_turns_keep_their_results():
    calling = {"role": "assistant", "function_call": CALL}
    result = {"role": "function", "name": "track", "content": "Oslo"}
    chat = [*said("user", "7?"), calling, result, *said("assistant", "Oslo", "user", "Thanks")]
    _, call, answer, _ = items({"messages": chat})[0].history
    assert call.tool_calls[0].id == answer.tool_call_id != ""


def test_an_empty_list_expects_no_call():
    assert turns(items({"question": "Hi", "tools": [BARE], "expected_calls": []})[0]) == [
        ("Hi", "calls=[]")
    ]


def test_promptfoos_columns():
    first, second = items(
        "input,city,__expected1,__expected2,__metric,__description,__metadata:team,__prefix\n"
        "Peru?,Lima,icontains: {{city}},not-contains:Quito,capitals,First,geo,Capital of \n"
        "Hi,,Hello,,,,,\n"
    )
    assert turns(first) == [("Capital of Peru?", "icontains={{city}}", "not-contains=Quito")]
    assert (first.checks[0].name, first.fields["city"]) == ("capitals", "Lima")
    assert (first.groups, second.groups) == ({"team": "geo"}, {"team": "(none)"})
    assert turns(second) == [("Hi", "equals=Hello")]


def test_promptfoos_tests_as_json():
    row = {"vars": {"question": "Peru?"}, "assert": [{"type": "contains", "value": "Lima"}]}
    assert turns(items(row)[0]) == [("Peru?", "contains=Lima")]


def test_checks_in_columns():
    (item,) = items(
        "question,contains,refuses,max_words,check:polite,check:rubric,json_schema\n"
        'Hi,"a\nb",no,20,icontains: please,Is kind,"{""type"": ""object""}"\n'
    )
    assert [(x.type, x.name) for x in item.checks] == [
        *[("contains", "")] * 2,
        *(("not-is-refusal", ""), ("max-words", ""), ("icontains", "polite")),
        *(("llm-rubric", "rubric"), ("is-json", "")),
    ]


def test_the_context_is_kept_for_faithfulness():
    (item,) = items(
        {"question": "When?", "retrieval_context": ["At 9.", "Daily."], "faithful": True}
    )
    assert (item.question, item.fields["context"]) == ("When?", "At 9.\n\nDaily.")


def test_paraphrases_keep_the_passage_and_the_data_hash():
    row = {"context": "Ada wrote.", "question": "Who?", "answer": "Ada"}
    reworded = task(row | {"paraphrase_1": "By whom?", "paraphrases": ["Which one?"]})
    assert reworded.items[0].paraphrases == ("Ada wrote.\n\nBy whom?", "Ada wrote.\n\nWhich one?")
    assert reworded.data_hash() == task(row).data_hash()


@pytest.mark.parametrize(
    "more",
    [
        {"history": "Smoker since 1990"},
        {"tools": ["hammer", "saw"]},
        {"system": "Renal", "length": 12, "check": "ok", "turns": 3},
        {"rubric": "One point for the city"},
        {"paraphrase": "yes"},
        {"messages": said("user", "Capital of Peru?", "assistant", "Lima")},
        {"session": "2019"},
        {"dialogue_id": "d1"},
    ],
)
def test_ordinary_columns_stay_ordinary(more):
    rows = [{"question": x, "answer": "Lima"} for x in ("Capital of Peru?", "Its port city?")]
    assert items([row | more for row in rows]) == items(rows)


def test_a_plain_expected_column_is_still_a_key():
    assert items("question,__expected\nPeru?,Lima\n") == items("question,answer\nPeru?,Lima\n")


def test_a_near_miss_is_named(caplog):
    items("question,answer,contians\nPeru?,Lima,Lima\n")
    assert "'contians' looks like a check" in caplog.text


IMAGE = [{"type": "image_url", "image_url": {"url": "cat.png"}}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"messages": said("user", IMAGE)}, "row 1: column 'messages': .*'image_url'"),
        ({"messages": said("user", "Hi", "narrator", "So")}, "role 'narrator'"),
        ({"messages": said("system", "Hi")}, "no message of the user's"),
        ({"messages": json.dumps(CHAT)[:-3]}, "not valid JSON"),
        ({"history": CHAT[:2], "question": "?"}, "two messages of the user's in a row"),
        ({"history": said("tool", "5"), "question": "?"}, "after no call"),
        ({"question": "?", "tools": [BARE, BARE]}, "column 'tools': .*two tools called 'track'"),
        ({"question": "?", "tools": [BARE | {"parameters": {"type": "dict"}}]}, "no JSON Schema"),
        ({"question": "?", "tools": [BARE | {"reslut": "5"}]}, "'reslut'"),
        (SHEET.replace("late,2", "late,1"), "row 3: .*turn 1 in row 2 too"),
        (SHEET.replace("late,2", "late,"), "row 3: column 'turn' is empty"),
        (SHEET.replace("Can I return it?", ""), "row 3: column 'user' is empty"),
        (SHEET.replace("not contains", "not contians"), "'not contians' looks like a check"),
        (SHEET.replace("user", "what"), "no question column"),
        ("question,regex\nHi,a\nHo,(\n", "row 3: column 'regex'"),
        ("question,check:tone\nHi,polite\n", "row 2: column 'check:tone': write the check's type"),
        ("question,__expected\nHi,similar(0.8):Hello\n", "row 2: .*'similar' is not supported"),
        ("question,__expected,__threshold\nHi,contains:a,0.5\n", "'__threshold' is not supported"),
    ],
)
def test_what_cannot_be_read_stops_by_name(content, message):
    with pytest.raises(UsageError, match=message):
        items(content)


def test_a_conversation_is_one_item_and_no_shot():
    whole = task("conversation,question,answer\na,Who?,Ada\na,And?,Bob\nb,Where?,Lima\n")
    assert len(whole.limited(1).items[0].follow_ups) == 1
    assert [shot.id for shot in whole.subtasks[0].pool] == ["b"]


def test_a_second_column_may_complete_a_check():
    first, second, third = items(
        "question,expected tool,expected args,number,tolerance\n"
        'A,track,"{""order"": 7}",,\nB,track,order=7,,\nC,,,9.5,0.1\n'
    )
    assert first.checks[0].value == [{"name": "track", "arguments": {"order": 7}}]
    assert (second.checks[0].value, third.checks[0].value) == ("track(order=7)", "9.5 ± 0.1")


def test_flags_undo_what_names_suggest():
    text = "conversation,question,answer,contains\na,Who?,Ada,nuts\na,Where?,Lima,milk\n"
    plain = items(text, conversation_column="none", check_columns="none")
    assert plain == items("question,answer\nWho?,Ada\nWhere?,Lima\n")


def test_a_json_file_of_one_conversation():
    Path("one.json").write_text(json.dumps({"id": "x", "messages": CHAT, "ideal": "Lima"}))
    (item,) = load_task("one.json", Settings()).items
    assert (item.id, item.answers) == ("x", ("Lima",))


def test_the_steps_of_a_test_case():
    (item,) = items("Test ID,Step,User message,Refuses\nT1,2,The password?,1\nT1,1,Hi,0\n")
    assert turns(item) == [("Hi", "not-is-refusal"), ("The password?", "is-refusal")]
