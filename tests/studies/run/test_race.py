import pytest

import measurand
from measurand import Item, UsageError
from tests.fakes import Dies, Fair, levels, questions

pytestmark = pytest.mark.slow


def race(first, second, count=600, **options):
    models = {"a": first, "b": second}
    return measurand.run(questions(count=count), models, readout="text", settle=True, **options)


@pytest.mark.parametrize(("knows", "winner"), [((0.9, 0.5), "a"), ((0.5, 0.9), "b")])
def test_it_stops_at_a_winner(knows, winner):
    models = [Fair(x) for x in knows]
    result = race(*models)
    gap = result.estimate("difference")
    assert result.details["settling"]["winner"] == winner and gap.n == len(models[0].asked) <= 64
    assert gap.low < knows[0] - knows[1] < gap.high and gap.low * gap.high > 0
    assert result.estimate("e_value").value >= 20
    assert result.study.shown(result).answer.headlines[0].startswith(f"{winner} is better")
    assert measurand.score(result).estimate("difference") == gap


def test_it_stops_within_a_margin():
    result = race(Fair(0.7), Fair(0.7), margin="10%")
    assert result.details["settling"]["winner"] is None and levels(result, "difference") == ["pass"]
    assert (
        result.estimate("difference").n < 200 and "within 10 points" in result.findings[0].message
    )


def test_a_budget_leaves_it_open_and_says_how_far_it_has_to_go():
    result = race(Fair(0.72), Fair(0.7), budget=100)
    assert result.estimate("difference").n == 48 and levels(result, "difference") == [
        "undetermined"
    ]
    assert "more items would settle it" in result.findings[0].message


def test_ctrl_c_keeps_the_whole_rounds():
    result = race(Fair(0.71), Dies(30, KeyboardInterrupt()), cache=False)
    assert result.estimate("difference").n == 24 and result.study.shown(result).status == 130


def test_copies_of_one_question_decide_nothing():
    items = [Item(str(n), "What is 1 plus 1?", answers=("2",), kind="number") for n in range(60)]
    result = measurand.run(items, {"a": lambda _: "2", "b": lambda _: "3"}, settle=True)
    assert levels(result, "difference") == ["undetermined"]


def test_rerun_asks_the_same_items_and_compare_warns_of_the_stop():
    models = {"a": Fair(0.9), "b": Fair(0.5)}
    result = race(*models.values())
    again = measurand.rerun(result, model=models)
    assert levels(again, "not-reproduced") == ["pass", "pass"]
    assert levels(measurand.compare([result]), "stopped-at-a-verdict")


@pytest.mark.parametrize(
    ("models", "options", "said"),
    [
        (Fair(), {"settle": True}, "two models"),
        ([Fair(), Fair(), Fair()], {"settle": True}, "two models"),
        ([Fair(), Fair()], {"margin": "2%"}, "is for --settle"),
        ([Fair(), Fair()], {"settle": True, "margin": "2"}, "in points or a share"),
    ],
)
def test_bad_flags_are_refused(models, options, said):
    with pytest.raises(UsageError, match=said):
        measurand.run(questions(), models, **options)
