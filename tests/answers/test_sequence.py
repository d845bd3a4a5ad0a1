import pytest

from measurand.answers.comparing import same_answer
from measurand.answers.sequence import read_sequence
from tests.answers.test_open import read

WORDS, BRACKETS = "ant bee o'clock", "] } >"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("ant, bee, o'clock", WORDS),
        ("The sorted list is ant, bee and o'clock.", WORDS),
        ("Sorted:\n1. ant\n2. bee\n3. o'clock\n\nHope that helps!", WORDS),
        ("We have bee ant o'clock.\nAnswer: \\boxed{\\text{ant bee o'clock}}", WORDS),
        ("First ant bee o'clock. So the answer is bee ant o'clock.", "bee ant o'clock"),
        ("Answer: ant bee o'clock zoo", f"{WORDS} zoo"),
        ("Answer: ant bee o'clock or bee ant o'clock", "unreadable"),
        ("I know that ant comes before bee in any dictionary.", "unreadable"),
        ("La respuesta es ant, bee y o'clock.", WORDS),
        ("I can't help with that.", "refused"),
    ],
)
def test_a_list_of_words(response, expected):
    assert read("sequence", response, WORDS) == expected


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("]}>", BRACKETS),
        ("The stack is < { [. So the answer is ] } >.", BRACKETS),
        ("\\[ \\boxed{] \\} >} \\]", BRACKETS),
        ("\\boxed{] } >}", BRACKETS),
        ('{"answer": "] } >"}', BRACKETS),
        ("<answer>] } > ></answer>", "] } > >"),
        ("```\n] } >\n```\nThat closes it (I think).", BRACKETS),
        ("1: ] } > ; stack:", "unreadable"),
        ("1: ] ; stack: ]\n2: } ; stack: ] } >", "unreadable"),
        ("The answer is ] ] >. No, wait, it is ] } >.", BRACKETS),
        ("1: } ; stack: ] } >\n2:", "unreadable"),
        ("1: } ; stack: [\n2: >", "unreadable"),
        ('The answer is "]", "}", ">".', BRACKETS),
        ("The answer is not ] } >.", "unreadable"),
        ("答案是 ] } >。", BRACKETS),
    ],
)
def test_a_run_of_brackets(response, expected):
    assert read("sequence", response, BRACKETS) == expected


def test_a_list_that_the_budget_ended_is_no_answer():
    assert read("sequence", "Answer: ] } >", BRACKETS, cut_off=True) == "cut_off"
    assert read("sequence", "Answer: ] } >\nThis is", BRACKETS, cut_off=True) == BRACKETS


def test_order_counts_and_case_does_not():
    assert same_answer("sequence", "Ant, Bee, O\u2019clock", WORDS)
    assert not same_answer("sequence", "bee ant o'clock", WORDS)
    assert not same_answer("sequence", "} ] >", BRACKETS)


@pytest.mark.parametrize(
    ("response", "certainty"),
    [
        ("Answer: ] } >", "declared"),
        ("We need ] } >.", "inferred"),
        ("Answer: } ] >\nAnswer: ] } >", "doubtful"),
    ],
)
def test_certainty(response, certainty):
    assert read_sequence(response, [BRACKETS]).certainty == certainty
