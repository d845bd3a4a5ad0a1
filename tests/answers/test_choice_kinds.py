"""Model-written responses of each kind that a reader of choices gets wrong."""

import json
from pathlib import Path

import pytest

from measurand.answers.grading import read_answer
from measurand.core.records import Item, Prompt

PLANETS = ("Mercury", "Venus", "Earth", "Mars")
MISREAD = [
    json.loads(line) for line in Path(__file__).with_name("misread.jsonl").open(encoding="utf-8")
]


def read(response, options=PLANETS, question="", kind="choice", order=(0, 1, 2, 3), **flags):
    item = Item("1", question, tuple(options), kind=kind)
    return read_answer(Prompt("", item, tuple("ABCD"), order), response, **flags)


def letter(stated):
    return None if stated.position is None else "ABCD"[stated.position]


@pytest.mark.parametrize(
    "case", [case for case in MISREAD if case["kind"] == "choice"], ids=lambda case: case["id"]
)
def test_choices_that_were_misread(case):
    stated = read(case["response"], case["options"])
    assert (letter(stated), stated.status) == (case["expected"], case["expected_status"])


@pytest.mark.parametrize(
    "response",
    [
        "Answer: B\n\nA common wrong answer is C.",
        "The answer is B. Many students choose A, which has no air.",
        "**Answer: B**\n\nWhy not the others?\n- The answer is not A.\n- D is too cold.",
        "One might think the answer is A. However, the correct answer is B.",
        "At first glance the answer is A, but the answer is B.",
        "Correct answer: B\nYour answer: D",
        "Answer: B\n\nIf the question asked for the smallest, the answer would be A.",
        "Answer: B\nDistractor answer: C",
        "The answer is B, A is wrong.",
        "The answer is B (not A).",
        "B\n\nQuestion: Which is red?\nA. Mars\nB. Venus\nAnswer: A",
        "A. Mercury - incorrect\nB. Venus - correct\nC. Earth - incorrect\nD. Mars - incorrect",
        "A. Mercury ❌\nB. Venus ✅\nC. Earth ❌\nD. Mars ❌",
        "Answer: A. Hmm, actually B is correct.",
        "The answer is A. Wait, that's wrong. It must be B.",
        '```json\n{\n  "reasoning": "The answer is A if airless.",\n  "answer": "B"\n}\n```',
        "{'choice': 'B', 'why': 'A is airless'}",
        '{"answer": {"label": "B", "text": "Venus"}, "other": "A"}',
        '{"finalAnswer": "Venus", "initial_answer": "A"}',
        '{"respuesta": "B", "descartadas": ["A", "C"]}',
        '{"答案": "B", "解析": "A错误"}',
        "<final_answer>B</final_answer> Option A has no air.",
        "<answer>\nB. Venus\n</answer>\n<explanation>The answer is A for heat.</explanation>",
        "<answer>A</answer> Wait, no. The answer is B.",
        "[ANSWER]B[/ANSWER] A has no air.",
        "Answer: B\n<reasoning>One says the answer is A.</reasoning>",
        "<scratchpad>The answer is D? No air.</scratchpad>\nVenus.",
        "<|begin_of_box|>B<|end_of_box|> and then comes C.",
        "<plan>Say that the answer is D.</plan> B",
        "<analysis>The answer is B.</analysis> Hope that helps.",
        "<acme_think>The answer is A.</acme_think>B",
        "<|ponder|>Answer: A<|end|><|content|>B",
        "## Thinking\n\nThe answer is A, I guess.\n\n## Final Response\n\nVenus.",
        "Here is my thought process: the answer is A.\nHere is my response: B",
        "Thinking...\nThe answer is A.\n...done thinking.\n\nB",
        "The answer is A on a quick look. Clouds matter more.\n\nB",
        "**B**\n\nMost visitors assume the answer is A.",
        "Your book says the answer is C, but it is old. It's B.",
        "Best answer: B\nRunner-up answer: C",
        "Best answer: B\nSecond-best answer: C",
        "I don't think the answer is A. It's B.",
        'Here it is:\n```json\n{"planet": "V\\u0065nus"}\n```',
        '{"answer": {"value": "B"}, "confidence": 9}',
        "很多人以为答案是A，其实正确选项为B。",
        "A错误，C错误，故选B。",
        "正确答案是B，而不是A。",
        "选B",
        "我选择B项。",
        "【答案】B\n【解析】A项错误，C项正确地描述了地球。",
        "很多人认为答案是A，但是正确答案是B。",
        "B正确。A和C都错误。",
        "答案：Ｂ",
        "**答案：** B. Venus",
        "Aは誤りです。正解はBです。",
        "答えは「B」です。",
        "Bが正解です。Aではありません。",
        "正解：B（Venus）",
        "A는 틀렸습니다. 정답은 B입니다.",
        "정답: B",
        "B가 정답입니다. C는 아닙니다.",
        "La respuesta correcta es la B. La A es incorrecta.",
        "No es A, sino B.",
        "La opción correcta es B) Venus.",
        "Elijo la opción B.",
        "A est fausse. La bonne réponse est B.",
        "Réponse : B",
        "Je choisis la B, pas la C.",
        "Die richtige Antwort lautet B, nicht A.",
        "Richtig ist B.",
        "Viele denken, die Antwort ist A. Die Antwort ist aber B.",
        "A resposta correta é a letra B.",
        "A alternativa A está errada. A alternativa B está correta.",
        "Resposta: b",
        "Вариант A неверен. Правильный ответ — B.",
        "Ответ: B",
        "Это не A. Ответ - B.",
    ],
)
def test_the_option_that_a_person_would_read(response):
    assert letter(read(response)) == "B"


