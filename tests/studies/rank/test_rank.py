import json
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from sklearn.impute import KNNImputer

import measurand
from measurand import UsageError
from measurand.runs.folder import read_run
from measurand.stats import rankings, sensitivity
from measurand.studies.rank.analysis import analyse
from tests.fakes import Fair, levels, questions

TABLES = [
    *("glue", "openllm", "mmlu", "mteb", "vtab", "bigcode", "helm_accuracy", "helm_fairness"),
    *("heim_alignment_auto", "heim_aesthetics_auto", "heim_alignment_human", "heim_quality_human"),
]


def ranked(scores):
    return stats.rankdata(-np.round(scores, 9))


def distances(after, before):
    tau = stats.kendalltau(ranked(after), ranked(before)).statistic
    return (1 - tau) / 2, abs(ranked(after) - ranked(before)).max() / (len(before) - 1)


def wins(scores, leaders, present):
    def share(i, j):
        both = ~np.isnan(scores[i] + scores[j])
        return np.mean(scores[i, both] > scores[j, both]) if both.any() else 0

    return np.array([np.mean([share(i, j) for j in present]) for i in leaders])


def board(scores, path="board.csv", **more):
    columns = {f"t{n}": own for n, own in enumerate(np.transpose(scores))}
    names = [f"m{n}" for n in range(len(scores))]
    pl.DataFrame({"model": names, **columns, **more}, nan_to_null=True).write_csv(path)
    return path


def noisy(models=12, tasks=4, seed=0):
    rng = np.random.default_rng(seed)
    return (50 + 8 * rng.normal(size=(models, 1)) + 5 * rng.normal(size=(models, tasks))).round(1)


def values(result):
    return [(e.name, e.by, e.value) for e in result.estimates]


