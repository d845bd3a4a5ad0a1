"""What the session gives the judge: dry runs, repeats, scoring again, and data in memory."""

from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import UsageError
from measurand.studies.judge.analysis import analyse
from tests.fakes import levels, untimed
from tests.studies.judge.test_judging import FENCED, Judge, by, pairs, quality


def fair(messages):
    texts = {name: text for name, _, text in FENCED.findall(messages[-1]["content"])}
    if "RESPONSE" in texts:
        return str(quality(texts["RESPONSE"]))
    return "A" if quality(texts["RESPONSE A"]) > quality(texts["RESPONSE B"]) else "B"


def responses(**qualities):
    return [
        {"prompt": f"Request {n}", "model": model, "response": f"quality {level}"}
        for model, model_levels in qualities.items()
        for n, level in enumerate(model_levels)
    ]


def test_a_dry_run_asks_nothing_and_gives_a_cost():
    result = measurand.judge(pairs(5), judge := by(quality), dry_run=True)
    assert result.details["cost"]["requests"] == 10
    assert not judge.asked and not Path("runs").exists()
    without_model = measurand.judge("pairs.csv", dry_run=True)
    assert "BEGIN RESPONSE A" in without_model.details["prompts"][0]["text"]


@pytest.mark.parametrize("readout", ["text", "first-token"])
def test_a_folder_is_repeated_and_is_scored_without_its_inputs(readout):
    first = measurand.judge(pairs(12), by(quality), readout=readout)
    difficulty = first.record.tables["verdicts"].select("prompt_id", difficulty="chars_a")
    difficulty.write_csv("difficulty.csv")
    result = measurand.judge("pairs.csv", by(quality), readout=readout, difficulty="difficulty.csv")
    assert result.estimates != first.estimates
    repeat = measurand.rerun(result, model=by(quality))
    assert levels(repeat, "not-reproduced") == ["pass"]
    assert levels(measurand.rerun(result, model=by(len)), "not-reproduced") == ["fail"]
    for name in ("pairs.csv", "difficulty.csv"):
        Path(name).unlink()
    assert measurand.score(result).estimates == result.estimates


@pytest.mark.parametrize("options", [{}, {"mode": "rubric", "rubric": "Quality."}])
def test_shuffled_observations_give_the_same_numbers(options):
    result = measurand.judge(responses(x=[1, 5, 3], y=[2, 1, 4], z=[3, 2, 2]), fair, **options)
    shuffled = result.observations().sample(fraction=1, shuffle=True, seed=0)
    shuffled = shuffled.with_columns(trial=pl.int_range(pl.len()))
    analysis = analyse(replace(result.record, observations=shuffled))
    assert tuple(analysis.estimates) == untimed(result)
    name, expected = ("rubric_score", 3) if options else ("win_rate", 0.5)
    assert result.estimate(name, model="x").value == expected
    assert measurand.score(result).estimates == result.estimates


def test_pairs_whose_names_run_together_stay_apart():
    rows = responses(**{"a and b": [4], "c": [3], "a": [1], "b and c": [2]})
    result = measurand.judge(rows, fair)
    assert [result.estimate("win_rate", model=x).value for x in ("a and b", "a")] == [1, 0]


def test_a_result_and_rows_are_sources_and_rows_are_votes():
    old = measurand.run([{"prompt": "Request 0"}, {"prompt": "Request 1"}], lambda _: "quality 2")
    result = measurand.judge([old, pl.DataFrame(responses(new=[3, 1]))], fair)
    assert result.estimate("win_rate", model="new").value == 0.5
    verdicts = result.record.tables["verdicts"]
    votes = verdicts.select("prompt_id", "model_a", "model_b", winner=pl.lit("model_b"))
    for saved in (result, verdicts):
        assert measurand.judge(saved, votes=votes).estimate("agreement").value == 0.5
    with pytest.raises(UsageError, match="sources takes a path"):
        measurand.judge(3, fair)


def test_a_run_that_is_interrupted_can_be_scored():
    def decide(texts):
        if texts["QUESTION"] == "Request 3":
            raise KeyboardInterrupt
        return "A"

    (judge := Judge(decide)).answer = lambda requests: (
        [(index, judge.reply(request))] for index, request in enumerate(requests)
    )
    with pytest.raises(KeyboardInterrupt):
        measurand.judge(pairs(5), judge, cache=False, out="stopped")
    result = measurand.score("stopped")
    assert result.estimate("win_rate").n == 3
    assert result.details["pairs"][0]["without_verdict"] == 2


@pytest.mark.parametrize("asking", [{"dry_run": True}, {"model": fair}])
def test_a_folder_of_verdicts_has_nothing_to_ask(asking):
    saved = measurand.judge(pairs(3), fair)
    with pytest.raises(UsageError, match="holds a judge's verdicts"):
        measurand.judge(saved, **asking)
