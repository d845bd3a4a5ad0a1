"""Files that format 1 wrote, with fake models and made-up votes. They must never be made again."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import measurand
from measurand.runs.votes import Votes
from tests.fakes import Dies
from tests.studies.gate.scales import ideal


@pytest.fixture(autouse=True)
def stored(isolated):
    shutil.copytree(Path(__file__).with_name("1"), ".", dirs_exist_ok=True)


def test_a_run_folder_is_scored_compared_and_reported():
    again = measurand.score("run")
    assert (found := again.estimate("accuracy", readout="text")).value == 0.5 and found.n == 4
    assert again.estimate("order_consistency", readout="text").value == 1
    assert measurand.compare(["run", again.run]).estimate("difference", readout="text").value == 0
    measurand.write_report("run", out="page.html", write="rows.csv")
    assert pl.read_csv("rows.csv").height == pl.read_parquet("run/observations.parquet").height


def test_a_cache_answers_without_the_model():
    Path("cache").mkdir()
    shutil.move("replies-v1.sqlite", "cache")
    result = measurand.audit("questions.csv", Dies(replies=0), factors="order")
    assert result.details["work"]["cache_hits"] == result.details["work"]["requests"] > 0
    assert result.estimate("accuracy", readout="text").value == 0.5


def test_votes_are_rated_and_an_open_ballot_can_still_be_cast():
    found = measurand.arena_rate("votes.sqlite").estimate("rating", model="old")
    assert (found.value, found.n) == approx((1095.424, 8), abs=1e-3)
    before = Votes(Path("votes.sqlite")).table()
    votes = Votes(Path("votes.sqlite"), create=True)
    assert votes.table().equals(before) and votes.marks().is_empty()
    (waiting,) = (ballot for ballot in votes.ballots() if not ballot["winner"])
    assert votes.cast(waiting["id"], waiting["voter"], "tie") and votes.table().height == 9


def test_a_frozen_protocol_still_runs():
    shutil.unpack_archive("protocol.zip")
    assert measurand.gate_run("protocol.yaml", backends=[ideal()]).details["decision"] == "SELECTED"
