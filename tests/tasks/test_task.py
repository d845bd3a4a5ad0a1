from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import measurand
from measurand import Item, Style, Subtask, Task, UsageError
from measurand.core.settings import Settings
from measurand.prompts.render import Variant
from measurand.session import models
from measurand.tasks.task import Judge
from tests.fakes import AlwaysA, Says, levels

KEYED = [Item("1", "Capital of Peru?", answers=("Lima",))]
OPEN = [Item("1", "Write a slogan.")]
CHOICE = {"id": "1", "question": "Which?", "options": ("x", "y"), "target": 1}


def task_of(items, **more):
    return Task("mine", [Subtask(items)], **more)


def test_a_judge_is_given_by_name_or_as_in_a_task_file():
    assert task_of(KEYED, judge="openai:x").judge == Judge("openai:x", "reference")
    task = task_of(OPEN, judge={"model": "openai:x", "rubric": "5 is witty."})
    assert task.judge == task.limited(1).judge == Judge("openai:x", "rubric", "5 is witty.")


@pytest.mark.parametrize(
    ("items", "judge", "message"),
    [
        (OPEN, "openai:x", "needs a rubric"),
        ([*KEYED, Item("2", "Why?")], "openai:x", "needs a rubric"),
        ([Item(**CHOICE)], "openai:x", "have options"),
        (KEYED, {"rubric": "Wit."}, "a dict of model and"),
        (KEYED, {"model": "x", "rubrik": "Wit."}, "rubrik"),
        (KEYED, {"model": 3}, "name or a function"),
    ],
)
def test_a_judge_that_cannot_work_is_refused(items, judge, message):
    with pytest.raises(UsageError, match=message):
        task_of(items, judge=judge)


VALID = {Task: {"name": "t", "subtasks": [Subtask(OPEN)]}, Subtask: {"items": OPEN}, Style: {}}


@pytest.mark.parametrize(
    ("record", "name"), [(record, field.name) for record in VALID for field in fields(record)]
)
def test_every_field_refuses_a_wrong_type(record, name):
    for wrong in (1.5, [object()]):
        with pytest.raises(UsageError, match=rf"{record.__name__}\({name}=...\) takes .*and got"):
            record(**VALID[record] | {name: wrong})


@pytest.mark.parametrize("name", [field.name for field in fields(Item)])
def test_every_field_of_an_item_or_a_shot_refuses_a_wrong_type(name):
    for wrong in (1.0, [object()]):
        item = Item(**CHOICE | {name: wrong})
        for subtask in (Subtask([item]), Subtask(OPEN, [item])):
            with pytest.raises(UsageError, match=rf"of mine .*{name}"):
                Task("mine", [subtask])


async def awaited(item, response):
    return 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Task("t", OPEN), r"as in \[Subtask\(items\)\]"),
        (lambda: Subtask(iter(OPEN)), "list or tuple of Items"),
        (lambda: Style(stop="\n"), "list or tuple of texts"),
        (lambda: task_of(OPEN, readouts="text"), "list or tuple of texts"),
        (lambda: task_of(OPEN, max_tokens=0), "1 or more"),
        (lambda: task_of(OPEN, grader=lambda response: 1), "an item and a response"),
        (lambda: task_of(OPEN, grader=awaited), "a plain function"),
        (lambda: task_of(OPEN, source={"file": Path("q.csv")}), "JSON"),
        (lambda: task_of([Item("1", "a", fields={"by": object()})]), "JSON"),
        # The keys would otherwise be taken for the options.
        (lambda: task_of([Item("1", "a", {"A": "x", "B": "y"}, 0)]), "list or tuple of texts"),
    ],
)
def test_likely_slips_are_refused(make, message):
    with pytest.raises(UsageError, match=message):
        make()


def test_lists_and_arrays_stand_for_tuples():
    expected = task_of([Item(**CHOICE)])
    for options in (["x", "y"], np.array(["x", "y"])):
        task = task_of([Item("1", "Which?", options, np.int64(1))])
        assert task.items == expected.items and task.data_hash() == expected.data_hash()
    subtask = Subtask(task.items, style=Style(stop=["."], plain_stop=["!"]))
    ((_, prompts),) = subtask.prompts([Variant(order=1)], ["asked"], Settings())
    assert (prompts["asked"].options, prompts["asked"].stop) == (("y", "x"), (".", "!"))


def test_group_values_become_text_and_none_is_no_group():
    task = task_of([Item(str(n), "a", groups={"g": g}) for n, g in enumerate(["law", None, 3])])
    assert [item.groups for item in task.items] == [{"g": "law"}, {}, {"g": "3"}]


def test_a_named_judge_grades_a_run(monkeypatch):
    monkeypatch.setitem(models.PREFIXES, "strict", lambda *_: Says(lambda _: "Verdict: B", "judge"))
    model = Says(lambda _: "Lima")
    assert measurand.run(task_of(KEYED), model).estimate("accuracy").value == 1
    assert measurand.run(task_of(KEYED, judge="strict:x"), model).estimate("accuracy").value == 0


def test_listed_options_and_mixed_groups_go_through_a_run_an_audit_and_health():
    items = [
        Item(str(n), f"Question {n}?", ["x", "y"], n % 2, {"area": area})
        for n, area in enumerate(["law", None, "law", "art"])
    ]
    result = measurand.run(items, AlwaysA(), readout="first-token")
    assert result.estimate("accuracy").value == 0.5
    assert result.estimate("accuracy", area="law").value == 1
    assert levels(measurand.audit(items, AlwaysA(), factors="order"), "order-bias")
    assert {estimate.n for estimate in measurand.health(items).estimates} == {4}
