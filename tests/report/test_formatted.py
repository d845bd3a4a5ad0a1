"""Markdown and maths: what the model wrote is what is shown."""

import random
import re
from html import unescape

import pytest

from measurand.report.formatted import formatted


def shown(text):
    return unescape(re.sub(r"<[^>]*>", "", formatted(text)))


@pytest.mark.parametrize(
    "text",
    [
        *("2*3*4 = 24", "2 * 3 * 4", "a**2 + b**2", "(a+b)*(c+d)*e", "x*-1 + y*-1", "5*.5*.2"),
        *("x_{i} and y_{j}", "__init__", "_private_", "1234567.", "7. seven", "- 5", "+ 3"),
        *(r"C:\*.txt and \_x", "&lt; &amp;", "~~5~~", "costs $5 and $10", "src/*/a and b/*/c"),
        *("[a](b) ![c](d) <http://e>", "[a]: b", "<b>x</b>", r"$\text{<b>x</b>}$", "$50% of x$"),
        *(r"$\phantom{not} true$", r"\(\unknown{x}\)", r"$\frac{1}{$", "\ufdd0 $x$"),
    ],
)
def test_text_that_looks_like_markup_stays_whole(text):
    assert text in shown(text)


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("**Answer:** yes", "strong"),
        ("It is **42**.", "strong"),
        ("答案是**北京**市", "strong"),
        ("an *emphasised* word", "em"),
        ("$$\n\\frac{a}{b}\n- c\n$$", "mfrac"),
        (r"so \(x_{i}^2\) is", "msubsup"),
        (r"\[\boxed{\sqrt{2}}\]", "msqrt"),
        (r"$a < b \times \mathbb{R}$", "math"),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "table"),
        ("```python\nprint('$a$ * 2')\n```", "code"),
    ],
)
def test_markdown_and_maths_are_set(text, tag):
    assert f"<{tag}" in formatted(text)


def test_a_list_keeps_its_numbers_and_a_table_its_extra_cells():
    assert re.findall(r"\d\.", shown("1. a\n1. b\n7. c")) == ["1.", "1.", "7."]
    assert "third" in shown("| a | b |\n|---|---|\n| 1 | 2 | third |")


def test_no_mixture_runs_loads_or_loses_a_digit():
    rng = random.Random(0)
    pieces = [
        *("$", "$$", "\\(", "\\)", "\\text{", "}", "{", "*", "**", "_", "`", "```", "\n", " ", "|"),
        *(
            "<script>",
            "<img src=x onerror=y>",
            "</math>",
            "\\href{javascript:x}{",
            "- ",
            "12",
            "7.",
        ),
    ]
    for _ in range(1500):
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        tags = re.findall(r"<[^>]*>", formatted(text))
        assert not any(re.search("script|img|href|src|onerror|style=", tag) for tag in tags), text
        assert sorted(re.findall(r"\d", shown(text))) == sorted(re.findall(r"\d", text)), text
