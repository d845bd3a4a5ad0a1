import json

import polars as pl
import pytest

import measurand
from measurand.backends.protocol import Failure, Generate
from measurand.core.records import Message
from measurand.runs.cache_keys import request_key
from tests.fakes import AlwaysA, Dies, Fair, questions


def test_a_repeat_asks_nothing_and_gives_the_same_result():
    first, model = measurand.run(questions(), Fair()), Fair()
    again = measurand.run(questions(), model)
    assert not model.asked
    assert (again.estimates, again.run) == (first.estimates, first.run)


@pytest.mark.parametrize("change", [{"cache": False}, {"system": "Be brief."}, {"max_tokens": 9}])
def test_other_settings_miss_the_cache(change):
    measurand.run(questions(count=3), Fair(), readout="text")
    measurand.run(questions(count=3), model := Fair(), readout="text", **change)
    assert len(model.asked) == 3


def test_another_model_of_the_same_name_misses_the_cache():
    measurand.run(questions(), Fair())
    assert measurand.run(questions(), AlwaysA()).estimate("accuracy", readout="text").value == 0.25


def test_an_interrupted_run_resumes():
    with pytest.raises(KeyboardInterrupt):
        measurand.run(questions(), Dies(replies=70, error=KeyboardInterrupt()))
    resumed = measurand.run(questions(), model := Fair())
    assert len(model.asked) == 130
    assert resumed.estimates == measurand.run(questions(), Fair(), cache=False).estimates


def test_a_failure_is_retried():
    flaky = Fair()
    flaky.reply = lambda request: Failure("timed out")
    assert measurand.run(questions(count=2), flaky).details["counts"][0]["failed"] == 2
    assert measurand.run(questions(count=2), Fair()).details["counts"][0]["failed"] == 0


def test_stored_keys_stay_valid():
    # Changing this value orphans every user's cache.
    key = request_key("model", Generate((Message("user", "Hi é"),), 8, ("\n",)))
    assert key.hex()[:16] == "0546d065a862a829"


def test_the_folder_holds_what_is_needed_to_score_again():
    result = measurand.audit(questions(count=4), Fair(), system="Be brief.", shots=1)
    assert sorted(path.name for path in result.run.iterdir()) == [
        "manifest.json",
        "observations.parquet",
        "report.html",
        "result.json",
    ]
    manifest = json.loads((result.run / "manifest.json").read_text())
    assert manifest["format"] == 1 and manifest["settings"]["chat"] is True
    assert len(manifest["tasks"][0]["data_hash"]) == 64
    assert json.loads((result.run / "result.json").read_text()) == result.to_dict()
    table = pl.read_parquet(result.run / "observations.parquet")
    row = table.filter(item="1", order=1, readout="text").row(0, named=True)
    messages = json.loads(row["messages"])
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert "A. wrong0x1\n" in messages[-1]["content"] and row["response"] == row["label"]
    ranked = table.filter(readout="first-token")
    assert (ranked["logprobs"].list.arg_max() == ranked["answer"]).all()


def test_a_different_run_in_the_same_folder_is_kept(tmp_path):
    first = measurand.run(questions(), Fair(), out="out")
    measurand.run(questions(), Fair(), out="out")
    assert not list(tmp_path.glob("out/previous-*"))
    measurand.run(questions(), AlwaysA(), out="out")
    (kept,) = tmp_path.glob("out/previous-*/result.json")
    assert json.loads(kept.read_text())["estimates"] == first.to_dict()["estimates"]


def test_a_write_that_fails_leaves_the_earlier_run_whole(monkeypatch):
    folder = measurand.run(questions(), Fair(), out="out").run
    before = {path.name: path.read_bytes() for path in folder.iterdir()}

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", full)
    with pytest.raises(OSError, match="No space"):
        measurand.run(questions(), AlwaysA(), out="out")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_an_unusable_folder_is_reported_before_the_model_is_asked():
    with pytest.raises(measurand.UsageError, match="--out"):
        measurand.run(questions(), model := Fair(), out="questions.csv/run")
    assert not model.asked
