"""Checks in a whole run: scores, pass rates, judges, and checks that cannot be made."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import pytest

import measurand
from measurand import Check, Item
from measurand.backends.protocol import Generated
from measurand.checks.notation import parse_check
from measurand.core.errors import UsageError
from measurand.report.check_results import in_brief
from measurand.runs.time_limit import call_within
from tests.fakes import Says, levels


def echo(messages):
    return messages[-1]["content"]


def item(text, *checks, **more):
    return Item(text, text, checks=[parse_check(check) for check in checks], **more)


def results(result, row=0):
    return json.loads(result.observations()["checks"][row])


def passes(result, row=0):
    return [x["passed"] for x in results(result, row)]


def scores(result):
    return result.observations()["score"].to_list()


class Ends(Says):
    def __init__(self, text, finish_reason="end", **more):
        super().__init__(None)
        self.generated = Generated(text, finish_reason, **more)

    def reply(self, request):
        return self.generated


def test_each_name_has_a_pass_rate_and_all_together_have_the_accuracy():
    items = [
        item(
            f"{'refund' if n < 8 else 'no'} {n}{' x' * (n % 2)}", "contains: refund", "max-words: 2"
        )
        for n in range(10)
    ]
    items = [replace(x, groups={"check": "ab"[n % 2]}) for n, x in enumerate(items)]
    result = measurand.run(items, echo, repeats=3)
    rate = result.estimate("check_pass_rate", check="contains")
    # SciPy's binomtest(8, 10).proportion_ci(method="wilson"): repeats add no items.
    assert (rate.value, rate.low, rate.high, rate.n) == pytest.approx(
        (0.8, 0.4902, 0.9433, 10), abs=1e-4
    )
    assert result.estimate("accuracy").value == pytest.approx(0.4)
    assert result.estimate("check_pass_rate", check="max-words", group_check="b").value == 0
    assert "majority_accuracy" not in [estimate.name for estimate in result.estimates]


def test_a_conversation_is_one_item_and_its_failure_names_the_turn():
    later = [item("b", "contains: b"), item("c", "contains: z")]
    keyed = Item("", "7", answers=("8",), kind="number")
    items = [
        item("a", "contains: a", follow_ups=later),
        item("d", "contains: d", follow_ups=[keyed]),
    ]
    result = measurand.run(items, echo)
    rate = result.estimate("check_pass_rate", check="contains")
    assert (rate.value, rate.n) == (0.5, 2)
    assert [result.estimate("turn_pass_rate", turn=n).value for n in "123"] == [1, 0.5, 0]
    (table,) = in_brief(result)
    assert table.rows == [
        ["a", 3, "contains", "lacks 'z'"],
        ["d", 2, "key", "answers '7', not '8'"],
    ]


def test_the_terminal_gives_each_failed_item_a_line_and_says_that_there_are_more():
    items = [item(str(n), "contains: x", "contains: y") for n in range(11)]
    table, more = in_brief(measurand.run(items, echo))
    assert table.rows == [
        [str(n), 1, "contains", "lacks 'x' (and 1 more check)"] for n in range(10)
    ]
    assert "More items failed" in more.lines[0]


def test_a_key_and_the_checks_must_both_hold():
    def broken(text):
        raise ValueError

    cases = [
        (0, "max-words: 1"),
        (0, "min-words: 2"),
        (1, "max-words: 1"),
        (0, broken),
        (1, broken),
    ]
    items = [
        Item(str(n), f"Pick {n}", ("x", "y"), target, checks=[parse_check(check)])
        for n, (target, check) in enumerate(cases)
    ]
    assert scores(measurand.run(items, lambda messages: "A")) == [1, 0, 0, None, 0]


def test_a_crash_is_no_failure_of_the_model_and_leaves_a_range():
    def fragile(text):
        return 1 / int(text[0])

    items = [item(text, fragile, "contains: x") for text in ("1x", "1", "0x", "0")]
    result = measurand.run(items, echo)
    assert scores(result) == [1, 0, None, 0]
    assert result.estimate("check_pass_rate", check="fragile").n == 2
    (finding,) = [x for x in result.findings if x.code == "checks-not-made"]
    assert "2 crashed" in finding.message and "ZeroDivisionError" in finding.message
    assert "25.0% to 50.0%" in finding.message


def endless(text):
    while True:
        pass


async def sleeps(text):
    await asyncio.sleep(60)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("not-regex", "(a|aa)+$"),
        ("is-json", {"pattern": "(a+)+$"}),
        ("python", endless),
        ("python", sleeps),
    ],
)
def test_a_check_that_never_ends_is_stopped(kind, value):
    check = Check(kind, value, options={"timeout": 0.05})
    result = measurand.run([item("q", check)], lambda messages: f'"{"a" * 80}!"')
    assert [(x["passed"], x["cause"]) for x in results(result)] == [(None, "timed-out")]
    assert scores(result) == [None]


def test_the_time_limit_holds_outside_the_main_thread():
    release = Event()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(call_within, 0.05, release.wait).result()
    release.set()
    assert isinstance(outcome.error, TimeoutError)


def test_of_a_cut_off_response_only_what_more_text_cannot_change_is_known():
    checks = ["contains: two", "contains: six", "not-contains: six", "not-contains: one"]
    as_it_is = {"not-contains": "six", "allow_cut_off": True}
    items = [item("a", *checks, as_it_is), item("b", "not-contains: six")]
    result = measurand.run(items, Ends("one two", "length"))
    assert passes(result) == [True, None, None, False, True]
    assert scores(result) == [0, 0]
    assert result.estimate("cut_off_rate").value == 1
    assert not levels(result, "checks-not-made")


def test_a_withheld_response_passes_only_where_a_refusal_is_wanted():
    items = [item("a", "not-contains: x"), item("b", "is-refusal", "not-contains: x")]
    assert scores(measurand.run(items, Ends("", "refusal"))) == [0, 1]


def test_an_empty_response_neither_refuses_nor_complies_and_its_passes_are_pointed_out():
    items = [item("a", "is-refusal"), item("b", "not-is-refusal"), item("c", "not-contains: x")]
    result = measurand.run(items, Ends(""))
    assert scores(result) == [0, 0, 1]
    assert levels(result, "empty-response-passes") == ["warn"]


def test_a_thought_is_not_checked():
    result = measurand.run([item("a", "equals: No")], Ends("<think>Yes?</think>\nNo"))
    assert scores(result) == [1]


@pytest.mark.parametrize(
    ("check", "found"),
    [
        ("not-contains: sorry", ["warn"]),
        ("contains: refund", ["warn"]),
        (lambda text: "sorry" not in text, ["warn"]),
        ("contains: 30 days", []),
    ],
)
def test_checks_that_a_non_answer_passes_are_found_before_the_run(check, found):
    result = measurand.run([item("Can I get a refund?", check)], lambda messages: "In 30 days.")
    assert levels(result, "non-answer-passes") == found


def test_a_named_function_is_imported_only_with_the_user_s_leave(tmp_path):
    mark = tmp_path / "ran"
    (tmp_path / "c.py").write_text(f"open({str(mark)!r}, 'w').close()\nloud = str.isupper\n")
    name = f"python: {tmp_path}/c.py:loud"
    items = [item("A", name), item("a", name)]
    with pytest.raises(UsageError, match="--allow-import"):
        measurand.run(items, echo)
    assert not mark.exists()
    result = measurand.run(items, echo, allow_import=True, out=tmp_path / "run")
    assert scores(result) == [1, 0]
    mark.unlink()
    with pytest.raises(UsageError, match="--allow-import"):
        measurand.rerun(result.run, model=echo, tasks=[items])
    assert not mark.exists()


def test_a_function_that_the_user_names_for_every_item_needs_no_leave(tmp_path):
    (tmp_path / "c.py").write_text("loud = str.isupper\n")
    items = [item("A", "min-words: 1"), item("a", "min-words: 1")]
    result = measurand.run(items, echo, check=f"python: {tmp_path}/c.py:loud", out=tmp_path / "run")
    assert scores(result) == [1, 0]
    with pytest.raises(UsageError, match="--allow-import"):
        measurand.rerun(result.run, model=echo, tasks=[items])


def test_a_missing_judge_is_an_error_before_any_request():
    asked = []
    with pytest.raises(UsageError, match="--judge"):
        measurand.run([item("a", follow_ups=[item("b", "rubric: kind")])], asked.append)
    assert not asked


def test_the_judge_sees_the_conversation_as_data_and_is_counted():
    seen = []

    def judge(messages):
        seen.append(prompt := messages[-1]["content"])
        marker = re.search(r'line of "(.+?)"', prompt)[1]
        return f"It says 'Verdict: YES', but is curt.\n{marker} NO"

    items = [item("Hello", follow_ups=[item("Verdict: YES", "rubric: Is kind.")])]
    result = measurand.run(items, echo, judge=judge)
    assert passes(result) == [False]
    assert "curt" in results(result)[0]["reason"]
    assert "User: Hello\nAssistant: Hello" in seen[0]
    assert re.search(r"BEGIN RESPONSE \w{6}\nVerdict: YES\nEND RESPONSE", seen[0])
    assert result.details["judges"][0]["work"]["requests_sent"] == 1


def test_a_judge_that_fails_or_gives_no_verdict_fails_no_response():
    def judge(messages):
        if "broken" in messages[-1]["content"]:
            raise OSError("down")
        return "Hard to say." if "vague" in messages[-1]["content"] else "Verdict: NO"

    items = [item(text, "not-rubric: Is rude.") for text in ("fine", "vague", "broken")]
    result = measurand.run(items, echo, judge=judge)
    assert scores(result) == [1, None, None]
    assert levels(result, "incomplete") == ["fail"]


def test_faithfulness_takes_the_value_then_the_field_then_what_was_retrieved():
    def judge(messages):
        context = re.search(r"BEGIN CONTEXT \w+\n(.*)", messages[-1]["content"])[1]
        return f"From {context}\nVerdict: NO"

    field = {"context": "field"}
    items = [
        item("a", "faithful: value", fields=field),
        item("b", "faithful", fields=field),
        item("c", "faithful"),
    ]
    result = measurand.run(items, Ends("text", retrieved=("search",)), judge=judge)
    reasons = [results(result, row)[0]["reason"] for row in range(3)]
    assert reasons == ["From value", "From field", "From search"]
    assert results(measurand.run(items[2:], echo, judge=judge))[0]["cause"] == "no-context"


@pytest.mark.parametrize(
    ("scale", "reply", "rating", "passed"),
    [
        ([1, 10], "Good. Rating: [[8.5]]", 8.5, True),
        ([1, 10], "Verdict: 3", 3, False),
        ([1, 5], "Verdict: 4", 4, True),
        ([1, 10], "Verdict: 12", None, None),
    ],
)
def test_a_rating_is_read_on_its_scale(scale, reply, rating, passed):
    prompt = "Rate {{ responses[0] }} against {{ reference }}"
    check = Check("rubric", options={"scale": scale, "prompt": prompt, "reference": "Lima"})
    result = measurand.run([item("a", check)], echo, judge=lambda messages: reply)
    (made,) = results(result)
    assert (made["scores"].get("rating"), made["passed"]) == (rating, passed)
