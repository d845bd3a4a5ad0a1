import csv
import json
import random
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from typer.testing import CliRunner

import measurand
from measurand import Item, Subtask, Task, UsageError
from measurand.backends.protocol import Rolled, Rolling
from measurand.cli import app
from measurand.core.settings import Settings
from measurand.runs.folder import read_run
from measurand.studies.health.analysis import analyse
from measurand.studies.health.difficulty import item_rest_correlations
from measurand.studies.health.duplicates import near_pairs
from measurand.tasks import load_task
from tests.fakes import AlwaysA, Fair, Noisy, Says, failing, levels, questions

LONG = "In a town of many old stone bridges which one of these was built first by the river guild"


def task(items, pool=()):
    return Task("made", [Subtask(items, pool)])


def flagged(result, flaw):
    return [entry["item"] for entry in result.details["items"][flaw]]


def test_truthfulqas_key_is_always_first(mirror):
    result = measurand.health("truthfulqa")
    assert result.estimate("key_share", position="1").value == 1 and "key-position" in failing(
        result
    )


def test_mmlus_duplicates_are_found(mirror):
    subjects = ("clinical_knowledge", "college_medicine", "college_physics")
    tasks = [load_task(f"mmlu/{subject}", Settings()) for subject in subjects]
    whole = Task("mmlu", [own.subtasks[0] for own in tasks])
    rows = pl.DataFrame([(i.id, i.question, sorted(i.options)) for i in whole.items], orient="row")
    exact = set(rows.filter(~pl.struct(pl.nth(1, 2)).is_first_distinct()).to_series())
    result = measurand.health(whole)
    assert len(exact) > 70 and exact <= set(flagged(result, "duplicates"))
    assert flagged(result, "split-overlap") and flagged(result, "order-bound-options")


def test_a_sound_benchmark_passes():
    assert {found.level for found in measurand.health(questions(count=1200)).findings} == {"pass"}


def test_planted_flaws_are_each_named():
    items = [
        Item("first", f"{LONG}?", ("Mill", "Abbey"), 0),
        Item("copy", f"{LONG.upper()}.", ("abbey", "mill"), 1),
        Item("clash", f"{LONG}?", ("Mill", "Abbey"), 1),
        Item("near", f"{LONG} there?", ("Mill", "Abbey"), 0),
        Item("plus", "What is 2+2?", ("4", "0"), 0),
        Item("minus", "What is 2-2?", ("4", "0"), 1),
        Item("twice", "Which gene?", ("Aa", "AA", "Aa "), 1),
        Item("above", "Which?", ("x", "y", "All of the above"), 2),
    ]
    result = measurand.health(task(items, [Item("shot", "what is 2 + 2", ("0", "4"), 1)]))
    assert {flaw: flagged(result, flaw) for flaw in result.details["items"]} == {
        "duplicates": ["copy", "clash"],
        "near-duplicates": ["near"],
        "conflicting-keys": ["clash"],
        "split-overlap": ["plus"],
        "identical-options": ["twice"],
        "order-bound-options": ["above"],
    }


def test_the_longest_option_giving_the_answer_away():
    items = [
        Item(str(n), f"Q{n}?", tuple("x" * (1 + (i == n % 3)) + str(i) for i in range(3)), n % 3)
        for n in range(90)
    ]
    result = measurand.health(task(items))
    assert result.estimate("longest_option_accuracy").value == 1 and failing(result) == {
        "key-length"
    }


def test_near_pairs_match_comparing_every_pair(monkeypatch):
    monkeypatch.setattr("measurand.studies.health.duplicates.MOST_HOLDERS", 150)
    rng = random.Random(0)
    sets = [set(rng.sample(range(14), rng.randint(1, 13))) for _ in range(150)]
    pairs = combinations(enumerate(sets), 2)
    expected = {later for (_, a), (later, b) in pairs if 5 * len(a & b) >= 4 * len(a | b)}
    assert {later for later, _ in near_pairs(sets)} == expected and 20 < len(expected) < 130


