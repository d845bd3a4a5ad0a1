"""Turns, tool calls and checks in the report's item view, in headless Chromium."""

import csv

import pytest

import measurand
from measurand import Check, Item, Tool
from tests.report.test_browser import HOSTILE, show

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}}
LOOK_UP = Tool("look_up", "Finds an order.", ORDER, result="in the Leeds depot")
LONG_NUMBER = 12345678901234567891


def calling(order):
    return Check("calls", [{"name": "look_up", "arguments": {"order": order}}], name="right call")


def bot(messages, tools=()):
    said = messages[-1]["content"]
    if "crash" in said:
        raise ValueError("down")
    if "order" in said:
        call = {"function": {"name": "look_up", "arguments": '{"order": 7}'}}
        return {"text": "", "tool_calls": [call]}
    if "return" in said:
        return {"text": "You have 14 days.", "retrieved": ["Returns are taken for 30 days."]}
    return "It is on its way."


def support_items():
    policy = Check("contains", "30 days", name="policy")
    later = [Item("", "Can I return it?", checks=[policy, Check("max-words", 20)]), "Thanks."]
    earlier = [{"role": "user", "content": "Good day"}, {"role": "assistant", "content": "Welcome"}]
    broken = Check("python", lambda text: 1 / 0, name="tone")
    return [
        Item("fine", "Where is order 7?", tools=[LOOK_UP], checks=[calling(7)]),
        Item("late", "And order 7?", tools=[LOOK_UP], checks=[calling(7)], follow_ups=later),
        Item("other", "My order?", history=earlier, tools=[LOOK_UP], checks=[calling(LONG_NUMBER)]),
        Item("unsure", "Hello", checks=[broken]),
        Item("down", "Hi", checks=[Check("min-words", 1)], follow_ups=["A crash?", "Well?"]),
    ]


@pytest.fixture
def result():
    return measurand.run(support_items(), bot)


@pytest.fixture
def page(opened, result):
    return opened(result.run / "report.html")


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")


def only_row(page):
    (row,) = page.locator(".row").all()
    row.locator("summary").first.click()
    row.locator(".turn").first.wait_for()
    return row


def test_the_turn_that_went_wrong_is_marked_and_comes_first(page):
    page.select_option("[name=check]", "policy")
    row = only_row(page)
    assert row.locator(".fault").inner_text().startswith("Turn 2 of 3: policy: ")
    titles = row.locator(".turn h4").all_inner_texts()
    assert [x.strip() for x in titles] == ["Turn 2 of 3 went wrong", "Turn 1 of 3", "Turn 3 of 3"]
    wrong, first = row.locator("section.turn").all()[:2]
    assert wrong.locator(".results .level").all_inner_texts() == ["failed", "passed"]
    assert wrong.locator("pre").all_text_contents() == [
        *("Can I return it?", "You have 14 days.", "Returns are taken for 30 days.")
    ]
    assert "in the Leeds depot" in first.inner_text()
    assert "Latency of each request" in row.inner_text()


def test_calls_stand_beside_those_expected_with_every_digit(page):
    page.select_option("[name=cause]", "wrong-arguments")
    row = only_row(page)
    assert row.locator(".calls pre").all_inner_texts() == [
        'look_up {"order": 7}',
        f'look_up {{"order": {LONG_NUMBER}}}',
    ]
    assert row.locator("section.turn").last.locator("pre").all_inner_texts() == [
        "Good day",
        "Welcome",
    ]


def test_a_check_that_crashed_and_a_turn_with_no_reply_are_no_wrong_answers(page):
    assert show(page, "wrong") == 2
    page.locator(".finding", has_text="checks-not-made").first.get_by_role("link").click()
    row = only_row(page)
    assert "ZeroDivisionError" in row.inner_text() and not row.locator(".turn.wrong").count()
    show(page, "failed")
    titles = only_row(page).locator(".turn h4").all_inner_texts()
    assert (titles[0], titles[-1]) == ("Turn 2 of 3 got no reply", "Never asked")


def test_the_table_of_checks_leads_to_the_items_that_failed(page):
    unfold(page)
    links = page.get_by_role("link", name="failures")
    assert links.count() == 2
    page.locator("tr", has_text="right call").get_by_role("link", name="failures").click()
    assert "My order?" in only_row(page).inner_text()
    page.get_by_role("link", name="Show the items that failed").click()
    assert page.locator(".row").count() == 2


def test_search_covers_turns_results_context_and_reasons(page):
    expected = {"leeds": 3, "are taken for": 1, "welcome": 1, "zerodivision": 1, "finish_reason": 0}
    for query, rows in expected.items():
        page.fill("#search", query)
        assert page.locator(".row").count() == rows, query


def exported(page):
    with page.expect_download() as download:
        page.click("#export")
    with download.value.path().open(encoding="utf-8-sig", newline="") as stream:
        return {row["item"]: row for row in csv.DictReader(stream)}


def test_the_export_has_the_turn_the_check_and_the_conversation(page):
    late = exported(page)["late"]
    assert (late["wrong_turn"], late["failed_checks"]) == ("2", "turn 2: policy")
    assert late["tool_calls"] == late["expected_calls"] == 'turn 1: look_up {"order": 7}'
    assert "Tool result: in the Leeds depot\nAssistant: It is on its way." in late["conversation"]


def test_text_stays_text_on_a_phone(opened):
    name = f"=' {HOSTILE}"
    item = Item(
        "x",
        HOSTILE,
        history=[{"role": "user", "content": HOSTILE}, {"role": "assistant", "content": HOSTILE}],
        tools=[Tool("t", HOSTILE, result=HOSTILE)],
        checks=[Check("equals", HOSTILE + "x" * 200, name=name)],
    )

    def hostile(messages, tools=()):
        if messages[-1]["role"] == "tool":
            return {"text": HOSTILE, "retrieved": [HOSTILE]}
        return {"text": "", "tool_calls": [{"function": {"name": "t", "arguments": "{}"}}]}

    report = measurand.run([item], hostile).run / "report.html"
    page = opened(report, viewport={"width": 360, "height": 700})
    unfold(page)
    page.get_by_role("link", name="failures").click()
    only_row(page)
    unfold(page)
    assert page.locator("script").count() == 2 and page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert exported(page)["x"]["failed_checks"] == "'" + name.replace("\x1b", "\\x1b")
