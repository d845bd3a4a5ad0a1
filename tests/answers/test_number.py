import json
from fractions import Fraction
from pathlib import Path

import pytest
from unicode_rbnf import RbnfEngine

from measurand.answers.notation import Notation
from measurand.answers.number import read_number
from measurand.answers.numerals import find_numerals, spelled, value_of
from measurand.answers.probability import read_probability
from measurand.answers.stated import plain

# Model-written and model-labelled. `expected` is null where no one number is the answer.
LINES = Path(__file__).with_name("numbers.jsonl").read_text("utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]


def read(response, question="", **options):
    return read_number(plain(response), question, **options)


@pytest.mark.parametrize("form", sorted({case["form"] for case in CASES}))
def test_responses_as_chat_models_write_them(form):
    cases = [case for case in CASES if case["form"] == form]
    values = {case["response"]: read(case["response"], case["question"]).value for case in cases}
    assert values == {case["response"]: case["expected"] for case in cases}


@pytest.mark.parametrize(
    ("response", "value", "rule", "certainty"),
    [
        ("The answer is 18.", "18", "declared", "declared"),
        ("So \\boxed{18}", "18", "declared", "declared"),
        ("18", "18", "opening", "inferred"),
        ("9 * 2 = 18. So she earns $18.", "18", "closing", "inferred"),
        ("The answer is 18. The answer is 20.", "20", "declared", "doubtful"),
        ("18\n\nShe sells 10 at $2. So she earns $20.", "20", "closing", "doubtful"),
        ("1.250", "1.25", "opening", "doubtful"),
        ("Answer: ($500)", "-500", "declared", "doubtful"),
        ("The answer is 3 dozen.", "36", "declared", "doubtful"),
        ("The answer is 5!", "5", "declared", "doubtful"),
        ("Answer: 3π", None, "partly-understood", "doubtful"),
        ("The answer is 7 or 8.", None, "several-numbers", "doubtful"),
        ("It is a lovely day.", None, "no-number", None),
    ],
)
def test_how_sure_a_reading_is(response, value, rule, certainty):
    stated = read(response)
    assert (stated.value, stated.rule, stated.certainty) == (value, rule, certainty)


def test_the_span_covers_the_sign_and_the_scale():
    response = "The answer is minus $2.5 million in all."
    assert response[slice(*read(response).span)] == "minus $2.5 million"


@pytest.mark.parametrize("language", ["en", "zh", "ja", "ko", "es", "fr", "de", "pt", "ru"])
def test_numbers_as_cldr_spells_them(language):
    engine = RbnfEngine.for_language(language)
    for number in (*range(2, 130, 7), 80, 200, 999, 1001, 21_050, 340_000, 2_500_017, 7 * 10**9):
        words = engine.format_number(number).text.replace("\u00ad", "")
        numerals = find_numerals(words, notation=Notation(given=language))
        assert [numeral.value for numeral in numerals] == [number], words


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("1,250", 1250),
        ("1.250", Fraction(5, 4)),
        ("-$3.50", Fraction(-7, 2)),
        ("1½", Fraction(3, 2)),
        ("2 billion", 2 * 10**9),
        ("3,5", None),
        ("192.168.100.200", None),
        ("1.234,5", None),
        ("5k", None),
        ("3π", None),
        ("1/0", None),
        ("999999^999", None),
    ],
)
def test_a_key_is_in_english_notation(key, value):
    assert value_of(key) == value


@pytest.mark.parametrize("value", [0, -7, Fraction(1, 8), Fraction(-22, 7), 10**70])
def test_a_spelling_is_read_back(value):
    assert value_of(spelled(Fraction(value))) == value


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("概率：0.7", 0.7),
        ("下雨的概率约为70%。", 0.7),
        ("不下雨的概率是0.3。", None),
        ("確率は約70%です。", 0.7),
        ("확률은 0.7입니다.", 0.7),
        ("La probabilidad es del 70 por ciento.", 0.7),
        ("La probabilité est d'environ 0,7.", 0.7),
        ("La probabilité est de 1 sur 4.", None),
        ("Die Wahrscheinlichkeit beträgt etwa 70 %.", 0.7),
        ("Wahrscheinlichkeit: 60 bis 70 %", None),
        ("A probabilidade é de 0,7.", 0.7),
        ("Вероятность составляет 70%.", 0.7),
    ],
)
def test_a_probability_in_other_languages(response, value):
    stated = read_probability(response).value
    assert (stated and float(stated)) == value
