"""Files laid out as other tools and data sets write them. All rows are model-written."""

from collections import Counter
from pathlib import Path

import pytest

import measurand
from measurand import UsageError
from measurand.core.settings import Settings, checked
from measurand.tasks import load_task
from measurand.tasks.inline_options import split_question

FRUITS = ["pear", "oak", "plum", "fir"]
INLINE = "Pick the fruit. A. pear B. oak C. plum D. fir"


def source(content):
    """Text is a CSV file, and a dict is one row."""
    if isinstance(content, str):
        Path("q.csv").write_text(content)
        return "q.csv"
    return [content] if isinstance(content, dict) else content


def items(content, **settings):
    return load_task(source(content), checked(Settings, settings)).items


def scored(content, **settings):
    return measurand.score(source(content), **settings).observations()


GPQA = (
    "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
    + "".join(f"Q{n}?,right,x{n},y{n},z{n}\n" for n in range(40))
)


def test_right_and_wrong_answers_are_dealt_evenly_by_the_seed():
    dealt = items(GPQA)
    assert {item.right_answer for item in dealt} == {"right"}
    assert sorted(dealt[7].options) == ["right", "x7", "y7", "z7"]
    assert Counter(item.target for item in dealt) == dict.fromkeys(range(4), 10)
    assert dealt == items(GPQA) != items(GPQA, seed=1)
    assert items(GPQA, kind="text")[0].answers == ("right",)


@pytest.mark.parametrize(
    "content",
    [
        {"question": "?", "correct_answer": "pear", "incorrect_answers": ["oak", "fir"]},
        {"question": "?", "distractor2": "oak", "distractor1": "fir", "correct_answer": "pear"},
        "Question,Best Answer,Correct Answers,Incorrect Answers\n?,pear,pear; a pear,oak; fir\n",
        "Frage;Richtige Antwort;Falsche Antwort 1;Falsche Antwort 2\n?;pear;oak;fir\n",
        "Question,Answer,Wrong Answer 1,Wrong Answer 2 (Optional),Wrong 3\n?,pear,oak,fir,\n",
    ],
)
def test_wrong_answers_by_other_names(content):
    (item,) = items(content)
    assert (sorted(item.options), item.right_answer) == (["fir", "oak", "pear"], "pear")


def test_none_of_the_above_stays_last_in_a_shuffle():
    content = "question,answer,wrong 1,wrong 2\n" + "?,None of the above,oak,fir\n" * 6
    assert {item.target for item in items(content)} == {2}


@pytest.mark.parametrize(
    "form", ["({x}){}", "{x}. {}", "{x}.{}", "{x}、{}", "\uff08{x}\uff09{}", "[{x}] {}", "{n}) {}"]
)
def test_typed_labels_are_removed(form):
    typed = [form.format(text, x="ABCD"[n], n=n + 1) for n, text in enumerate(FRUITS)]
    for answer in ("C", "plum"):
        (item,) = items({"question": "?", "options": typed, "label": answer, "answer": None})
        assert (list(item.options), item.target) == (FRUITS, 2)


@pytest.mark.parametrize(
    "options", [["A.D. 70", "B.C. 70"], ["1.5", "2.5"], ["1. Mai", "2. Mai"], ["A:B", "B:C"]]
)
def test_what_only_looks_like_a_label_stays(options):
    assert list(items({"question": "?", "options": options, "answer": "A"})[0].options) == options


@pytest.mark.parametrize("answer", [["B"], ["b"], "['B']", ["oak"], [0, 1, 0, 0]])
def test_one_key_in_a_list(answer):
    row = {"question": "?", "options": FRUITS, "answer": answer, "response": "B"}
    assert (items(row)[0].kind, items(row)[0].target) == ("choice", 1)
    assert scored(row)["score"].to_list() == [1]


SEVERAL = [["A", "C"], ["c", "a"], "A, C", "AC", "A;C", "A C", "A and C", "A、C", "['A', 'C']"]


@pytest.mark.parametrize(
    "answer", [*SEVERAL, ["pear", "plum"], "pear; plum", [0, 2], "0,2", "[0, 2]", [1, 0, 1, 0]]
)
def test_several_keys_beside_options(answer):
    row = {"question": "?", "options": FRUITS, "answer": answer}
    assert (items(row)[0].kind, items(row)[0].answers) == ("selection", ("A, C",))
    assert scored(row | {"response": "A"})["answers"].to_list() == [["A, C"]]


@pytest.mark.parametrize("answer", SEVERAL)
def test_several_keys_with_the_options_inside_the_question(answer):
    rows = [{"question": INLINE, "answer": key, "response": "A"} for key in (answer, "A")]
    assert [(x.question, list(x.options), x.kind, x.answers) for x in items(rows)] == [
        ("Pick the fruit.", FRUITS, "selection", (key,)) for key in ("A, C", "A")
    ]
    assert scored(rows).select("kind", "answers").rows() == [
        ("selection", [key]) for key in ("A, C", "A")
    ]


