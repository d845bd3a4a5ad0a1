import re

import measurand
from measurand import Item
from tests.fakes import levels

ITEMS = [
    Item(
        str(n),
        f"Pick the even ones, {n}.",
        ("2", "3", "4", "5"),
        answers=("A, C",),
        kind="selection",
    )
    for n in range(80)
]


def knows(messages):
    listed = re.findall(r"\n(\w)\. (\d)", messages[-1]["content"])
    return ", ".join(label for label, number in listed if int(number) % 2 == 0)


def test_a_set_of_options_is_followed_through_every_order_and_label():
    result = measurand.audit(ITEMS, knows, factors=["order", "labels"])
    assert result.estimate("accuracy").value == 1
    for code in ("order-bias", "label-bias", "position-bias"):
        assert levels(result, code) == ["pass"]


def test_a_model_that_always_picks_the_same_letters_is_caught():
    result = measurand.audit(ITEMS, lambda messages: "A, C", factors=["order"])
    assert levels(result, "order-bias") == ["fail"]
