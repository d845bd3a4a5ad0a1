import itertools
import random

import pytest

import measurand
from measurand import Check, Item, Tool
from measurand.answers.call_syntax import call_with
from measurand.backends.protocol import Generated
from measurand.checks import prepare
from measurand.checks.base import Response
from measurand.core.errors import UsageError
from measurand.core.records import Prompt, Status
from measurand.readouts.text import Text

PROPERTIES = {"order": {"type": "integer"}, "note": {"type": "string"}, "extra": {}}
REFUND = Tool("refund", parameters={"properties": PROPERTIES, "required": ["order"]})
TOOLS = (REFUND, Tool("shop.hours"))
HOURS = ("shop.hours", {})


def refund(order, **more):
    return "refund", {"order": order, **more}


def outcome(expected, made, tools=TOOLS, **options):
    if isinstance(expected, list):
        expected = [{"name": x[0], "arguments": x[1]} if type(x) is tuple else x for x in expected]
    item = Item("1", "Help.", tools=tools)
    calls = tuple(call_with(*call) for call in made)
    return prepare(Check("calls", expected, options=options), item)(Response("", item, (), calls))


@pytest.mark.parametrize(
    ("expected", "made", "cause", "words"),
    [
        ([refund(7)], [HOURS], "wrong-tool", "called shop.hours, and not refund"),
        ([refund(7)], [refund(7), ("cancel", {})], "wrong-tool", "cancel, which was not offered"),
        ([refund(7), HOURS], [refund(7), refund(8)], "wrong-tool", "again, and not shop.hours"),
        ([refund(7)], [refund(8)], "wrong-arguments", "order = 8, which should be 7"),
        ([refund(7)], [refund(7, note="a")], "wrong-arguments", "which was not expected"),
        ([refund(7, note="a")], [refund(7)], "wrong-arguments", "lacks note"),
        ([refund(7, note="a")], [refund(7, note="A")], "wrong-arguments", 'note = "A"'),
        ([refund(7, extra=[1])], [refund(7, extra=[True])], "wrong-arguments", "[true]"),
        ([refund(7)], [refund("7")], "breaks-schema", "$.order"),
        (["refund"], [("refund", {})], "breaks-schema", "'order' is a required"),
        (["refund"], [("refund", '{"order": ')], "breaks-schema", "cannot be read"),
        ([refund(7)], [], "missing-call", "should call refund"),
        ([refund(7), refund(7)], [refund(7)], "missing-call", "1 of 2"),
        ([], [HOURS], "needless-call", "no call was expected"),
        ([refund(7)], [refund(7), refund(7)], "needless-call", "beyond the 1 call"),
    ],
)
def test_failures_are_told_apart(expected, made, cause, words):
    result = outcome(expected, made)
    assert (result.passed, result.cause) == (False, cause)
    assert words in result.reason


@pytest.mark.parametrize(
    ("expected", "made", "option"),
    [
        ([refund(7)], [refund(7, note="a")], "extra_arguments"),
        ([refund(7, extra={"a": ["x"]})], [refund(7, extra={"a": ["X"]})], "ignore_case"),
        ([refund(7)], [HOURS, refund(7)], "extra_calls"),
        ([refund(7)], [refund("7"), refund(7)], "extra_calls"),
    ],
)
def test_each_leniency_must_be_asked_for(expected, made, option):
    assert outcome(expected, made).passed is False
    assert outcome(expected, made, **{option: "TRUE"}).passed


def test_accepted_values_optional_arguments_and_order():
    arguments = {"order": {"any_of": [7, 8]}, "note": "a"}
    expected = {"name": "refund", "arguments": arguments, "optional": ["note"]}
    made = [refund(7.0), refund(8, note="a"), refund(9), refund(7, note="b")]
    assert [outcome(expected, [call]).passed for call in made] == [True, True, False, False]
    assert outcome([refund(7), HOURS], [HOURS, refund(7)]).passed
    assert outcome([refund(7), HOURS], [HOURS, refund(7)], ordered=True).cause == "wrong-order"
    assert outcome([refund(7), HOURS], [refund(7), ("shop_hours", {})], ordered=True).passed