@pytest.mark.parametrize("name", TABLES)
def test_real_leaderboards_match_benchbench_and_the_witnesses_hold(shared, name):
    path = shared / f"data/leaderboards/{name}.csv"
    expected = json.loads(path.with_name("reference.json").read_text())["tables"][path.name]
    ordinal, theirs = expected["kind"] == "ordinal", expected["benchbench"]
    result = measurand.rank(path, ordinal=ordinal)
    for ours, value in {
        "diversity_benchbench": theirs["diversity_w"],
        "diversity_rank_change": theirs["diversity_mrc"],
        "diversity": expected.get("diversity_w_untruncated_ranks"),
        "diversity_tie_corrected": expected.get("diversity_w_tie_corrected"),
    }.items():
        assert value is None or result.estimate(ours).value == approx(value, abs=1e-9)
    table, (details,) = pl.read_csv(path, infer_schema=False), result.details["tables"]
    models, scores = table["model"].to_list(), table.drop("model").cast(float).to_numpy()
    for index, (ours, key) in enumerate([("sensitivity", "tau"), ("max_rank_change", "mrc")]):
        found, witness = result.estimate(ours).value, details["witnesses"][ours]
        key = f"sensitivity_{key}"
        assert found >= (theirs[key] or expected["published"][key] - 0.005) - 1e-9
        if ordinal:
            leaders = range(len(models) // 5)
            assert set(details["compared"]) == set(models[: len(leaders)])
            present = [*leaders, *map(models.index, witness["added"])]
            again = distances(wins(scores, leaders, present), wins(scores, leaders, leaders))
        else:
            weights = np.array(list(witness["weights"].values()))
            # Allowed weights are (s + c) / sd, for some s on the simplex.
            shares, c = weights * scores.std(axis=0), 0.01 / 0.99
            assert (shares / shares.sum() * (1 + len(shares) * c) - c).min() > -1e-9
            again = distances(scores @ weights, scores.mean(axis=1))
        assert found == approx(again[index], abs=1e-6) and found <= witness["upper_bound"] + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_enumeration_and_tabu_search_match_trying_every_subset(seed, monkeypatch):
    scores, leaders = noisy(12, 5, seed) // 4, range(4)
    shares, before = rankings.win_shares(scores), wins(scores, leaders, leaders)
    subsets = (own for size in range(9) for own in combinations(range(4, 12), size))
    best = np.nanmax(
        [distances(wins(scores, leaders, [*leaders, *own]), before) for own in subsets], 0
    )
    monkeypatch.setattr(sensitivity, "BLOCK_BITS", 5)
    for most in (10**6, 0):
        monkeypatch.setattr(sensitivity, "MOST_ENUMERATED", most)
        found = sensitivity.added_models(shares[:4, :4], shares[:4, 4:].T, np.random.default_rng(0))
        assert [witness.value for witness in found[:2]] == approx(best)
        assert all(w.bound >= w.value - 1e-9 and (w.exact or not most) for w in found)


def test_fast_paths_match_their_twins(monkeypatch):
    scores = noisy(30, 6) // 3
    after, before = rankings.ranks(scores.T), rankings.ranks(scores.mean(axis=1))
    assert after == approx(stats.rankdata(-scores.T, axis=1))
    paired = rankings.reversed_pairs(after, before)
    monkeypatch.setattr(rankings, "MOST_PAIRED", 0)
    assert paired == approx(rankings.reversed_pairs(after, before))
    holed = np.where(np.random.default_rng(1).random(scores.shape) < 0.2, np.nan, noisy(30, 6))
    assert rankings.filled(holed) == approx(KNNImputer().fit_transform(holed))
    for own in (scores, holed):
        (found,) = rankings.weighted_wins(own, np.array([[2.0, 0, 1, 1, 0, 2]]))
        assert found == approx(wins(own[:, [0, 0, 2, 3, 5, 5]], range(30), range(30)))


def test_tasks_that_agree_cannot_be_moved_and_independent_ones_can():
    steady = measurand.rank(board(np.outer(range(12), [1, 2, 5]) + 20.0))
    assert steady.estimate("diversity").value == steady.estimate("sensitivity").value == 0
    assert steady.details["tables"][0]["witnesses"]["sensitivity"]["exact"]
    assert set(levels(steady, "sensitivity") + levels(steady, "leader")) == {"pass"}
    loose = measurand.rank(board(np.random.default_rng(0).normal(50, 9, (40, 5))))
    assert loose.estimate("diversity_if_independent").value == approx(0.8, abs=0.01)
    assert levels(loose, "sensitivity") == ["fail"] and levels(loose, "diversity") == ["warn"]


def test_tasks_that_agree_on_two_models_are_not_said_to_disagree():
    result = measurand.rank(board([[90.0, 80, 70], [50, 45, 51]]))
    assert result.estimate("diversity").value == 0
    assert levels(result, "diversity") == ["undetermined"]


def test_the_task_that_a_lead_rests_on_is_named():
    result = measurand.rank(board([[90.0, 40, 40], [50, 50, 51], [20, 30, 10]]))
    (leader,) = [finding for finding in result.findings if finding.code == "leader"]
    assert "it is not: t0." in leader.message
    assert result.estimate("reversed_left_out", left_out="t0").value == approx(1 / 3)
    found = result.estimate("rank_by_mean", model="m0")
    assert (found.value, found.low, found.high) == (1, 1, 2)
    assert result.estimate("rank_by_wins", model="m1").value == 1
    assert "m0 falls from rank 1 to rank 2" in result.findings[0].message


def test_long_dressed_and_upside_down_tables_give_the_clean_result():
    clean = values(measurand.rank(board(scores := noisy())))
    wide = pl.read_csv("board.csv")
    wide.unpivot(index="model", variable_name="Task", value_name="Score").write_csv("long.csv")
    wide.with_columns(pl.format("**{}%**", "t1").alias("t1"), org=pl.lit("Acme")).write_csv(
        "paper.csv", separator=";"
    )
    assert values(measurand.rank("long.csv")) == values(measurand.rank("paper.csv")) == clean
    flipped = board(scores * [1, 1, -1, 1])
    assert levels(measurand.rank(flipped), "direction") == ["warn"]
    assert values(measurand.rank(flipped, lower="T2")) == clean


@pytest.mark.parametrize("weights", [[0.25] * 4, [0.5, 0.3, 0.2, 0], [1, 1, 1, 1]])
def test_a_derived_column_is_pointed_out_whatever_its_name(weights):
    scores = noisy(20)
    assert not levels(measurand.rank(board(scores)), "derived-tasks")
    result = measurand.rank(board(scores, extra=(scores @ weights).round(2), again=scores[:, 1]))
    said = {finding.code: finding.message for finding in result.findings}
    assert (
        said["derived-tasks"].startswith("extra seems")
        and "again does t1" in said["duplicate-tasks"]
    )
    mended = measurand.rank("board.csv", leave_out="extra", distinct=True)
    assert values(mended) == values(measurand.rank(board(scores)))


def test_missing_cells_are_not_averaged_away():
    result = measurand.rank(board([[90, np.nan, 80], [95, 20, 85], [50, 10, 40]]))
    assert result.estimate("rank_by_wins", model="m1").value == 1
    assert "mean_score" not in result.to_frame()["name"] and levels(result, "missing") == ["warn"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ordinal", [False, True])
@pytest.mark.parametrize("scores", [np.ones((4, 2)), [[1.0, 2], [2, 1]], [[1.0, 5], [2, 5]]])
def test_degenerate_tables_give_a_result(scores, ordinal):
    result = measurand.rank([board(scores), board(noisy(), "b.csv")], ordinal=ordinal, out="out")
    assert result.estimate("sensitivity", table="board").value in (None, 0)


def test_several_tables_are_plotted():
    paths = [board(noisy(seed=seed), f"b{seed}.csv") for seed in range(4)]
    result = measurand.rank(paths, out="out")
    assert result.estimate("trade_off_correlation").n == 4
    assert "The trade-off" in Path("out/report.html").read_text()


def test_our_runs_make_a_table():
    tasks = [questions("a.csv", 20), questions("b.csv", 30)]
    for knows in (0.2, 0.9):
        model = Fair(knows)
        model.name = f"knows {knows}"
        last = measurand.run(tasks, model, out=f"runs/{knows}")
    result = measurand.rank("runs")
    scores = [last.estimate("accuracy", task=task, readout="text").value for task in ("a", "b")]
    assert result.estimate("mean_score", model="knows 0.9").value == approx(np.mean(scores))
    assert result.estimate("rank_by_mean", model="knows 0.9").value == 1


def test_lm_eval_results_count_a_group_once_and_know_their_direction():
    for name, acc, perplexity in (("big", 0.6, 1.1), ("small", 0.3, 1.9)):
        results = {
            task: {"acc,none": acc, "acc_stderr,none": 0.1} for task in ("all", "stem", "x", "y")
        }
        results["wiki"] = {"alias": "wiki", "byte_perplexity,none": perplexity}
        whole = {
            "results": results,
            "model_name": name,
            "group_subtasks": {"stem": ["x", "y"], "all": ["stem"], "wiki": []},
            "n-shot": {"wiki": int(name == "big")},
        }
        Path(f"results_{name}.json").write_text(json.dumps(whole))
    result = measurand.rank(".")
    (table,) = result.details["tables"]
    assert (table["tasks"], table["lower_is_better"]) == (["all", "wiki"], ["wiki"])
    assert result.estimate("diversity").value == 0 and levels(result, "setup-differs") == ["warn"]
    for path in Path().glob("results*"):
        path.write_text(path.read_text().replace('"byte_perplexity,none"', '"acc_stderr,none"'))
    assert measurand.rank(".").details["tables"][0]["tasks"] == ["x", "y"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model,a,b\nx,1,2\nX,3,4\n", "row 3: model is 'X', which is used twice"),
        ("model,a,b\nx,1,2\ny,3,oops\n", "row 3: b is 'oops', which is no number"),
        ("model,a\nx,1\ny,2\n", "two models and two tasks"),
        ("model,task,score\nx,a,1\nx,a,2\n", "already has a score"),
    ],
)
def test_bad_tables(text, cause):
    Path("bad.csv").write_text(text)
    with pytest.raises(UsageError, match=cause):
        measurand.rank("bad.csv")


def test_it_needs_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "measurand", "rank", board(noisy())]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "sensitivity" in done.stdout and " torch" not in done.stderr


