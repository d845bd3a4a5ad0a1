from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand.cli import app
from measurand.stats.leaders import Scores, could_be_best, mean_of_means
from tests.fakes import Dies, Fair, Says, Writes, questions
from tests.studies.report.scores import score_table


def table_of(*runs, **options):
    table = measurand.compare(list(runs), **options).details["table"]
    return table, {row["model"]: row for row in table["rows"]}


def named(name, model):
    model.name = name
    return model


def test_twenty_runs_fit_one_screen():
    files = score_table("t", {f"m{n}": 0.9 - n / 40 for n in range(20)}, count=200)
    lines = CliRunner().invoke(app, ["compare", *map(str, files)]).stdout.splitlines()
    assert len(lines) <= 40
    assert "m0 leads" in " ".join(lines[:5]) and "Tied with it: m1" in " ".join(lines[:5])


def test_runs_on_different_tasks_make_a_table_with_gaps():
    Path("other.csv").write_text(Path(questions(count=20)).read_text().replace("x", "y"))
    Path("other.csv").write_text(Path("other.csv").read_text().replace("Question", "Riddle"))
    runs = [
        measurand.run(task, named(name, Fair()), readout="text")
        for name, task in (("a", questions()), ("b", "other.csv"), ("c", "other.csv"))
    ]
    table, rows = table_of(*runs)
    assert {name: list(row["cells"]) for name, row in rows.items()} == {
        "a": ["questions"],
        "b": ["other"],
        "c": ["other"],
    }
    assert table["mean"] is None
    assert table_of(*runs[:2])[0]["columns"][0]["leader"] is None


def test_the_mean_weighs_tasks_alike_whatever_their_sizes():
    large = score_table("t", {"a": 0.9, "b": 0.5}, tasks=["large"], count=400)
    small = score_table("u", {"a": 0.1, "b": 0.5}, tasks=["small"], count=10)
    small[0].write_text(small[0].read_text().replace("t0q", "s"))
    mean = table_of(*large, *small)[1]["a"]["mean"]
    # The small task alone gives the mean a standard error of 0.047.
    assert mean["value"] == pytest.approx(0.5) and mean["high"] - mean["low"] > 0.18


def test_cells_are_marked():
    models = {
        "plain": (Fair(), {}),
        "also plain": (Fair(0.5), {}),
        "dies": (Dies(50), {"cache": False}),
        "rambles": (Writes(("Well, let me", "length"), ("{}", "end"), ("Hm.", "end")), {}),
        "shots": (Fair(), {"shots": 1}),
        "fewer": (Fair(), {"limit": 30}),
    }
    runs = [
        measurand.run(questions(), named(name, model), readout="text", **options)
        for name, (model, options) in models.items()
    ]
    marks = {name: set(x["cells"]["questions"]["marks"]) for name, x in table_of(*runs)[1].items()}
    assert marks == {
        "plain": set(),
        "also plain": set(),
        "dies": {"failed"},
        "rambles": {"cut_off", "unreadable"},
        "shots": {"other_setup"},
        "fewer": {"other_items"},
    }


@pytest.mark.parametrize(
    ("metric", "scores"),
    [("pass_at_k", (1, 1)), ("pass_at_2", (1, 2 / 3)), ("majority_accuracy", (1, 0))],
)
def test_runs_are_compared_by_all_their_samples(metric, scores):
    for name, answers in (("a", "554"), ("b", "544")):
        rows = [{"id": n, "answer": "5", "response": x} for n in range(8) for x in answers]
        pl.DataFrame(rows).with_columns(model=pl.lit(name)).write_csv(f"{name}.csv")
    runs = [measurand.score(f"{name}.csv") for name in "ab"]
    result = measurand.compare(runs, metric=metric)
    assert [result.estimate("accuracy", run=x).value for x in "ab"] == pytest.approx(scores)


def test_one_sample_has_no_majority():
    runs = [measurand.run(questions(), Says(lambda _: "A", x), readout="text") for x in "ab"]
    with pytest.raises(measurand.UsageError, match="--repeats 2"):
        measurand.compare(runs, metric="majority_accuracy")


def test_the_best_of_equal_models_is_seldom_called_behind():
    rng, items = np.random.default_rng(0), np.arange(200)
    dropped = 0
    for _ in range(300):
        scores = (rng.random((8, 200)) < rng.beta(2, 2, 200)).astype(float)
        order = np.argsort(-scores.mean(axis=1)).tolist()
        dropped += order.index(0) not in could_be_best([[Scores(scores[n], items)] for n in order])
    assert dropped <= 15


def test_the_means_interval_covers():
    rng, truths, sizes = np.random.default_rng(0), (0.9, 0.5, 0.3), (30, 500, 60)
    covered = 0
    for _ in range(600):
        tasks = [
            Scores((rng.random(n) < p).astype(float), np.arange(n))
            for p, n in zip(truths, sizes, strict=True)
        ]
        interval = mean_of_means([task.values.mean() for task in tasks], tasks)
        covered += interval.low <= np.mean(truths) <= interval.high
    assert 0.93 <= covered / 600 <= 0.975