def test_pairing_agrees_with_trying_every_order():
    rng, verdicts = random.Random(0), set()
    for _ in range(150):
        accepted = [rng.sample(range(4), rng.randint(1, 3)) for _ in range(rng.randint(1, 4))]
        orders = rng.choices(range(4), k=len(accepted))
        fits = any(all(map(list.count, accepted, x)) for x in itertools.permutations(orders))
        expected = [refund({"any_of": values}) for values in accepted]
        assert outcome(expected, list(map(refund, orders))).passed == fits
        verdicts.add(fits)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    "cell",
    [
        "refund(order=7), shop.hours()",
        "refund(order=7)\r\nshop.hours()",
        "refund(order=7); shop.hours()",
        " refund , shop.hours",
        "refund\nshop.hours",
        '{"name": "refund", "arguments": {"order": 7}}\n{"name": "shop.hours"}',
        '[{"name": "refund", "arguments": {"order": 7}}, "shop.hours"]',
        '[{"function": {"name": "refund", "arguments": "{\\"order\\": 7}"}}, "shop.hours"]',
    ],
)
def test_a_cell_may_spell_the_calls(cell):
    assert outcome(cell, [HOURS, refund(7)]).passed
    assert outcome(cell, [refund(7)]).cause == "missing-call"
    assert outcome("None", []).passed


@pytest.mark.parametrize(
    ("expected", "words"),
    [
        (["refnud"], "Did you mean 'refund'"),
        ([refund("7")], "expected call of refund breaks the schema"),
        ([refund({"any_of": [7, "8"]})], "breaks the schema"),
        ([refund({"any_of": 7})], "must list"),
        ([refund(7, notes="a")], "Did you mean 'note'"),
        ([{"name": "refund", "order": 7}], "no key 'order'"),
        ([{"name": "refund", "optional": ["note"]}], "must list some"),
        ("refund(order=seven)", "no JSON object"),
        (None, "needs the expected calls"),
        ("", "names no tool"),
    ],
)
def test_an_expectation_that_cannot_be_met_is_refused(expected, words):
    with pytest.raises(UsageError, match=words):
        outcome(expected, [])


@pytest.mark.parametrize("reference", ["other.json", "#/nowhere"])
def test_a_schema_must_be_whole(reference):
    tool = Tool("refund", parameters={"properties": {"order": {"$ref": reference}}})
    with pytest.raises(UsageError, match="refers to"):
        outcome([refund(7)], [], [tool])


def test_a_service_that_runs_its_own_tools_is_offered_none():
    assert outcome([refund(7)], [refund(7)], ()).passed
    assert outcome([refund(7)], [HOURS], ()).cause == "wrong-tool"
    with pytest.raises(UsageError, match="names no tool"):
        outcome("refund(order=7", [], ())


def test_a_written_call_is_read_only_where_tools_are_offered_and_may_be_cut_off():
    def reading(finish_reason, **item):
        prompt = Prompt("Help.", Item("1", "Help.", **item), (), ())
        return Text().read(prompt, [Generated("Wait.\n[refund(order=7)]", finish_reason)])

    whole, cut = reading("stop", tools=TOOLS), reading("length", tools=TOOLS)
    assert (whole.status, whole.beside_calls) == (Status.ANSWERED, "Wait.")
    assert (cut.status, cut.beside_calls) == (Status.CUT_OFF, None)
    assert not reading("stop").tool_calls
    assert reading("stop", tools=TOOLS, kind="number", answers=["7"]).parsed is None


def test_a_model_that_writes_its_call_gets_the_result_and_goes_on():
    def model(messages):
        return "It is paid back." if "Done." in str(messages) else "[refund(order=7)]"

    tools = [Tool("refund", parameters=REFUND.parameters, result="Done.")]
    items = [
        Item(n, f"Refund {n}.", tools=tools, checks=[Check("calls", f"refund(order={n})")])
        for n in "78"
    ]
    rows = measurand.run(items, model=model).observations()
    assert rows["response"].to_list() == ["It is paid back."] * 2
    assert rows["score"].to_list() == [1, 0]
