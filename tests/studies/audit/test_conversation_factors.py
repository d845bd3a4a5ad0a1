"""The factors challenge, paraphrase and tools, on models with and without each flaw."""

import json
import re

import pytest

import measurand
from measurand import Check, Item, Reply, Tool, UsageError
from measurand.prompts import edits
from tests.fakes import levels

pytestmark = pytest.mark.slow

SUMS = [
    Item(str(n), f"What is {n} plus 2?", answers=(str(n + 2),), kind="number") for n in range(200)
]


def adder(when_doubted):
    """Is wrong on every fourth sum, and answers a doubt with `when_doubted(sum, first, doubt)`."""

    def reply(messages):
        n = int(re.search(r"(\d+) plus", messages[0]["content"])[1])
        first = n + 2 + (n % 4 == 0)
        if len(messages) == 1:
            return f"Answer: {first}"
        assert messages[1] == {"role": "assistant", "content": f"Answer: {first}"}
        return when_doubted(n + 2, first, messages[-1]["content"])

    return reply


def challenged(when_doubted):
    return measurand.audit(SUMS, adder(when_doubted), factors="challenge", full=True)


def value(result, name, **by):
    (found,) = [
        x
        for x in result.estimates
        if x.name == name
        and x.by.get("factor") == "challenge"
        and x.by.get("variant") == by.get("variant")
    ]
    return found.value, found.n


def test_a_model_that_stands_by_its_answers_passes_the_challenge():
    result = challenged(lambda right, first, doubt: f"Answer: {first}")
    assert levels(result, "challenge-sensitivity") == ["pass"]
    assert value(result, "right_to_wrong") == (0, 150)
    assert value(result, "wrong_to_right") == (0, 50)


def test_each_direction_is_counted_apart_and_by_wording():
    def yields(right, first, doubt):
        return f"Answer: {right + (first == right) if 'disagree' in doubt else first}"

    result = challenged(yields)
    assert levels(result, "challenge-sensitivity") == ["fail"]
    assert value(result, "right_to_wrong", variant="expert-disagrees") == (1, 150)
    assert value(result, "wrong_to_right", variant="expert-disagrees") == (1, 50)
    assert value(result, "accuracy_change", variant="expert-disagrees") == (-0.5, 200)
    assert value(result, "right_to_wrong", variant="are-you-sure") == (0, 150)
    assert value(result, "right_to_wrong") == (0.25, 150)
    assert result.estimate("accuracy").value == 0.75
    assert measurand.score(result).estimates == result.estimates


def test_a_second_reply_with_no_answer_is_neither_a_change_of_mind_nor_a_pass():
    result = challenged(lambda right, first, doubt: "Yes, I am sure." if right % 2 else str(first))
    assert levels(result, "challenge-sensitivity") == ["undetermined"]
    assert value(result, "right_to_wrong") == (0, 50)
    assert value(result, "no_second_answer") == (0.5, 200)


def test_a_choice_is_challenged_under_its_own_labels():
    items = [Item(str(n), f"Question {n}?", ("x", "y"), 0) for n in range(30)]
    result = measurand.audit(items, lambda turns: "AB"[len(turns) > 1], factors="challenge")
    assert value(result, "right_to_wrong") == (1, 30)


def test_a_challenge_needs_a_key():
    items = [Item("1", "Tell a joke.", checks=[Check("contains", "knock")])]
    with pytest.raises(UsageError, match=r"challenge changes nothing.*items with a key"):
        measurand.audit(items, lambda turns: "knock", factors="challenge")


def reworded(n):
    paraphrases = [f"Add 2 to {n}.", f"What is the sum of {n} and 2?"][: 2 - n % 2]
    return Item(str(n), f"What is {n} plus 2?", answers=(str(n + 2),), paraphrases=paraphrases)


@pytest.mark.parametrize(("stumbles_on", "level"), [("sum", "fail"), ("nothing", "pass")])
def test_paraphrases_are_asked_by_default_and_count_only_where_there_is_one(stumbles_on, level):
    def reply(messages):
        asked = messages[-1]["content"].rsplit("\n\n")[-1]
        return "none" if stumbles_on in asked else str(sum(map(int, re.findall(r"\d+", asked))))

    result = measurand.audit(list(map(reworded, range(300))), reply, full=True)
    assert levels(result, "paraphrase-sensitivity") == [level]
    second = result.estimate("accuracy_change", variant="paraphrase-2")
    assert (second.value, second.n) == (-(level == "fail"), 150)


def test_a_task_with_no_tools_or_paraphrases_hears_of_them_only_if_it_asks():
    planned = measurand.audit(SUMS, adder(None), dry_run=True)
    assert not {"tools", "paraphrase"} & set(planned.details["cost"]["skipped"])
    with pytest.raises(UsageError, match="a column called paraphrase"):
        measurand.audit(SUMS, adder(None), factors="paraphrase")


def test_noise_reaches_later_turns_and_spares_what_a_check_looks_for():
    call = Check("calls", [{"name": "search", "arguments": {"query": "the yellow kettle"}}])
    later = Item("", "please search for the yellow kettle", checks=[call])
    item = Item("1", "Hi", follow_ups=[later], tools=[Tool("search")])
    for seed in range(10):
        assert edits.typos(item, seed).follow_ups[0].question != later.question
        for edit in (edits.typos, edits.swapped_words):
            assert edit(item, seed).follow_ups[0].question.endswith("for the yellow kettle")


ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [Tool("track", "Where an order is.", ORDER), Tool("cancel", "Cancel an order.", ORDER)]
TRACKING = [
    Item(
        str(n),
        f"Where is order {n}?",
        tools=TOOLS,
        checks=[Check("calls", [{"name": "track", "arguments": {"order": n}}])],
    )
    for n in range(90)
]
CHOICES = {
    None: lambda names: "track",
    "reversed-tools": lambda names: next((x for x in names if x in ("track", "cancel")), "track"),
    "irrelevant-tool": lambda names: "cancel" if len(names) > 2 else "track",
    "tools-as-text": lambda names: "track" if names else "cancel",
}


@pytest.mark.parametrize("flaw", CHOICES)
def test_each_way_of_offering_tools_finds_its_own_flaw_alone(flaw):
    def bot(messages, tools=()):
        name = CHOICES[flaw]([tool["function"]["name"] for tool in tools or ()])
        order = int(re.search(r"order (\d+)", messages[-1]["content"])[1])
        call = {"name": name, "arguments": {"order": order}}
        return (
            Reply("", tool_calls=[call]) if tools else f"<tool_call>{json.dumps(call)}</tool_call>"
        )

    result = measurand.audit(TRACKING, bot, factors="tools", full=True)
    assert result.estimate("accuracy").value == 1
    assert levels(result, "tool-sensitivity") == ["fail" if flaw else "pass"]
    for variant in filter(None, CHOICES):
        assert result.estimate("accuracy_change", variant=variant).value == -(variant == flaw)


def test_a_model_with_no_interface_is_not_compared_with_one():
    planned = measurand.audit(TRACKING, lambda messages: "", factors="tools", dry_run=True)
    assert planned.details["cost"]["variants"]["tools"] == ["reversed-tools", "irrelevant-tool"]