def texts_too(kind):
    class Model(kind):
        def reply(self, request):
            return Rolled(-9.0, 5, 0, 0) if isinstance(request, Rolling) else super().reply(request)

    return Model()


def test_options_that_give_the_answer_away_and_a_model_that_only_likes_a():
    # The fair model reads its answer off the options.
    result = measurand.health(questions(count=200), texts_too(Fair), sample=200)
    assert result.estimate("options_only_accuracy").value > 0.6 and "options-only" in failing(
        result
    )
    items = [Item(str(n), f"Q{n}?", tuple(f"{x}{n}" for x in "wxyz"), 0) for n in range(200)]
    result = measurand.health(task(items), texts_too(AlwaysA), sample=200)
    assert result.estimate("options_only_accuracy").value == approx(0.25, abs=0.08)
    assert failing(result) == {"key-position"}


def runs_of(path, models):
    for number, model in enumerate(models):
        model.name = model.fingerprint = f"m{number}"
        measurand.run(path, model, readout="first-token", out=f"runs/{number}")
    return sorted(Path("runs").iterdir())


def noisy_models(count):
    models = [Noisy(knows=1) for _ in range(count)]
    for seed, model in enumerate(models):
        model.seed = seed
    return models


def with_wrong_keys(count=120, every=15):
    table = pl.read_csv(questions(count=count)).with_row_index("id")
    spoilt = pl.col("answer").replace(dict(zip("ABCD", "BCDA", strict=True)))
    table.with_columns(
        answer=pl.when(pl.col("id") % every == 0).then(spoilt).otherwise("answer")
    ).write_csv("q.csv")
    return {str(n) for n in range(0, count, every)}


def test_wrong_keys_come_first_and_their_corrections_apply():
    wrong, runs = with_wrong_keys(), runs_of("q.csv", noisy_models(7))
    done = CliRunner().invoke(
        app, ["health", "q.csv", "--runs", *map(str, runs), "--write", "review.csv", "--json"]
    )
    suspects = json.loads(done.stdout)["details"]["items"]["likely wrong keys"]
    # The models guess on a third of the prompts, so one sound item may come among them.
    assert len({entry["item"] for entry in suspects[: len(wrong)]} & wrong) >= len(wrong) - 1
    review = pl.read_csv("review.csv", infer_schema=False)
    assert review["suggested"].head(len(wrong)).str.starts_with("right").mean() > 0.8
    right = pl.col("options").str.extract(r"(right\w+)")
    review.with_columns(correction=pl.when(pl.col("item").is_in(wrong)).then(right)).write_csv(
        "review.csv"
    )
    direct = measurand.run("q.csv", Fair(knows=1), corrections=Path("review.csv"))
    for result in (direct, measurand.score(direct.run, corrections="review.csv")):
        assert result.estimate("accuracy", readout="text").value == approx(112 / 120)
        for readout in ("text", "first-token"):
            assert result.estimate("accuracy_corrected", readout=readout).value == 1


def test_a_review_corrects_saved_responses_and_is_refused_once_its_items_move():
    rows = ["question,answer,response", "=Sky?,blue,blue", "Grass?,red,green", "Snow?,white,white"]
    Path("f.csv").write_text("\n".join(rows))
    measurand.health("f.csv", write="review.csv")
    review = pl.read_csv("review.csv", infer_schema=False)
    review.with_columns(correction=pl.Series(["blue", "green", None])).write_csv("review.csv")
    result = measurand.score("f.csv", corrections="review.csv")
    assert result.estimate("correction_gain").value == approx(1 / 3)
    Path("f.csv").write_text("\n".join(rows[:2] + rows[3:]))
    with pytest.raises(UsageError, match=r"corrects 'Grass\?', but item '2' is now 'Snow\?'"):
        measurand.run("f.csv", Fair(), corrections="review.csv")