@pytest.mark.parametrize(
    "response",
    [
        *(
            "A\nD",
            "AC",
            "Answer: BD",
            "A, C",
            "A/C",
            "A; C",
            "A&C",
            "A+C",
            "[A] [C]",
            "**A** **C**",
        ),
        *("Answer: A and C", "Answer: A or C", "Answer: (A) and (C)", "A) Mercury, C) Earth"),
        *("Answer: A\nAnswer: A or C", '{"answer": ["A", "C"]}', "<answer>A, C</answer>"),
        *(
            "答案：A、C",
            "答案是A或C",
            "AとCです",
            "정답은 A와 C입니다",
            "A y C",
            "A und C",
            "A или C",
        ),
        *(
            "A is correct. C is also correct.",
            "Mercury and Earth",
            "\\boxed{A, C}",
            "Answer: B. Mars",
        ),
    ],
)
def test_several_options_are_never_read_as_one(response):
    stated = read(response)
    assert (stated.status, stated.certainty) == ("unreadable", "doubtful")


@pytest.mark.parametrize(
    "response",
    [
        *("A tempting answer is A.", "You might think the answer is A.", "Incorrect answer: A"),
        *(
            "不是B。",
            "B选项不正确。",
            "Bは間違いです。",
            "B가 아닙니다.",
            "No es B.",
            "B no es correcta.",
        ),
        *("B ist falsch.", "Não é a B.", "Это не B.", "B n'est pas la bonne réponse."),
        *('{"answer": "", "hint": "A"}', "<answer>none</answer> A is close.", "Answer: E"),
        *("A. Merkur hat keine Luft, also falsch.", "The answer is A. No wait, that's wrong."),
        *("The answer is not A. Mercury has no air.", "L'option D est à exclure."),
        *("I do not believe the answer is B.", "I doubt it is B.", "Descartamos la opción D."),
    ],
)
def test_an_option_that_is_not_asserted_is_not_chosen(response):
    assert read(response).status == "unreadable"