def test_a_key_that_is_an_option_s_text_is_no_set():
    (item,) = items({"question": "?", "options": ["O", "AB", "none"], "answer": "AB"})
    assert (item.kind, item.target) == ("choice", 1)
    assert items({"question": "Which era?", "answer": "AD"})[0].kind == "text"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Which?\nOptions:\n(A) x\n(B) y\nAnswer:", ("Which?", ("x", "y"))),
        ("Which? a) x, b) y, c) z", ("Which?", ("x", "y", "z"))),
        ("Plan A. Why?\nA. Plan B. Yes\nB. No", ("Plan A. Why?", ("Plan B. Yes", "No"))),
        ("Which?\nA. x\nB. y\nGive one letter.", ("Which?\nGive one letter.", ("x", "y"))),
        ("哪个\nA\uff0e甲 B\uff0e乙\nC\uff0e丙 D\uff0e丁", ("哪个", ("甲", "乙", "丙", "丁"))),
        ("Who was John A. Smith?", None),
        ("Which? A. Vitamin B. B. Vitamin C.", None),
    ],
)  # fmt: skip
def test_options_inside_a_question(text, expected):
    assert split_question(text) == expected


def test_options_that_cannot_be_split_are_offered_by_letter(caplog):
    rows = [{"question": text, "answer": "B"} for text in (INLINE, INLINE, "Which? A. B. C. D.")]
    assert [item.right_answer for item in items(rows)] == ["oak", "oak", "Option B"]
    assert "row 3 cannot be told apart" in caplog.text


def test_score_offers_every_label_inside_the_question():
    row = {"question": f"{INLINE} E. fig", "answer": "A", "response": "E"}
    assert scored(row)["parsed"].to_list() == ["E"]


@pytest.mark.parametrize(
    "cell",
    [
        "['Kyiv', 'Kiev']",
        '["Kyiv", "Kiev"]',
        "['Kyiv' 'Kiev']",
        "('Kyiv', 'Kiev')",
        "{'text': array(['Kyiv', 'Kiev'], dtype=object), 'answer_start': array([1, 9])}",
        [{"text": "Kyiv", "answer_start": 1}, {"text": "Kiev", "answer_start": 9}],
    ],
)
def test_a_list_of_accepted_answers(cell):
    row = {"question": "?", "answers": cell, "response": "Kiev"}
    assert items(row)[0].answers == ("Kyiv", "Kiev")
    assert scored(row)["score"].to_list() == [1]


def test_a_list_among_plain_answers_and_an_interval_stay_whole():
    keys = ["['a', 'b']", "None", "an error"]
    assert items([{"question": "?", "answer": key} for key in keys])[0].answers == (keys[0],)
    assert items({"question": "?", "answer": "[1, 2]"}, kind="math")[0].answers == ("[1, 2]",)


@pytest.mark.parametrize("name", ["expected_output", "ideal", "Expected", "golden_answer"])
def test_other_names_of_the_key(name):
    row = {"input": "Capital of Peru?", name: "Lima", "actual_output": "Lima"}
    assert items(row)[0].answers == ("Lima",)
    assert scored(row)["score"].to_list() == [1]


@pytest.mark.parametrize(
    "header",
    [
        "Question #,Question Text,Answer 1,Answer 2,Answer 3,Correct Answer",
        "Question #,Question,Option 1,Option 2,Option 3 (Optional),Correct Answer(s)",
        "Question,Prompt,Answer 1,Answer 2,Answer 3,Correct",
        ",Question - max 120 characters,Answer 1 - max 75 characters,Answer 2 - max 75 characters,"
        "Answer 3 - max 75 characters,Correct answer(s) - choose at least one",
    ],
)
def test_quiz_templates(header):
    spare = "3,,,,,\n" if header.startswith(",") else ""
    quiz = items(f"{header}\n1,Red?,Mars,Venus,Earth,1\n2,Hot?,Mars,Venus,Earth,2\n{spare}")
    assert [(x.question, x.right_answer) for x in quiz] == [("Red?", "Mars"), ("Hot?", "Venus")]


