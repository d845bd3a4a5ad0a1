import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import measurand
from benchmarks.coverage import coverage
from measurand import UsageError
from measurand.stats import prediction_powered as ppi
from measurand.studies.debias.analysis import analyse
from tests.fakes import levels


def written(**columns):
    pl.DataFrame(columns).fill_nan(None).write_csv("scores.csv")
    return "scores.csv"


@pytest.mark.parametrize("judge", ["judge_gpt4", "judge_gpt35"])
def test_intervals_are_ppi_pythons_on_the_arena_votes(judge, shared):
    references = json.loads((shared / "data/arena/reference.json").read_text())
    references = references["chatbot_arena.csv.gz"]["ppi"][judge]
    votes, parts = pl.read_csv(shared / "data/arena/chatbot_arena.csv.gz").drop_nulls(judge), []
    for model in references:
        own = votes.filter((pl.col("model_a") == model) | (pl.col("model_b") == model))
        side = pl.when(model_a=model).then(pl.lit("model_a")).otherwise(pl.lit("model_b"))
        labelled = pl.int_range(pl.len()).is_in([k * (own.height // 200) for k in range(200)])
        human = pl.when(labelled).then(pl.col("winner") == side)
        parts.append(own.select(model=pl.lit(model), human=human, judge=pl.col(judge) == side))
    pl.concat(parts).write_csv("wins.csv")
    result = measurand.debias("wins.csv", human="human", judge="judge", by="model")
    for model, reference in references.items():
        for name, key in (("debiased_mean", "ppi_pp_ci95"), ("human_mean", "classical_ci95")):
            found = result.estimate(name, model=model)
            assert [found.low, found.high] == pytest.approx(reference[key], abs=1e-7)


def test_the_ceiling_and_the_condition_are_the_references_with_every_row_labelled(shared):
    file = shared / "data/arena/chatbot_arena.csv.gz"
    references = json.loads(file.with_name("reference.json").read_text())[file.name]["ppi"]
    result = measurand.debias(file, human="winner", judge="judge_gpt4", ties="loss")
    for own in result.details["groups"]:
        reference = references["judge_gpt4"][own["by"]["model"]]
        ceiling = result.estimate("efficiency_ceiling", **own["by"]).value
        assert (ceiling, own["agreement"]) == pytest.approx(
            (reference["tau_max"], reference["agreement"]), abs=1e-4
        )
        assert own["condition_holds"] == reference["factor2_condition"]


def biased(rng, rows=4000, labels=300, rate=0.4):
    """The judge passes a third of the failures."""
    truth = (rng.random(rows) < rate).astype(float)
    judge = np.maximum(truth, rng.random(rows) < 1 / 3)
    return np.where(np.arange(rows) < labels, truth, np.nan), judge, truth


def test_the_correction_finds_the_humans_mean_and_says_what_the_judge_was_worth():
    human, judge, _ = biased(np.random.default_rng(0))
    result = measurand.debias(written(h=human, j=judge), human="h", judge="j")
    found, ceiling = result.estimate("debiased_mean"), result.estimate("efficiency_ceiling").value
    assert found.low < 0.4 < found.high < result.estimate("judge_mean").low
    assert 1.4 < result.estimate("effective_labels").value / 300 < ceiling
    assert levels(result, "factor-two-bound") == ["pass"] and not levels(
        result, "human-labels-not-random"
    )


def test_the_bound_applies_to_a_judge_that_agrees_less_often_than_the_model_is_right():
    rng = np.random.default_rng(0)
    human, _, truth = biased(rng, rate=0.9)
    judge = np.where(rng.random(4000) < 0.8, truth, 1 - truth)
    result = measurand.debias(written(h=human, j=judge), human="h", judge="j")
    assert levels(result, "factor-two-bound") == ["warn"]
    assert result.estimate("effective_labels").value < 600


def test_the_labels_that_it_asks_for_give_the_interval_wanted():
    human, judge, truth = biased(np.random.default_rng(1))
    result = measurand.debias(written(h=human, j=judge), human="h", judge="j", margin=0.02)
    more = int(result.estimate("more_labels_needed").value)
    found = ppi.debiased_mean(np.where(np.arange(4000) < 300 + more, truth, np.nan), judge)[
        0
    ].interval()
    assert found.high - found.value == pytest.approx(0.02, rel=0.1)
    hopeless = measurand.debias("scores.csv", human="h", judge="j", margin=0.001)
    assert hopeless.estimate("more_labels_needed").value is None


def test_a_difference_is_paired_by_prompt():
    rng = np.random.default_rng(0)
    scores = np.tile(rng.normal(size=500), 2) + np.repeat([0.2, 0], 500) + rng.normal(0, 0.1, 1000)
    human = np.where(np.arange(1000) % 5 == 0, scores, np.nan)
    columns = {"h": human, "j": scores + rng.normal(size=1000), "m": np.repeat(["x", "y"], 500)}
    apart, paired = (
        measurand.debias(written(**columns, **ids), human="h", judge="j", by="m").estimate(
            "debiased_difference"
        )
        for ids in ({}, {"item": np.tile(np.arange(500), 2)})
    )
    assert paired.value == apart.value and paired.low < 0.2 < paired.high
    assert paired.high - paired.low < 0.8 * (apart.high - apart.low)


def test_rows_in_memory_and_shuffled_observations_give_the_same_numbers():
    human, judge, _ = biased(np.random.default_rng(0), rows=400, labels=100)
    file = written(h=human, j=judge, m=["x", "y"] * 200)
    expected = measurand.debias(file, human="h", judge="j", by="m").estimates
    result = measurand.debias(pl.read_csv(file), human="h", judge="j", by="m", out="o")
    shuffled = result.observations().sample(fraction=1, shuffle=True, seed=1)
    assert result.estimates == expected
    assert tuple(analyse(replace(result.record, observations=shuffled)).estimates) == expected


def test_labels_that_were_not_drawn_at_random_are_flagged():
    _, judge, truth = biased(np.random.default_rng(0))
    human = np.where((judge == 1) & (np.arange(4000) < 500), truth, np.nan)
    assert levels(
        measurand.debias(written(h=human, j=judge), human="h", judge="j"), "human-labels-not-random"
    )


def test_labels_that_are_all_alike_give_no_interval():
    result = measurand.debias(
        written(h=[1.0, 1.0, 1.0, np.nan] * 30, j=[1, 0, 1, 1] * 30), human="h", judge="j"
    )
    assert result.estimate("debiased_mean").low is None and levels(result, "few-human-labels")


def test_a_rate_belongs_to_the_model_that_it_is_given_for():
    file = written(model_a=["x"] * 9, model_b=["y"] * 9, h=["2", "tie", "2"] * 3, j=[2] * 9)
    for by in (None, "model_b"):
        result, who = measurand.debias(file, human="h", judge="j", by=by), {by or "model": "y"}
        assert result.estimate("judge_mean", **who).value == 1
        assert result.estimate("human_mean", **who).value == pytest.approx(5 / 6)


def test_a_draw_takes_unlabelled_rows_and_overwrites_nothing():
    human, judge, _ = biased(np.random.default_rng(0), rows=400)
    file, options = written(h=human, j=judge, item=np.arange(400)), {"human": "h", "judge": "j"}
    measurand.debias(file, draw=50, write="next.csv", **options)
    drawn = pl.read_csv("next.csv")["item"].cast(int)
    assert drawn.n_unique() == 50 and drawn.min() >= 300
    with pytest.raises(UsageError, match="new file"):
        measurand.debias(file, draw=5, write=file, **options)


def test_the_interval_covers_on_resamples_of_real_votes(shared):
    shares = coverage(shared / "data/arena/chatbot_arena.csv.gz", "judge_gpt4", 200, 100)
    ours, alone = np.mean(list(shares.values()), axis=0)
    assert 0.93 <= ours <= 0.97 and alone < 0.6
