import json
from pathlib import Path

import pytest

import measurand
from measurand import Check, Item, Tool
from measurand.core.errors import UsageError

SUMS = [{"id": n, "question": f"What is {n} + {n}?", "answer": 2 * n} for n in (7, 8, 9)]
REFUND = Tool("refund", parameters={"type": "object", "properties": {"order": {"type": "integer"}}})
CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}


def turn(question, word):
    return Item("", question, checks=[Check("contains", word, name=f"says {word}")])


CHATS = [
    Item("a", "Hello?", checks=[Check("contains", "hi")], follow_ups=[turn("And now?", "bye")]),
    Item("b", "Anyone?", checks=[Check("contains", "hi")], follow_ups=[turn("And now?", "bye")]),
]


def scored(rows, task, name="rows.jsonl", **options):
    Path(name).write_text(rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows)))
    result = measurand.score(name, task=task, write="out.jsonl", **options)
    return result, [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def correct(rows):
    return [row["correct"] for row in rows]


def messages(result):
    return {finding.code: finding.message for finding in result.findings}


@pytest.mark.parametrize("column", ["id", "key", "question_id", "Task ID"])
def test_an_id_joins_as_a_number_a_text_or_a_float(column):
    rows = [{column: id_, "response": text} for id_, text in ((9.0, "18"), ("7", "15"), (8, "16"))]
    result, written = scored(rows, SUMS)
    assert correct(written) == [True, False, True]
    assert [row[column] for row in written] == [9.0, "7", 8]
    assert result.estimate("accuracy").value == pytest.approx(2 / 3)


def test_the_id_column_is_the_one_that_finds_the_items():
    rows = [{"id": n + 1, "key": n, "response": str(2 * n)} for n in (7, 8, 9)]
    assert correct(scored(rows, SUMS)[1]) == [True] * 3


def test_a_prompt_joins_where_no_id_does():
    rows = "prompt;output\n what is  8 + 8? ;16\nWhat is 7 + 7?;13\n"
    assert correct(scored(rows, SUMS, "rows.csv")[1]) == [True, False]


def test_what_cannot_be_joined_or_graded_is_counted_and_never_scored():
    twins = [{"id": x, "question": "Which?", "answer": n} for n, x in enumerate("xy")]
    rows = [
        {"id": 7, "model": "m", "response": "14"},
        {"id": 99, "model": "m", "response": "14"},
        {"prompt": "Which?", "model": "m", "response": "0"},
        {"id": 8, "model": "m", "response": None, "error": "timed out"},
        {"id": 7, "model": "n", "response": "3"},
    ]
    result, written = scored(rows, SUMS + twins)
    assert correct(written) == [True, None, None, None, False]
    assert [row["status"] for row in written[1:4]] == ["unjoined", "unjoined", "failed"]
    assert "timed out" in written[3]["reason"]
    accuracy = result.estimate("accuracy", model="m")
    assert (accuracy.value, accuracy.n) == (1, 1)
    counts = result.record.manifest["join"]
    assert (counts["unjoined"], counts["ambiguous"]) == (1, 1)
    assert counts["unanswered"] == {"m": 3, "n": 4}
    assert "row 2 ('99')" in messages(result)["unjoined-rows"]
    assert "row 3 ('Which?')" in messages(result)["ambiguous-prompts"]
    again = measurand.score(result)
    assert again.estimates == result.estimates
    assert messages(again) == messages(result)


def test_ids_that_join_against_the_prompts_are_a_finding():
    rows = [{"id": 8, "prompt": SUMS[0]["question"], "response": "14"}]
    result, _ = scored(rows, SUMS)
    assert [x.level for x in result.findings if x.code == "prompts-disagree"] == ["fail"]
    result, written = scored(rows, SUMS, id_column="none")
    assert correct(written) == [True] and "prompts-disagree" not in messages(result)
    wrapped = [{"id": 7, "prompt": f"Be brief. {SUMS[0]['question']}", "response": "14"}]
    assert "prompts-disagree" not in messages(scored(wrapped, SUMS)[0])


def test_items_with_no_ids_are_found_by_the_prompt_before_their_position():
    items = [{name: row[name] for name in ("question", "answer")} for row in SUMS]
    rows = [{"id": n, "prompt": x["question"], "response": x["answer"]} for n, x in enumerate(SUMS)]
    assert correct(scored(rows, items)[1]) == [True] * 3
    assert "joined-by-position" in messages(scored([{"id": 1, "response": "14"}], items)[0])


def test_when_nothing_joins_both_sides_are_shown():
    with pytest.raises(UsageError, match=r"(?s)rows have ids 'q1'.*items have ids '7', '8' and"):
        scored([{"id": "q1", "response": "14"}], SUMS)
    assert not Path("out.jsonl").exists()


def test_a_column_flag_is_for_the_table_that_has_the_column():
    rows = [{"case": 7, "response": "14"}]
    assert correct(scored(rows, SUMS, id_column="case")[1]) == [True]
    with pytest.raises(UsageError, match="cse"):
        scored(rows, SUMS, id_column="cse")


def test_a_letter_means_the_option_in_the_order_that_the_row_lists():
    items = [Item("1", "Which is hot?", ("ice", "fire"), 1)]
    rows = [{"id": 1, "response": "A"}, {"id": 1, "options": ["fire", "ice"], "response": "A"}]
    assert correct(scored(rows, items)[1]) == [False, True]


def test_a_task_that_shuffles_its_options_says_so():
    items = [
        {"question": f"Q{n}?", "correct answer": "yes", "incorrect answers": ["no", "never"]}
        for n in range(8)
    ]
    assert "option-order-unknown" in messages(
        scored([{"prompt": "Q1?", "response": "A"}], items)[0]
    )
    fixed = [Item("1", "Which is hot?", ("ice", "fire"), 1)]
    assert "option-order-unknown" not in messages(scored([{"id": 1, "response": "A"}], fixed)[0])


@pytest.mark.parametrize(
    "row",
    [
        {"response": None, "tool_calls": [CALL]},
        {"tool_calls": json.dumps([CALL])},
        {"response": "", "tool_calls": [{"name": "refund", "arguments": {"order": 7}}]},
        {"result": [{"refund": '{"order": 7}'}]},
        {"result": "[refund(order=7)]"},
        {"response": {"choices": [{"message": {"content": None, "tool_calls": [CALL]}}]}},
        {"response": [{"type": "tool_use", "id": "t", "name": "refund", "input": {"order": 7}}]},
        {
            "messages": [
                {"role": "user", "content": "Refund it."},
                {"role": "assistant", "content": None, "tool_calls": [CALL]},
                {"role": "tool", "tool_call_id": "c1", "content": "done"},
                {"role": "assistant", "content": "Refunded."},
            ]
        },
    ],
)
def test_tool_calls_are_read_in_each_shape(row):
    def expecting(order):
        expected = Check("calls", [{"name": "refund", "arguments": {"order": order}}])
        return Item(str(order), "Refund it.", tools=[REFUND], checks=[expected])

    result, written = scored([{"id": 7, **row}, {"id": 8, **row}], [expecting(7), expecting(8)])
    assert correct(written) == [True, False]
    assert written[1]["failed_check"] == "calls" and "order" in written[1]["reason"]
    assert measurand.score(result).observations().equals(result.observations())


def test_a_cell_that_holds_no_calls_names_its_row():
    with pytest.raises(UsageError, match="row 2: a tool call is JSON"):
        scored("id,response,tool_calls\n7,14,[{broken\n", SUMS, "rows.csv")


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": x} for n, x in enumerate(texts)]


@pytest.mark.parametrize(
    "layout",
    [
        lambda id_, asked, replies: {"id": id_, "turns": replies},
        lambda id_, asked, replies: {"id": id_, "turns": json.dumps(replies)},
        lambda id_, asked, replies: {"question_id": id_, "choices": [{"turns": replies}]},
        lambda id_, asked, replies: {"messages": chat(asked, replies[0], "And now?", replies[1])},
        lambda id_, asked, replies: {
            "messages": chat(asked, replies[0], "And now?"),
            "response": replies[1],
        },
    ],
)
def test_a_conversation_is_read_in_each_layout(layout):
    rows = [layout("b", "Anyone?", ["hi", "no"]), layout("a", "Hello?", ["hi", "bye"])]
    result, written = scored(rows, CHATS)
    assert [(x["correct"], x["failed_check"]) for x in written] == [
        (False, "says bye"),
        (True, None),
    ]
    assert result.estimate("accuracy").n == 2
    assert measurand.score(result).observations().equals(result.observations())


@pytest.mark.parametrize(
    "rows",
    [
        "id,turn,response\nb,1,hi\nb,2,no\na,1,hi\na,2,bye\n",
        "conversation,turn,response\nb,0,hi\n,1,no\na,0,hi\n,1,bye\n",
        "id,response\nb,hi\nb,no\na,hi\na,bye\n",
        "prompt,response\nAnyone?,hi\nAnd now?,no\nHello?,hi\nAnd now?,bye\n",
    ],
)
def test_with_a_row_for_each_turn_each_gets_its_own_verdict(rows):
    result, written = scored(rows, CHATS, "rows.csv")
    assert correct(written) == [True, False, True, True]
    accuracy = result.estimate("accuracy")
    assert (accuracy.value, accuracy.n) == (0.5, 2)


def test_a_conversation_with_too_few_or_too_many_replies_is_not_scored():
    rows = [{"id": "a", "turns": x} for x in (["hi"], ["hi", "bye", "more"], ["hi", "bye"])]
    _, written = scored(rows, CHATS)
    assert correct(written) == [None, None, True]
    assert "no reply to turn 2" in written[0]["reason"] and "more replies" in written[1]["reason"]


def test_an_items_earlier_turns_are_not_taken_for_the_models():
    item = Item("a", "And now?", history=chat("Hello?", "hi"), checks=[Check("contains", "bye")])
    rows = [{"messages": chat("Hello?", "hi", "And now?", text)} for text in ("bye", "no")]
    assert correct(scored(rows, [item])[1]) == [True, False]


def test_a_file_with_its_own_checks_needs_no_task():
    rows = (
        "model,question,response,contains,max words\n"
        "m,Hello?,hi there,hi,2\nn,Hello?,hi to you all,hi,2\nm,Bye?,no,bye,\nn,Bye?,bye,bye,\n"
    )
    result, written = scored(rows, None, "rows.csv")
    assert [row["failed_check"] for row in written] == [None, "max-words", "contains", None]
    assert result.estimate("accuracy", model="n").n == 2


def test_a_sheet_of_turns_with_its_own_checks_is_one_item_for_each_conversation():
    rows = "conversation,turn,user,response,contains\na,1,Hello?,hi,hi\n,2,And now?,no,bye\n"
    result, written = scored(rows + "b,1,Anyone?,hi,hi\n", None, "rows.csv")
    assert correct(written) == [True, False, True]
    assert (result.estimate("accuracy").value, result.estimate("accuracy").n) == (0.5, 2)


def test_made_calls_are_held_against_the_files_expected_calls():
    rows = [
        {"prompt": "Refund it.", "tool_calls": [CALL], "expected_calls": f"refund(order={order})"}
        for order in (7, 8)
    ]
    assert correct(scored(rows, None)[1]) == [True, False]


@pytest.mark.parametrize(
    "row",
    [
        lambda text: {"response": text},
        lambda text: {"question": f"{text}?", "answer": "Paris", "response": text},
        lambda text: {"messages": chat("Hello?", "sorry", "And now?", text)},
    ],
)
def test_a_check_can_be_given_for_all_rows(row):
    _, written = scored([row("Paris"), row("Paris, sorry")], None, check="not-icontains: sorry")
    assert correct(written) == [True, False]


def test_a_column_that_was_no_check_beside_a_key_is_still_none():
    rows = [{"question": "2 + 2?", "answer": 4, "response": "4", "rubric": "Be right."}]
    assert scored(rows, None)[1][0].keys() - rows[0].keys() == {
        *("status", "parsed", "certainty", "correct")
    }


def test_the_folder_is_compared_and_reported_as_any_other():
    def run_of(model, last):
        rows = [{"id": x, "model": model, "turns": ["hi", last]} for x in "ab"]
        return scored(rows, CHATS, f"{model}.jsonl")[0]

    runs = [run_of("old", "bye"), run_of("new", "no")]
    assert abs(measurand.compare(runs).estimate("difference").value) == 1
    assert Path(measurand.write_report(runs, out="both.html").details["report"]).exists()


def test_a_second_turn_of_an_item_with_one_is_not_taken_for_a_second_sample():
    _, written = scored("id,turn,response\n7,1,14\n7,2,Thanks\n8,1,16\n", SUMS, "rows.csv")
    assert correct(written) == [None, None, True]
