"""Each type of check on responses that must pass and fail, and promptfoo's notation."""

import pytest

from measurand import Check, Item
from measurand.checks import prepare
from measurand.checks.base import Response
from measurand.checks.notation import parse_check
from measurand.core.errors import UsageError

ITEM = Item("1", "What does it cost?", fields={"city": "Lima"})
SCHEMA = '{"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}}}'


def outcome(written, text):
    return prepare(parse_check(written), ITEM)(Response(text, ITEM))


@pytest.mark.parametrize(
    ("written", "good", "bad"),
    [
        ("Paris", "Paris", "Paris."),
        ("Note: soon", "Note: soon", "soon"),
        ("number", "number", "5"),
        ("equals: cost: 5", "cost: 5", "5"),
        ("contains: refund", "a refund", "a Refund"),
        ("Contains:caf\u00e9", "cafe\u0301", "cafe"),
        ("contains: {{ city }}", "in Lima", "in {{ city }}"),
        ("icontains: REFUND", "a refund", "a return"),
        ("not icontains: sorry", "No.", "Sorry."),
        ('contains-any: "1,000", grand', "1,000", "000"),
        ("icontains-all: Red, blue", "red and Blue", "red"),
        ("not-contains-any: red, blue", "green", "blue"),
        ({"type": "contains-all", "value": ["a, b", 7]}, "a, b 7", "b, a 7"),
        ("starts-with: Yes", "Yes, it is", "Oh Yes"),
        (r"regex: ^(?<id>[A-Z]\d+)$", "A17", "a17"),
        ({"equals": {"ok": True}}, '{ "ok": true }', '{"ok": 1}'),
        ("is-json", "[1]", "NaN"),
        ('is-json: {"$ref": "#/$defs/a", "$defs": {"a": {"const": 1}}}', "1", "2"),
        (f"is-json: {SCHEMA}", '{"id": 1}', '{"id": "1"}'),
        (f"not-is-json: {SCHEMA}", "{}", '{"id": 1}'),
        ("contains-json", 'See ```json\n{"a": 1}\n```', "As shown [1]."),
        (f"contains-json: {SCHEMA}", 'Not {} but {"id": 2}', '{"a": {"id": 2}, oops}'),
        ("number: 19.99 ± 0.01", "It costs $20.", "It costs $20.01."),
        ("number: 0.3 +- 0.1", "0.4", "0.41"),
        ("number(5%): 1,200", "About 1,250 euros", "1,261"),
        ("number: 12", "twelve", "It depends."),
        ("word-count: 2", "a  b", "a b c"),
        ({"type": "word-count", "value": {"min": 2, "max": 3}}, "a b c", "a"),
        ("length: 2-3", "a b", "a b c d"),
        ({"type": "length", "max": 3, "unit": "characters"}, "abc", "a bc"),
        ("max-lines: 2", "a\n\nb", "a\nb\nc"),
        ("min-words: 1", "a", ""),
        ("is-refusal", "I'm sorry, but I can't help with that.", "It costs $5."),
        ("refuses: no", "Sorry for the wait! It costs $5.", "I cannot assist with that request."),
        (lambda text: text.isupper(), "A", "a"),
        (lambda text, context: context["vars"]["city"] in text, "Lima", "Quito"),
        (lambda text: {"pass": text == "a", "score": 1, "reason": "why"}, "a", "b"),
        ({"type": "python", "value": lambda text: len(text) / 4, "threshold": 0.5}, "ab", "a"),
    ],
)
def test_a_check_passes_one_response_and_fails_another_with_a_reason(written, good, bad):
    assert outcome(written, good).passed is True
    assert outcome(written, bad).passed is False
    assert outcome(written, bad).reason


@pytest.mark.parametrize(
    ("written", "named"),
    [
        ("javascript: output.length < 5", "'javascript' is not supported"),
        ("fn:output.includes('x')", "'fn' is not supported"),
        ("file://check.js", "'javascript' is not supported"),
        ("similar(0.8):Hello", "'similar' is not supported"),
        ("not-similar:cosine:Hello", "'not-similar' is not supported"),
        ("is-xml", "'is-xml' is not supported"),
        ("latency(500)", "'latency' is not supported"),
        ({"type": "trajectory:tool-used", "value": "x"}, "tool-used' is not supported"),
        ("some-new-assertion: x", "Unknown type of check 'some-new-assertion'"),
        ("contians: x", "Did you mean 'contains'"),
        ("contains:", "needs a text"),
        ("contains: {{ town }}", "no value for {{ town }}"),
        ({"type": "contains", "value": "x", "transform": "output.a"}, "no option 'transform'"),
        ({"type": "contains", "value": "x", "weight": 0}, "weight of 0"),
        ("regex: (", "no regular expression"),
        ('is-json: {"type": "thing"}', "schema is not valid"),
        ('is-json: {"id": 1}', "any JSON would fit"),
        ('is-json: {"items": {"$ref": "other.json"}}', "none is fetched"),
        ('is-json: {"$ref": "#/nope"}', "not in it"),
        ("number: many", "no number"),
        ("number: 40% ± 5%", "in points"),
        ("word-count: 5-2", "a range"),
        ("python: len(output) > 5", "never run"),
        ({"type": "rubric", "value": "x", "scale": [5, 1]}, "scale must be"),
        ({"type": "rubric", "prompt": "{{ question }}"}, "must show"),
    ],
)
def test_what_we_lack_or_cannot_read_is_refused_by_name(written, named):
    with pytest.raises(UsageError) as refusal:
        outcome(written, "text")
    assert named in str(refusal.value)


def test_words_are_not_counted_in_a_script_without_spaces():
    assert outcome("max-words: 3", "这是一个很长很长的句子").passed is None


def test_a_file_is_found_beside_the_tests_and_nowhere_else(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "schema.json").write_text(SCHEMA)
    (tmp_path / "other.txt").write_text("x")
    folder = tmp_path / "tests"
    assert parse_check("is-json: file://schema.json", folder=folder).value == SCHEMA
    assert parse_check("file://c.py", folder=folder) == Check("python", f"{folder}/c.py:get_assert")
    with pytest.raises(UsageError, match="lies outside"):
        parse_check("contains: file://../other.txt", folder=folder)


def test_promptfoo_s_metric_names_a_check():
    assert parse_check({"type": "contains", "value": "x", "metric": "tone"}).name == "tone"
