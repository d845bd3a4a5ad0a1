"""IFEval's rules on model-written cases, and against its authors' verdicts."""

import polars as pl
import pytest

from benchmarks import ifeval as benchmark
from measurand.checks.base import Response
from measurand.checks.ifeval.counting import count_capital_words, count_sentences
from measurand.checks.ifeval.rules import RULES
from measurand.checks.notation import parse_check
from measurand.checks.registry import prepare
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Item

ITEM = Item("1", "Write.")
ENGLISH = "the weather is fine today and we shall walk to the shore with the children"
GERMAN = "das wetter ist heute schön und wir gehen mit den kindern zum strand"
# An instruction, a text that follows it, one that does not, and why not.
CASES = [
    ('existence(keywords=["C++", "cat"])', "c++ CATS", "C, cat", "lacks 'C++'"),
    (
        'frequency(keyword="la", relation="at least", frequency=3)',
        "La lala",
        "la",
        "has 'la' 1 time, needs at least 3",
    ),
    ('forbidden_words(forbidden_words=["cat"])', "cats", "A Cat.", "uses the forbidden 'cat'"),
    (
        'letter_frequency(letter="#", let_relation="less than", let_frequency=2)',
        "#a",
        "#a #b",
        "has '#' 2 times, needs fewer than 2",
    ),
    ('response_language(language="de")', GERMAN, ENGLISH, "reads as 'en', needs the language 'de'"),
    (
        'number_sentences(relation="less than", num_sentences=2)',
        "Ask Dr. Lee.",
        "Go. Now!",
        "has 2 sentences, needs fewer than 2",
    ),
    (
        'number_words(relation="at least", num_words=3)',
        "don't go",
        "go now",
        "has 2 words, needs at least 3",
    ),
    (
        "number_paragraphs(num_paragraphs=2)",
        "a\n***\nb\n***",
        "a *** *** b",
        "has an empty paragraph between two ***",
    ),
    (
        'nth_paragraph_first_word(num_paragraphs=2, nth_paragraph=2, first_word="then")',
        'a\n\n"Then, b',
        "a\n\nSo b",
        "starts paragraph 2 with 'So', needs 'then'",
    ),
    (
        "number_placeholders(num_placeholders=2)",
        "[a] []",
        "[[a]] [b\nc]",
        "has 1 bracketed placeholder, needs at least 2",
    ),
    ('postscript(postscript_marker="P.S.")', "a\np. s. b", "PS b", "has no postscript 'P.S.'"),
    (
        "number_bullet_lists(num_bullets=2)",
        "**A**\n* a\n  - b",
        "* a\n* b\n---",
        "has 3 bullet points, needs exactly 2",
    ),
    ("constrained_response", "Well. My answer is no.", "my answer is no", "has none of 'My"),
    (
        "number_highlighted_sections(num_highlights=2)",
        "*a* **b**",
        "*a* * *",
        "has 1 highlighted section, needs at least 2",
    ),
    (
        'multiple_sections(section_spliter="Part", num_sections=2)',
        "Part 1 a Part2 b",
        "Part 1 a PART 2 b",
        "has 1 section, needs at least 2, headed as in 'Part 1'",
    ),
    ("json_format", '```json\n{"a": 1}\n```', 'Here: {"a": 1}', "is not JSON as a whole"),
    ("title", "<<A>>", "<< >>", "has no title"),
    ("two_responses", "a\n******\nb", "a ****** a", "gives the same response twice"),
    ('repeat_prompt(prompt_to_repeat="Say hi.")', " say hi. Hi", "Hi", "does not start by"),
    ('end_checker(end_phrase="Bye.")', '"So, bye."', "Bye!", "ends with 'Bye!', needs 'Bye.'"),
    ("quotation", ' "a\nb" ', '"', "is not wrapped"),
    (
        'capital_word_frequency(capital_relation="at least", capital_frequency=2)',
        "I said NO",
        "WELL-KNOWN fact",
        "has 1 all-capital word, needs at least 2",
    ),
    ("english_capital", ENGLISH.upper(), "NOT all", "has 3 lowercase letters"),
    ("english_lowercase", ENGLISH, GERMAN, "reads as 'de'"),
    ("no_comma", "a b", "a, b", "has 1 comma"),
]