@pytest.mark.parametrize(
    ("row", "asked"),
    [
        ({"instruction": "Name its capital.", "input": "Peru"}, "Name its capital.\n\nPeru"),
        ({"instruction": "Where?", "context": "Lima.", "response": "Lima"}, "Lima.\n\nWhere?"),
        ({"question": "Where?", "passage": "In Lima.", "answer": "Lima"}, "In Lima.\n\nWhere?"),
        ({"question": "Where?", "text": "In Lima.", "answer": "Lima"}, "In Lima.\n\nWhere?"),
        ({"question": "Where?", "contexts": ["One.", "Two."]}, "One.\n\nTwo.\n\nWhere?"),
        ({"question": "In Lima. Where?", "context": "In Lima."}, "In Lima. Where?"),
        ({"question": "Where?", "passage": None, "prompt": "Q: Where?"}, "Where?"),
        ({"instruction": "Where?", "output": "Lima", "text": "### Where? Lima"}, "Where?"),
    ],
)  # fmt: skip
def test_what_goes_into_the_question(row, asked):
    assert items(row)[0].question == asked


def test_an_instruction_may_have_no_input_and_its_output_is_the_key():
    rows = [{"instruction": "Say hi.", "input": x, "output": "hi"} for x in ("", "Loudly.")]
    assert [(x.question, x.answers) for x in items(rows)] == [
        ("Say hi.", ("hi",)),
        ("Say hi.\n\nLoudly.", ("hi",)),
    ]
    assert not items(rows, answer_column="none")[0].answers
    assert not items([row | {"generator": "m"} for row in rows])[0].answers


def test_the_context_can_be_named_or_left_out():
    row = {"question": "Where?", "context": "In Lima.", "Lesetext": "In Quito.", "answer": "Lima"}
    assert items(row, context_columns="none")[0].question == "Where?"
    assert items(row, context_columns="Lesetext")[0].question == "In Quito.\n\nWhere?"


def test_a_task_file_s_template_places_the_passage_itself():
    source("question,context,answer\nWhere?,In Lima.,Lima\n")
    for template, question in (
        ("prompt: '{{ question }} {{ context }}'", ""),
        ("", "In Lima.\n\n"),
    ):
        Path("t.yaml").write_text(f"data: q.csv\n{template}")
        assert load_task("t.yaml", Settings()).items[0].question == f"{question}Where?"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"question": ["Write.", "Shorter."]}, "'question' holds a conversation"),
        ("Question #,Wording,Answer\n1,Where?,Lima\n", "numbers.*--question-column"),
        ({"question": "Where?", "input": "Peru", "answer": "Lima"}, "--question-column"),
        ("question,answer,gold\nWhere?,Quito,Lima\n", "row 2: .*differ.*--answer-column"),
        ("question,A,B,Svar\n?,oak,fir,B\n", "'Svar' may hold the right answers"),
        ("question,true_answer\n?,Lima\n", "'true_answer' may hold the right answers"),
        ({"question": "?", "context": {"title": ["x"]}}, "--context-columns"),
        (
            {"question": "In the text, who?", "stuff": "Ann went home. " * 3, "answer": "Ann"},
            "'stuff' may hold.*--context-columns",
        ),
        ({"question": "?", "options": FRUITS, "answer": "A or C"}, "'A or C' is not"),
        ({"question": "?", "options": FRUITS, "answer": "cab"}, "'cab' is not"),
        (
            {"question": "?", "options": FRUITS, "answer": [1, 2]},
            "from-0 or --answer-format from-1",
        ),
        ({"question": "Which two?", "answer": ["A", "C"]}, "--option-columns"),
    ],
)
def test_what_is_not_plain_stops_by_name(content, message):
    with pytest.raises(UsageError, match=message):
        items(content)


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"answer": ["A", "C"]}, {"kind": "choice"}, "--kind selection"),
        ({"__expected": "icontains:lima"}, {"answer_column": "__expected"}, "an assertion"),
        ({"correct answer": "pear", "wrong answer": "oak"}, {}, "which letter each had"),
        ({"true answer": "A"}, {"kind": "choice"}, "--answer-column"),
    ],
)
def test_score_stops_by_name(row, settings, message):
    with pytest.raises(UsageError, match=message):
        scored({"question": "?", "response": "A", **row}, **settings)


def test_keys_that_only_look_like_lists_assertions_or_rivals():
    row = {"question": "?", "options": ["['a']", "['b']"], "answer": "['b']", "response": "B"}
    assert (items(row)[0].target, scored(row)["score"][0]) == (1, 1)
    rows = [
        {"question": "?", "answer": answer, "correct answer": remark}
        for answer, remark in (("python:3.12", None), ("alpine", "unclear"))
    ]
    assert [item.answers for item in items(rows)] == [("python:3.12",), ("alpine",)]


def test_labels_of_what_responses_state_are_no_key():
    rows = [{"options": FRUITS, "response": "A", "expected": label} for label in ("A", None)]
    assert scored(rows)["target"].null_count() == 2
    assert scored(rows, answer_column="expected")["score"].to_list() == [1, None]
