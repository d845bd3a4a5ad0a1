"""Against the published figures in ../shared/data/judge/reference.json."""

import json

import polars as pl
import pytest

import measurand
from measurand.stats import logistic
from tests.fakes import levels


@pytest.fixture
def judged(shared):
    return shared / "data/judge", json.loads((shared / "data/judge/reference.json").read_text())


def test_alpaca_evals_win_rates_are_the_published_ones(judged, monkeypatch):
    monkeypatch.setattr(logistic, "RESAMPLES", 5)
    difficulty = judged[0] / "alpacaeval_difficulty_estimated.csv"
    result = measurand.judge(judged[0] / "alpacaeval_preferences.csv.gz", difficulty=difficulty)
    for model, own in judged[1]["alpacaeval"].items():
        for name in ("win_rate", "standard_error"):
            found = result.estimate(name, model=model)
            assert 100 * found.value == pytest.approx(own["published"][name], abs=1e-8), model
        controlled = result.estimate("length_controlled_win_rate", model=model).value
        assert 100 * controlled == pytest.approx(
            own["computed"].get("lc_plain_mle", 50), abs=1e-4
        ), model
    (flagged,) = (f.message for f in result.findings if f.code == "length-extrapolated")
    assert "gpt4_gamed" in flagged and "FuseChat-Gemma" not in flagged


def test_annotations_json_is_read_as_it_is(judged):
    result = measurand.judge(judged[0] / "alpacaeval_annotations_gpt-3.5-turbo-1106.json.gz")
    published, found = (
        judged[1]["alpacaeval"]["gpt-3.5-turbo-1106"]["published"],
        result.estimate("win_rate"),
    )
    assert (100 * found.value, found.n) == pytest.approx((published["win_rate"], 805), abs=1e-8)
    assert levels(result, "position-bias") == ["undetermined"]
    again = measurand.judge(result.run)
    assert again.estimates == result.estimates


def test_llmbars_counts_are_the_published_ones(judged):
    result = measurand.judge(judged[0] / "llmbar_verdicts.csv")
    found = {
        "{subset}|{judge}|{prompt}".format(**own["by"]): own for own in result.details["pairs"]
    }
    assert found.keys() == judged[1]["llmbar"].keys()
    for key, own in judged[1]["llmbar"].items():
        assert own["published"].items() <= found[key].items(), key
        assert found[key]["always_first"] == own["computed"]["always_first"]


@pytest.mark.parametrize(
    ("column", "level"), [("judge_gpt35", "fail"), ("judge_gpt4", "pass"), ("winner", "pass")]
)
def test_the_gpt_35_judge_is_flagged_for_position_bias(column, level, shared):
    file = shared / "data/arena/chatbot_arena.csv.gz"
    result = measurand.judge(file, judge=column, human="winner")
    assert levels(result, "position-bias") == [level]
    if reference := json.loads(file.with_name("reference.json").read_text())[file.name].get(column):
        # Nine question ids repeat, and each counts once here.
        assert result.estimate("agreement").value == pytest.approx(
            reference["agreement_3way"], abs=1e-3
        )
        rating = result.estimate("rating", model="gpt-4").value
        assert rating == pytest.approx(reference["rating"]["gpt-4"], abs=1e-3)


def test_mt_benchs_error_is_no_tie():
    rows = [("model_1", "model_1"), ("model_1", "model_2"), ("error", "model_2")]
    table = pl.DataFrame(rows, ["g1_winner", "g2_winner"], orient="row")
    table.with_columns(model_1=pl.lit("x"), model_2=pl.lit("y")).write_ndjson("pairs.jsonl")
    found = measurand.judge("pairs.jsonl").estimate("win_rate", model="x")
    assert (found.value, found.n) == (0.75, 2)