def outcome(instruction, text, **options):
    return prepare(Check("ifeval", instruction, options=options), ITEM)(Response(text, ITEM))


def test_every_instruction_has_a_case():
    assert {case[0].partition("(")[0] for case in CASES} == {x.partition(":")[2] for x in RULES}
    assert len(RULES) == 25


@pytest.mark.parametrize(("instruction", "good", "bad", "reason"), CASES)
def test_each_rule_passes_fails_and_says_why(instruction, good, bad, reason):
    assert outcome(instruction, good).passed is True
    failed = outcome(instruction, bad)
    assert failed.passed is False and failed.reason.startswith(reason)
    empty = outcome(instruction, " \n")
    assert (empty.passed, empty.reason, empty.scores) == (False, "is empty", {"loose": 0})


@pytest.mark.parametrize(
    ("text", "loose"),
    [
        ('Sure:\n"a"', 1),
        ('"a"\nBye', 1),
        ('Sure:\n**"a"**\nBye', 1),
        ('Sure:\nHere:\n"a"', 0),
        ('\nSure:\n"a"', 0),
    ],
)
def test_loose_forgives_one_line_at_each_end_and_asterisks(text, loose):
    result = outcome("startend:quotation", text)
    assert (result.passed, result.scores) == (False, {"loose": loose})


def test_loose_does_not_pass_what_is_left_empty():
    assert outcome("no_comma", "a, b").scores == {"loose": 0}


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("No stop\nat all", 1),
        ('He said "Go." She went.', 2),
        ("It is 3.5 m, at example.com now.", 1),
        ("Mr. J. Smith left the U.S. in May. Why?!", 2),
        ("In the U.S. They left.", 2),
        ("Well... maybe.", 1),
        ("1. Mix.\n2. Bake.", 4),
    ],
)
def test_sentences(text, count):
    assert count_sentences(text) == count


def test_capital_words_are_split_as_the_treebank_splits_them():
    text = "I'm SURE: DON'T use **NASA's** (OLD) A/B, or I\u2019LL--NOW--CANNOT pay 1,000X"
    # sum(map(str.isupper, NLTKWordTokenizer().tokenize(text))), in NLTK 3.10
    assert count_capital_words(text) == 13


def test_a_cell_and_a_mapping_give_the_same_check():
    cell = 'ifeval: number_words(relation="at least", num_words=500)'
    config = {"relation": "at least", "num_words": 500}
    mapping = {"type": "ifeval", "value": "length_constraints:number_words", "config": config}
    for written in (cell, mapping):
        result = prepare(parse_check(written), ITEM)(Response("word " * 412, ITEM))
        assert result.reason == "has 412 words, needs at least 500"


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        (None, "needs an instruction"),
        ("no_commas", "Did you mean 'no_comma'"),
        ("number_words(num_words=3)", "takes relation, num_words, and was given num_words"),
        ("title(size=3)", "takes no arguments"),
        ('number_words(relation="at most", num_words=3)', "'less than' or 'at least'"),
        ("number_words(relation=\u201cat least\u201d, num_words=3)", "straight quotes"),
        ("number_placeholders(3)", "Name each"),
        ("number_placeholders(num_placeholders=len('a'))", "Cannot read"),
        ('existence(keywords="cat")', "valid list"),
        ('response_language(language="German")', "The languages are af"),
        ('nth_paragraph_first_word(num_paragraphs=1, nth_paragraph=2, first_word="a")', "at most"),
    ],
)
def test_a_bad_instruction_is_refused_by_name(instruction, message):
    with pytest.raises(UsageError, match=message):
        outcome(instruction, "text")


def test_an_unclear_language_gets_one_verdict():
    assert len({outcome("english_capital", "A SAD DOG IN A VAN").reason for _ in range(20)}) == 1


@pytest.mark.slow
def test_verdicts_agree_with_the_authors_checker(shared):
    table = pl.DataFrame(benchmark.verdicts(shared / "data/ifeval"))
    assert table.height == 4980
    for part in ("half", "model"):
        shares = table.group_by(part).agg(pl.col("strict", "loose").mean())
        assert min(shares["strict"].min(), shares["loose"].min()) >= 0.995