def test_a_group_with_no_score_gives_way_to_those_below_it():
    for name, acc in (("big", 0.6), ("small", 0.3)):
        results = {task: {"acc,none": acc} for task in ("bbh", "b1", "b2", "t1", "arc")}
        groups = {"board": ["bbh", "t1"], "bbh": ["b1", "b2"]}
        whole = {"results": results | {"board": {"alias": "x"}}, "group_subtasks": groups}
        whole |= {"model_name": name, "higher_is_better": {"arc": None}}
        Path(f"results_{name}.json").write_text(json.dumps(whole))
    assert measurand.rank(".").details["tables"][0]["tasks"] == ["bbh", "t1", "arc"]


def test_a_model_card_is_turned_round_and_facts_are_pointed_out():
    scores = noisy()
    clean = values(measurand.rank(board(scores)))
    wide = pl.read_csv("board.csv")
    wide.transpose(include_header=True, header_name="Benchmark", column_names="model").write_csv(
        "t.csv"
    )
    assert values(measurand.rank("t.csv")) == clean
    result = measurand.rank(board(scores, **{"Params (B)": range(12), "Year": 2024}))
    assert levels(result, "not-tasks") == levels(result, "unequal-scales") == ["warn"]


BOARD = {
    "model": list("abcd"),
    "x": [0.9, 0.5, 0.4, 0.1],
    "y": [0.2, 0.8, None, 0.3],
    "z": [3, 1, 2, 4],
}


def test_tables_in_memory_are_ranked_as_their_file_is():
    (frame := pl.DataFrame(BOARD)).write_csv("board.csv")
    expected = measurand.rank("board.csv", lower="z").estimates
    for table in (frame, frame.to_pandas(), frame.to_dicts()):
        assert measurand.rank(table, lower=["z"]).estimates == expected
    tables = measurand.rank([frame, frame.head(3)]).details["tables"]
    assert [(table["name"], table["models"]) for table in tables] == [("rows-1", 4), ("rows-2", 3)]
    with pytest.raises(UsageError, match="sources takes a path, a Result, or rows"):
        measurand.rank(7)


def test_results_are_runs_and_cells_are_read_by_their_keys():
    pl.DataFrame(BOARD).write_csv("runs.csv")
    tasks, models = [questions(count=20), pl.read_csv(questions(count=20))[:10]], [Fair(1), Fair(0)]
    models[1].name = "weak"
    runs = [measurand.run(tasks, model, readout="text") for model in models]
    result = measurand.rank(["runs.csv", *runs], out="ranked")
    assert result.estimate("rank_by_mean", table="runs", model="weak").value == 2
    stored = read_run(result.run)
    shuffled = stored.observations.sample(fraction=1, shuffle=True, seed=0)
    assert tuple(analyse(replace(stored, observations=shuffled)).estimates) == result.estimates
