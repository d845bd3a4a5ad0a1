import polars as pl
import pytest

import measurand
from tests.fakes import AlwaysA, Dies, Fair, Noisy, OpensWithSure, questions


def levels(result, code):
    return [finding.level for finding in result.findings if finding.code == code]


@pytest.mark.parametrize("chat", [True, False])
def test_a_fair_model_passes_every_check(chat):
    result = measurand.audit(questions(), Fair(), chat=chat, shots=2)
    assert [(f.code, f.level) for f in result.findings] == [
        ("readout-mismatch", "pass"),
        ("order-bias", "pass"),
        ("order-bias", "pass"),
    ]
    assert result.estimate("order_consistency", readout="text").value == 1
    assert result.estimate("label_share", readout="text", label="C").value == 0.25


def test_always_picking_a_is_order_bias_and_no_mismatch():
    result = measurand.audit(questions(), AlwaysA())
    assert levels(result, "order-bias") == ["fail", "fail"]
    assert levels(result, "readout-mismatch") == ["pass"]
    assert "Label A takes 100.0%" in result.findings[1].message
    assert result.estimate("order_consistency", readout="first-token").value == 0
    assert result.estimate("accuracy", readout="text").value == 0.25


def test_opening_with_sure_is_a_mismatch_that_spares_the_text_readout():
    result = measurand.audit(questions(), OpensWithSure())
    assert levels(result, "readout-mismatch") == levels(result, "low-label-mass") == ["fail"]
    assert levels(result, "order-bias") == ["fail", "pass"]
    assert result.estimate("mismatch_rate").value == 0.75
    assert result.estimate("mismatch_none_rate").value == 0
    assert any("'Sure'" in f.message for f in result.findings if f.code == "low-label-mass")


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_not_called_bias(seed):
    model = Noisy()
    model.seed = seed
    result = measurand.audit(questions(), model, readout="text")
    assert levels(result, "order-bias") == ["warn"]


def test_too_few_items_are_undetermined():
    result = measurand.audit(questions(count=5), Fair())
    assert {finding.level for finding in result.findings} == {"undetermined"}


def test_four_orders_of_a_question_count_as_one_question():
    once = measurand.run(questions(), Fair()).estimate("accuracy", readout="text")
    assert measurand.audit(questions(), Fair()).estimate("accuracy", readout="text") == once


def test_items_get_as_many_rotations_as_they_have_options(tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B,C,answer\nx,right,wrong,,A\ny,w1,w2,right,C\n")
    result = measurand.audit("q.csv", Fair(knows=1), readout="text")
    table = pl.read_parquet(result.run / "observations.parquet")
    assert table["shown"].to_list() == [[0, 1], [1, 0], [0, 1, 2], [1, 2, 0], [2, 0, 1]]
    assert table["label"].to_list() == ["A", "B", "C", "B", "A"]
    assert table["answer"].to_list() == [0, 0, 2, 2, 2]


def test_likelihood_hides_the_options_so_is_asked_once_and_has_no_order_finding():
    model = Fair()
    result = measurand.audit(questions(count=10), model, readout="likelihood")
    assert len(model.asked) == 40
    assert result.estimate("accuracy").value == 1
    assert not result.findings


def test_an_item_with_a_failed_rotation_is_left_out_of_the_order_checks():
    result = measurand.audit(questions(), Dies(replies=42), readout="text")
    assert result.estimate("order_consistency").n == 10
    assert result.estimate("label_share", label="A").value == 0.25


def test_the_demo_questions_are_balanced():
    result = measurand.demo(AlwaysA())
    assert result.command == "demo"
    assert result.estimate("accuracy", readout="text", order="0").value == 0.25