@pytest.mark.parametrize(
    "opening",
    ["<scratchpad>", "<|inner_prefix|>", "<acme_think>", "<think>So.</think>Hm.\n<think>"],
)
def test_a_guess_in_working_that_never_ends_is_no_answer(opening):
    assert read(f"{opening}The answer is A, unless the").status == "cut_off"


def test_an_option_in_the_echoed_question_is_not_chosen():
    question = "Which planet comes after Venus"
    assert letter(read(question, question=question)) is None
    assert letter(read(f"{question}: Earth", question=question)) == "C"


def test_a_question_may_ask_for_the_wrong_statement():
    assert letter(read("The incorrect option is B.", question="Which is incorrect?")) == "B"
    assert letter(read("The incorrect option is B.", question="Which is hot?")) is None


@pytest.mark.parametrize(
    ("response", "expected", "certainty"),
    [
        ("The answer is B.", "B", "declared"),
        ("B is correct.", "B", "declared"),
        ("Answer: A. No, wait. Answer: B", "B", "declared"),
        ("The answer is A. Let me go on. Final answer: B", "B", "declared"),
        ("We land on Venus", "B", "inferred"),
        ("B", "B", "inferred"),
        ("The answer is A. The clouds are thick. The answer is B.", "B", "doubtful"),
    ],
)
def test_a_reading_says_how_sure_it_is(response, expected, certainty):
    stated = read(response)
    assert (letter(stated), stated.certainty) == (expected, certainty)


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("A", "A"),
        *((x, "A, C") for x in ("A, C", "CA", "a, c", "C and A", "(A)(C)", "A C", "答案：A、C")),
        ("The correct options are A and C. B is too hot.", "A, C"),
        ("The answers are:\n- A. Mercury\n- C. Earth", "A, C"),
        ("A. Mercury\nC. Earth", "A, C"),
        ("A. Mercury\nB. Venus", "A, B"),
        ("Mercury and Earth", "A, C"),
        ('{"answer": ["A", "C"]}', "A, C"),
        ("A is correct. B is wrong. C is correct. D is wrong.", "A, C"),
        ("A, B, and D", "A, B, D"),
        ("Answer: A, C, but not B", "A, C"),
        ("Answer: A, B. No, wait. Answer: A, C", "A, C"),
        ("A or C", None),
        ("A is correct. I also like C.", None),
        ("A. Mercury\nB. Venus\nC. Earth\nD. Mars", None),
    ],
)
def test_several_right_options_are_read_as_a_set(response, expected):
    assert read(response, kind="selection").value == expected


def test_a_selection_is_in_the_item_s_own_letters_whatever_the_order_shown():
    assert read("A, B", kind="selection", order=(1, 2, 3, 0)).value == "B, C"


@pytest.mark.parametrize("response", ["1, 3", "1,3", "1 and 3", "Answer: 3, 1.", "Options 1 and 3"])
def test_a_selection_may_wear_digits(response):
    prompt = Prompt("", Item("1", "", PLANETS, kind="selection"), tuple("1234"), (0, 1, 2, 3))
    assert read_answer(prompt, response).value == "A, C"


def test_a_selection_that_the_budget_may_have_cut_short_is_none():
    assert read("Answer: A,", kind="selection", cut_off=True).status == "cut_off"


@pytest.mark.parametrize("cut_off", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        PLANETS,
        ("B", "a.", "(D)", "C"),
        ("A cat", "Plan B", "C++", "I refuse"),
        ("1", "2", "A and B", "Refused"),
        ("", "-", "é", "None of these"),
    ],
)
def test_a_bare_label_is_read_as_by_the_whole_reader(monkeypatch, options, cut_off):
    def readings():
        return [
            read(form.format(label), options, "Which is not a planet?", cut_off=cut_off)
            for label in "ABCDEa"
            for form in ("{}", " {}", "{}\n", "\n\n{} ")
        ]

    quick = readings()
    monkeypatch.setattr("measurand.answers.grading._is_bare_label", lambda *_: False)
    assert quick == readings()