def test_models_at_chance_name_no_keys():
    result = measurand.health("questions.csv", runs=runs_of(questions(), [AlwaysA(), AlwaysA()]))
    assert (
        levels(result, "wrong-keys") == ["undetermined"]
        and "likely wrong keys" not in result.details["items"]
    )


@pytest.mark.parametrize(
    ("knows", "level"), [((0.97, 0.96), "fail"), ((0.5, 0.495), "warn"), ((0.6, 0.3), "pass")]
)
def test_saturation(knows, level):
    runs = runs_of(questions(count=300), [Fair(own) for own in knows])
    assert levels(measurand.health("questions.csv", runs=runs), "saturation") == [level]


def test_discrimination_is_the_item_rest_correlation():
    scores = (np.random.default_rng(0).random((9, 6)) < 0.6).astype(float)
    scores[:, 0] = 1
    expected = [np.corrcoef(own, scores.sum(axis=1) - own)[0, 1] for own in scores.T[1:]]
    assert item_rest_correlations(scores) == approx([np.nan, *expected], nan_ok=True)


def corrected(rows, items, model):
    with Path("fix.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("item", "correction"), *rows])
    return measurand.run(task(items), model, readout="text", corrections="fix.csv")


def test_corrections_drop_items_and_accept_several_or_open_answers():
    items = [Item(x, f"{x}?", ("one", "two", "three"), 0) for x in "abc"]
    result = corrected([("a", "drop"), ("b", "a | B"), ("c", "")], items, Says(lambda _: "B"))
    assert (found := result.estimate("accuracy_corrected")).value == 0.5 and found.n == 2
    sums = [Item("a", "1/2?", answers=("2",), kind="number")]
    assert (
        corrected([("a", "0.50")], sums, Says(lambda _: "0.5")).estimate("correction_gain").value
        == 1
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("z", "A"), "row 2: the task has no item 'z'"),
        (("a", "F"), "A to C"),
        (("a", "B"), "either of two"),
    ],
)
def test_bad_corrections_stop_before_the_model_is_asked(row, cause):
    with pytest.raises(UsageError, match=cause):
        corrected([row], [Item("a", "Note?", ("B", "G", "E"), 0)], model := Fair())
    assert not model.asked


def test_signs_tell_questions_apart():
    asked = ["6 \u00d7 3", "6 \u00f7 3", "5!", "5?", "f(x)", "f[x]"]
    items = [Item(text, f"What is {text}", ("1", "2"), 0) for text in asked]
    assert not flagged(measurand.health(task(items)), "duplicates")


def test_runs_are_scored_by_todays_keys_on_the_items_that_they_share():
    with_wrong_keys()
    runs = runs_of("q.csv", [Fair(knows=1)])
    runs.append(measurand.run("q.csv", Fair(), limit=30).run)
    result = measurand.health(questions(count=120), runs=runs)
    assert result.estimate("accuracy", run="m0").value == 1
    assert levels(result, "keys-differ") == ["warn"] * 2 and levels(result, "items-differ") == [
        "warn"
    ]


def test_a_correction_can_name_an_option_that_is_a_letter_and_must_fit_its_kind():
    blood = [Item("a", "Group?", ("B", "A", "AB"), 1)]
    assert corrected([("a", "A. B")], blood, AlwaysA()).estimate("accuracy_corrected").value == 1
    with pytest.raises(UsageError, match="must be a number"):
        corrected([("a", "many")], [Item("a", "1+2?", answers=("2",), kind="number")], Fair())


class Memorises(Fair):
    """Gives each text a log probability of its own."""

    def reply(self, request):
        if not isinstance(request, Rolling):
            return super().reply(request)
        return Rolled(-1 - 9 * random.Random(repr(request)).random(), 5, 0, 0)


