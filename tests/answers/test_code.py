import textwrap

import pytest

from measurand.answers.code import read_code
from measurand.core.records import Certainty, Status

QUESTION = 'def double(x):\n    """Twice x.\n    >>> double(1)\n    2\n    """\n'
RIGHT = "def double(x):\n    y = x + x\n    return y\n"
WRONG = "def double(x):\n    return x\n"
BODY = "    y = x + x\n    return y\n"
HELPER = "def add(a, b):\n    return a + b\n"
USES_HELPER = "def double(x):\n    return add(x, x)\n"
DOCUMENTED = 'def double(x):\n    """Use:\n```python\ndouble(2)\n```\n    """\n    return 2 * x\n'


def fenced(code, language="python", mark="```"):
    return f"{mark}{language}\n{code}{mark}\n"


def passes(response, question=QUESTION):
    names = {"__name__": "program"}
    exec(question + read_code(response, question).value, names)
    return names["double"](4) == 8


WRAPPINGS = {
    "fence": lambda code: f"Here it is:\n{fenced(code)}That's all.",
    "no language": lambda code: fenced(code, ""),
    "tildes": lambda code: fenced(code, mark="~~~"),
    "four backticks": lambda code: fenced(code, mark="````"),
    "unclosed": lambda code: f"Sure.\n```python\n{code}",
    "unclosed, then prose": lambda code: f"```python\n{code}\nThis doesn't need a loop.",
    "unopened": lambda code: f"{code}```\nIt adds.",
    "fence in the prose's line": lambda code: f"Here: ```python\n{code.rstrip()}```",
    "in a list": lambda code: "1. Write:\n" + textwrap.indent(fenced(code), "   "),
    "code tags": lambda code: f"<code>\n{code}</code>",
    "python tags": lambda code: f"[PYTHON]\n{code}[/PYTHON]\n[TESTS]\nassert 0\n[/TESTS]",
    "answer tags": lambda code: f"<think>def f(): 1</think><answer>\n{code}</answer>",
    "fence in tags": lambda code: f"<answer>\n{fenced(code)}</answer>",
    "prose around": lambda code: f"Here is my solution:\n\n{code}\nIt doesn't need a loop.",
    "bare": lambda code: code,
    "windows lines": lambda code: f"So:\n{fenced(code)}Done.".replace("\n", "\r\n"),
    "with an example": lambda code: f"{fenced(code)}Use:\n{fenced('print(nothing(2))' + chr(10))}",
    "with a command": lambda code: fenced("pip install x\n", "bash") + fenced(code),
    "with its output": lambda code: f"{fenced(code)}Output:\n{fenced('8 (eight' + chr(10), '')}",
}


@pytest.mark.parametrize("code", [RIGHT, BODY, textwrap.dedent(BODY), BODY.lstrip()])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_function_or_its_body_in_each_wrapping(wrapping, code):
    assert passes(WRAPPINGS[wrapping](code))


@pytest.mark.parametrize(
    ("response", "certainty"),
    [
        (f"{fenced(WRONG)}That has a bug. Corrected:\n{fenced(RIGHT)}", Certainty.DECLARED),
        (f"{fenced(WRONG)}修正后:\n{fenced(RIGHT)}", Certainty.DECLARED),
        (f"{fenced(WRONG)}Oops:\n{fenced(BODY)}", Certainty.DECLARED),
        (fenced(WRONG) + fenced(RIGHT), Certainty.DOUBTFUL),
        (f"{fenced(RIGHT)}A common mistake is:\n{fenced(WRONG)}", Certainty.INFERRED),
        (f"{fenced(RIGHT)}You asked for:\n{fenced(QUESTION)}", Certainty.DECLARED),
        (f"{WRONG}\nWait, that is wrong.\n\n{RIGHT}", Certainty.INFERRED),
        (fenced(HELPER) + "Then:\n" + fenced(USES_HELPER), Certainty.DECLARED),
        (fenced(USES_HELPER) + "Where:\n" + fenced(HELPER), Certainty.DECLARED),
        (fenced("from operator import add\n") + fenced(USES_HELPER), Certainty.DECLARED),
        (fenced(HELPER) + fenced("    return add(x, x)\n"), Certainty.DECLARED),
        (fenced(RIGHT) + fenced("import absent\ndef test_it():\n    pass\n"), Certainty.DECLARED),
        (fenced(f"{RIGHT}z = double(1)\nassert z == 3\nprint(input())\n"), Certainty.DECLARED),
        (fenced(f"from __future__ import annotations\n{RIGHT}"), Certainty.DECLARED),
        (fenced("TWO = 2\ndef double(x):\n    return TWO * x\n"), Certainty.DECLARED),
        (fenced(DOCUMENTED), Certainty.DECLARED),
        (DOCUMENTED, Certainty.INFERRED),
        (f"    return add(x, x)\n\n{HELPER}", Certainty.INFERRED),
    ],
)
def test_the_final_code_is_run_with_what_it_needs(response, certainty):
    assert passes(response)
    assert read_code(response, QUESTION).certainty == certainty


def test_a_right_draft_does_not_save_a_wrong_correction():
    assert not passes(f"{fenced(RIGHT)}Wait, I must fix that:\n{fenced(WRONG)}")


@pytest.mark.parametrize("response", [fenced(RIGHT), BODY, fenced(BODY)])
def test_a_question_that_ends_at_its_signature(response):
    assert passes(response, "def double(x):\n")


def test_a_question_that_ends_in_the_middle_of_a_line():
    assert passes(" x + x", "def double(x):\n    return")


def test_prose_is_no_code():
    assert read_code("One would add it to itself.", QUESTION).status == Status.UNREADABLE
    assert read_code("Let us think about", QUESTION, cut_off=True).status == Status.CUT_OFF
