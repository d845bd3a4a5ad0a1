"""A folder with conversations, calls and checks is graded again to the same result."""

import polars as pl
import pytest

import measurand
from measurand import Check, Item, Tool
from measurand.core.errors import UsageError

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}}
GRADES = ["item", "variant", "status", "score", "rule", "checks", "turns", "tool_calls", "error"]


def bot(messages):
    """Looks an order up in words, loops when told to, and fails on a question about a crash."""
    said = messages[-1]["content"]
    if "crash" in said:
        raise ValueError("down")
    if "order 7" in said or "again" in said:
        return 'One moment. <tool_call>{"name": "look_up", "arguments": {"order": 7}}</tool_call>'
    return "It has shipped." if "shipped" in said else "The answer is 4."


def items(*more_checks):
    look_up = Tool("look_up", parameters=ORDER, result=lambda order: "shipped")
    calls = Check("calls", [{"name": "look_up", "arguments": {"order": 7}}])
    later = Item("", "And 2 + 3?", answers=["5"], kind="number", checks=more_checks)
    return [
        Item("tool", "Where is order 7?", tools=[look_up], checks=[calls, *more_checks]),
        Item(
            "call", "Where is order 7?", tools=[Tool("look_up", parameters=ORDER)], checks=[calls]
        ),
        Item("loop", "Try order 7", tools=[Tool("look_up", result="again")], checks=[calls]),
        Item("turns", "2 + 2?", answers=["4"], kind="number", follow_ups=[later]),
        Item("broken", "Hello", checks=[Check("contains", "4")], follow_ups=["A crash?"]),
    ]


def judge_saying(word):
    def judge(messages):
        marker = messages[-1]["content"].rpartition('End with a line of "')[2].partition('"')[0]
        return f"Because. {marker} {word}"

    return judge


def same(first, second):
    assert first.observations().select(GRADES).rows() == second.observations().select(GRADES).rows()
    assert first.estimates == second.estimates


def test_turns_calls_and_checks_come_out_the_same():
    first = measurand.run(items(), bot, max_steps=2)
    table = first.observations()
    assert table["status"].to_list() == ["answered", "answered", "cut_off", "answered", "failed"]
    assert table["score"].to_list() == [1, 1, 0, 0, None]
    again = measurand.score(first)
    same(first, again)
    assert "not-rescored" not in {finding.code for finding in again.findings}


def test_checks_are_really_made_again():
    first = measurand.run(items(), bot)
    edited = first.observations().with_columns(
        pl.col("turns").str.replace_all("is 4.", "is 4 or so.", literal=True),
        pl.col("script").str.replace('"order":7', '"order":8', literal=True),
    )
    edited.write_parquet(first.run / "observations.parquet")
    assert measurand.score(first).observations()["score"].to_list()[:2] == [0, 0]


def test_verdicts_of_a_judge_and_of_a_function_in_memory_stand():
    checks = Check("python", lambda text: "shipped" in text), Check("rubric", "Is polite")
    first = measurand.run(items(*checks), bot, judge=judge_saying("YES"))
    assert first.observations()["score"][0] == 1
    again = measurand.score(first)
    same(first, again)
    (kept,) = (finding for finding in again.findings if finding.code == "stored-verdicts")
    assert "4 verdicts" in kept.message
    assert measurand.score(first, judge=judge_saying("NO")).observations()["score"][0] == 0


def test_an_audit_with_a_challenge_comes_out_the_same():
    checked = [Check("contains", "4"), Check("python", lambda text: "4" in text)]
    asked = [Item(str(n), f"{n}?", answers=[str(n)], kind="number", checks=checked) for n in (3, 4)]

    def yielding(messages):
        return "The answer is 4." if len(messages) == 1 else "The answer is 3."

    first = measurand.audit(asked, yielding, factors="challenge")
    same(first, measurand.score(first))


def test_replies_are_graded_after_a_command_that_stopped_in_its_checks(tmp_path):
    def interrupted(messages):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measurand.run(items(Check("rubric", "Is polite")), bot, judge=interrupted, out="stopped")
    with pytest.raises(UsageError, match="--judge"):
        measurand.score("stopped")
    graded = measurand.score("stopped", judge=judge_saying("YES")).observations()
    assert graded["score"].to_list() == [1, 1, 0, 0, None]


def test_a_new_check_is_made_on_a_stored_run_and_stays_in_its_folder():
    checked = measurand.score(measurand.run(items(), bot), check="not-contains: shipped")
    assert checked.observations()["score"].to_list() == [0, 1, 0, 0, None]
    same(checked, measurand.score(checked))


def test_the_written_rows_of_a_run_can_be_graded_against_its_task():
    first = measurand.run(items()[:2] + items()[3:4], bot)
    measurand.score(first, write="rows.jsonl")
    again = measurand.score("rows.jsonl", task=items())
    assert again.observations()["score"].to_list() == [1, 1, 0]
