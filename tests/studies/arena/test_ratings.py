"""The references were computed with statsmodels: see ../shared/data/PREFERENCES.md."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import measurand
from measurand import UsageError
from measurand.files import frames
from measurand.stats.intervals import Z
from measurand.stats.ratings import bradley_terry
from tests.fakes import levels


@pytest.fixture
def arena(shared):
    return shared / "data/arena", json.loads((shared / "data/arena/reference.json").read_text())


def ratings(result, name="rating"):
    return {e.by["model"]: e for e in result.estimates if e.name == name}


@pytest.mark.parametrize(
    ("file", "cluster", "errors"),
    [
        ("chatbot_arena.csv.gz", None, "se_sandwich"),
        ("llmfao.csv", None, "se_sandwich"),
        ("llmfao.csv", "prompt", "se_cluster_prompt_id"),
        ("llmfao.csv", "voter", "se_cluster_worker"),
        ("llmfao.csv", "pair_id", "se_cluster_pair_id"),
    ],
)
def test_ratings_and_errors_are_the_references(file, cluster, errors, arena):
    found, reference = (
        ratings(measurand.arena_rate(arena[0] / file, cluster=cluster)),
        arena[1][file],
    )
    assert {m: e.value for m, e in found.items()} == pytest.approx(reference["rating"], abs=1e-3)
    halves = {m: (e.high - e.value) / Z for m, e in found.items()}
    assert halves == pytest.approx(reference[errors], rel=1e-4)


def test_style_control_is_the_references(arena):
    result = measurand.arena_rate(arena[0] / "llmfao.csv", style_control=True)
    reference = arena[1]["llmfao.csv"]["style"]["unpenalised"]
    found = {model: own.value for model, own in ratings(result).items()}
    assert found == pytest.approx(reference["rating"], abs=1e-3)
    for feature, weight in reference["coef"].items():
        own = result.estimate("style_weight", feature=feature)
        expected = weight, reference["se"][feature]
        assert (own.value, (own.high - own.value) / Z) == pytest.approx(expected, abs=2e-5)


def test_pair_counts_give_what_the_votes_give_one_by_one():
    rng = np.random.default_rng(0)
    a, y = rng.integers(6, size=500), rng.choice([0, 0.5, 1], 500)
    b = (a + rng.integers(1, 6, size=500)) % 6
    fast = bradley_terry(a, b, y, 6)
    slow = bradley_terry(a, b, y, 6, features=np.zeros((500, 0)), clusters=np.arange(500))
    assert fast.values == pytest.approx(slow.values)
    assert fast.covariance == pytest.approx(slow.covariance)


def write(*rows, header="model_a,model_b,winner"):
    Path("votes.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return "votes.csv"


def test_three_wins_in_four_are_191_points_and_show_in_the_matrix():
    result = measurand.arena_rate(
        write(*["x,y,model_a", "y,x,model_b", "x,y,tie", "Y,X,Both bad"] * 50), out="o"
    )
    x, y = ratings(result).values()
    assert x.value - y.value == pytest.approx(400 * np.log10(3))
    assert [(e.low, e.high) for e in ratings(result, "rank").values()] == [(1, 1), (2, 2)]
    assert result.details["win_rates"]["rates"] == [[None, 0.75], [0.25, None]]
    assert ">75</td>" in Path(measurand.write_report("o").details["report"]).read_text()


def test_votes_in_memory_and_in_any_order_give_the_same_ratings():
    file = write(*["x,y,a", "y,z,a", "z,x,tie", "x,z,a", "y,x,a"] * 10)
    table, expected = pl.read_csv(file), ratings(measurand.arena_rate(file))
    for rows in (table.to_dicts(), table.sample(fraction=1, shuffle=True, seed=0)):
        result = measurand.arena_rate(rows)
        assert ratings(result) == expected and result.run is None
    with pytest.raises(UsageError, match="votes takes a path"):
        measurand.arena_rate(3)


def test_groups_that_the_votes_do_not_connect_are_named():
    result = measurand.arena_rate(write("a,b,tie", "c,d,a", "c,d,b", "a,c,model_a", "e,a,model_a"))
    assert sorted(result.details["groups"]) == [["a", "b"], ["c", "d"], ["e"]]
    assert levels(result, "disconnected") == ["fail"] and "c, d" in result.findings[0].message
    assert ratings(result)["e"].value is None and ratings(result)["a"].low is None


def test_style_that_explains_every_vote_gives_no_rating():
    rows = ["x,y,a,long text,b", "x,y,b,a,long text"] * 20
    file = write(*rows, header="model_a,model_b,winner,response_a,response_b")
    assert levels(measurand.arena_rate(file, style_control=True), "no-fit") == ["fail"]


def test_an_unknown_winner_is_an_error_and_a_blank_one_is_counted():
    with pytest.raises(UsageError, match="row 3: winner is 'won'"):
        measurand.arena_rate(write("x,y,tie", "x,y,won"))
    assert measurand.arena_rate(write("x,y,a", "x,y,b", "x,y,")).details["without_verdict"] == 1


@pytest.mark.parametrize(
    "text",
    [
        "model_a,model_b,winner\nx, y ,tie\n\n007,NA,\n",
        '\ufeffModel A,MODEL_B,winner\r\n"x,1","two\nlines",tie\r\n,,\r\nx,y\r\n',
        "Votes\nmodel_a;model_b;winner\nx;y;tie\n",
        'model_a,model_b,winner\nx, "y",tie\nmodel_a,model_b,winner\nx,y,a\n',
    ],
)
def test_the_fast_reader_gives_what_the_general_one_does(text, monkeypatch):
    (file := Path("votes.csv")).write_bytes(text.encode())
    slow = frames.read_frame(file, ["model_a", "model_b"]).cells
    monkeypatch.setattr(frames, "LARGE_BYTES", 0)
    fast = frames.read_frame(file, ["model_a", "model_b"]).cells
    assert fast.cast({frames.ROW: pl.Int64}).equals(slow)