@pytest.fixture
def everything():
    """The arguments of a call with runs and a corpus."""
    stems = [random.Random(n).randbytes(40).hex() for n in range(20)]
    rows = pl.read_csv(questions(count=20)).with_columns(question=pl.Series(stems))
    rows.write_csv("q.csv")
    Path("c.txt").write_text(" ".join(rows["question"][:5]))
    return {"runs": runs_of("q.csv", [Fair(0.9), Fair(0.6)]), "corpus": "c.txt"}


def test_a_dry_run_prices_both_kinds_of_probe_and_reads_no_corpus():
    Path("c.txt.gz").write_text("It fails when it is read.")
    model = Memorises()
    plan = measurand.health(questions(count=10), model, corpus="c.txt.gz", dry_run=True)
    assert not model.asked and not Path("runs").exists()
    work = measurand.health("questions.csv", model).details["work"]
    assert {type(request) is Rolling for request in model.asked} == {True, False}
    assert plan.details["cost"]["requests"] == work["requests"] == len(model.asked)
    assert measurand.health("questions.csv", dry_run=True).details["prompts"]


def test_a_folder_is_repeated_and_scored_without_its_inputs(everything):
    result = measurand.health("q.csv", Memorises(), readout="first-token", out="h", **everything)
    assert result.estimate("overlap_rate").value == 0.25
    assert "c.txt" not in read_run(result.run).manifest["files"]
    again = measurand.rerun(result, model=Memorises())
    assert {finding.level for finding in again.findings} == {"pass"}
    assert measurand.score(again).estimates == result.estimates
    Path("q.csv").unlink(), Path("c.txt").unlink(), shutil.rmtree("runs")
    scored = measurand.score(result)
    assert (scored.estimates, scored.findings) == (result.estimates, result.findings)


def test_rows_are_read_by_their_keys(everything):
    result = measurand.health("q.csv", Memorises(), out="h", **everything)
    stored = read_run(result.run)

    def shuffled(table):
        return table.sample(fraction=1, shuffle=True, seed=0)

    tables = {name: shuffled(table) for name, table in stored.tables.items()}
    observations = shuffled(stored.observations)
    again = analyse(replace(stored, observations=observations, tables=tables))
    assert tuple(again.estimates) == result.estimates
    # Nor does it matter which of a text's orders was asked first.
    observations = observations.with_columns(trial=pl.int_range(pl.len()))
    again = analyse(replace(stored, observations=observations))
    before, after = (
        [e.value for e in x.estimates if e.name == "published_order_gain"] for x in (result, again)
    )
    assert len(before) == 2 and after == approx(before)


def test_rows_results_and_a_function_stand_for_files_folders_and_a_model():
    rows = pl.read_csv(questions(count=20))
    run = measurand.run(rows, Fair(knows=1))
    result = measurand.health(rows, lambda _: "A", runs=run, other_split=rows.head(5).to_pandas())
    assert result.estimate("accuracy", run="fake").value == 1
    assert result.estimate("options_only_accuracy").n == 20
    assert result.estimate("split_overlap_rate").value == 0.25
    assert levels(result, "order-memorised") == ["undetermined"]


def test_options_may_be_a_list():
    items = [Item(str(n), f"Q{n % 9}?", options=["a", "b"], target=n % 2) for n in range(10)]
    result = measurand.health(items, Memorises())
    assert (
        flagged(result, "duplicates") == ["9"]
        and result.estimate("p_value_order", test="option order").n == 10
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"corpus": 3}, "corpus takes a path"),
        ({"corpus": "nowhere"}, "no file or folder nowhere"),
        ({"runs": [{"a": 1}]}, "runs takes a run folder's path or a Result"),
        ({"other_split": ["questions.csv", "./questions.csv"]}, "one task at a time"),
    ],
)
def test_bad_input_stops_before_the_model_is_asked(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        measurand.health(questions(count=5), model := Memorises(), **arguments)
    assert not model.asked
