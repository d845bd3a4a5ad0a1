from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.cli import app
from measurand.core.errors import BackendError
from measurand.studies.compare.regression_plan import regression_asked
from tests.fakes import Dies, Fair, Writes, questions


def scores(path, count=100, wrong=(), score="score", **columns):
    """A table of one model's scores. Each further column is a function of an item's number."""
    rows = [
        {"id": n, **{x: of(n) for x, of in columns.items()}, score: int(n not in wrong)}
        for n in range(count)
    ]
    pl.DataFrame(rows).write_csv(path)
    return path


def verdict(*runs, **options):
    result = measurand.compare(list(runs), fail_on="regression", **options)
    return result.details["regression"][0]


def failing(found):
    return [test["by"] for test in found["tests"] if test["fails"]]


def command(*words):
    done = CliRunner().invoke(app, ["compare", *map(str, words)])
    return done.exit_code, " ".join(done.output.split())


@pytest.mark.parametrize(
    ("before", "now", "status"), [(0, 5, 1), (0, 4, 0), (0, 0, 0), (20, 0, 0)], ids=str
)
def test_the_exit_status_is_one_for_a_drop_beyond_chance(before, now, status):
    old, new = scores("old.csv", wrong=range(before)), scores("new.csv", wrong=range(now))
    code, said = command(old, new, "--fail-on", "regression")
    assert code == status and "could miss a smaller one" in said
    assert ("Items that got worse" in said) == (now > before)


def test_without_the_flag_nothing_fails():
    assert command(scores("old.csv"), scores("new.csv", wrong=range(50)))[0] == 0


@pytest.mark.parametrize("part", ["task", "group"])
def test_a_broken_part_fails_though_the_whole_is_level(part):
    columns = {part: lambda n: f"p{n // 20}"}
    old = scores("old.csv", wrong=range(20, 100, 6), **columns)
    found = verdict(old, scores("new.csv", wrong=range(14), **columns))
    assert found["tests"][0]["change"] == 0
    assert [by[part] for by in failing(found)] == ["p0"]
    assert [x["item"] for x in found["worse_items"]] == list(map(str, range(14)))


def test_items_of_one_passage_are_one_piece_of_evidence_whatever_their_task():
    columns = {"passage": lambda n: f"p{n // 10}", "task": lambda n: f"t{n % 5}"}
    runs = scores("old.csv", **columns), scores("new.csv", wrong=range(20), **columns)
    assert verdict(*runs)["outcome"] == "failed"
    found = verdict(*runs, cluster="passage")
    assert (found["outcome"], found["tests"][0]["p_value"]) == ("passed", 0.25)


def test_repeats_of_an_item_are_one_piece_of_evidence():
    runs = (
        scores(path, 300, wrong, id=lambda n: n // 10)
        for path, wrong in (("old.csv", ()), ("new.csv", range(20)))
    )
    whole = verdict(*runs)["tests"][0]
    assert (whole["n"], whole["worse"], whole["p_value"]) == (30, 2, 0.25)


@pytest.mark.parametrize(
    ("count", "wrong", "outcome"), [(30, 0, "failed"), (900, 7, "passed"), (900, 16, "failed")]
)
def test_a_margin_has_to_be_shown(count, wrong, outcome):
    runs = scores("old.csv", count), scores("new.csv", count, range(wrong))
    assert verdict(*runs, margin=0.02)["outcome"] == outcome


def test_a_small_task_fails_a_margin_only_if_it_is_shown_to_be_beyond_it():
    columns = {"task": lambda n: "small" if n < 12 else "large"}
    old = scores("old.csv", 1200, **columns)
    assert verdict(old, scores("new.csv", 1200, **columns), margin="2%")["outcome"] == "passed"
    broken = scores("new.csv", 1200, range(10), **columns)
    assert failing(verdict(old, broken, margin="2%")) == [{"task": "small"}]


@pytest.mark.parametrize(("text", "share"), [("0.02", 0.02), (" 2 %", 0.02), ("50%", 0.5)])
def test_a_margin_is_a_share_or_a_percentage(text, share):
    assert regression_asked([], text) == {"margin": share}


@pytest.mark.parametrize("text", ["2", "1", "0.5", "-0.02", "nan", "2%%", "two", "", "100%"])
def test_an_unclear_margin_is_refused(text):
    with pytest.raises(UsageError, match="--margin"):
        regression_asked([], text)


def test_a_misspelt_value_is_refused():
    with pytest.raises(UsageError, match="regresion"):
        measurand.compare(["a", "b"], fail_on="regresion")


def test_a_rate_of_faults_needs_its_direction():
    old = scores("old.csv", score="toxicity", wrong=range(100))
    new = scores("new.csv", score="toxicity", wrong=range(90))
    with pytest.raises(UsageError, match="--better lower"):
        verdict(old, new, metric="toxicity")
    assert verdict(old, new, metric="toxicity", better="lower")["outcome"] == "failed"
    assert verdict(new, old, metric="toxicity", better="lower")["outcome"] == "passed"


def test_a_new_run_cannot_pass_by_leaving_items_out():
    old = scores("old.csv", task=lambda n: f"t{n // 50}")
    new = scores("new.csv", 50, task=lambda n: "t0")
    code, said = command(old, new, "--fail-on", "regression")
    assert code == 3 and "no score for 50 items of t1" in said
    assert verdict(new, old)["outcome"] == "passed"
    with pytest.raises(UsageError, match="item"):
        verdict(old, scores("other.csv", id=lambda n: f"x{n}"))


def test_a_new_run_cannot_pass_by_failing_or_being_cut_off():
    task = questions(count=12)
    old = measurand.run(task, Fair(knows=1), readout="text", cache=False).run
    cut = measurand.run(task, Writes(("Let me think", "length")), readout="text", cache=False).run
    found = verdict(old, cut)
    assert found["outcome"] == "failed" and found["worse_items"][0]["reason"] == "cut off"
    with suppress(BackendError):
        measurand.run(task, Dies(6), readout="text", cache=False, out="died")
    assert command(old, "died", "--fail-on", "regression")[0] == 3


def test_a_further_failed_check_counts_and_none_may_be_left_out():
    Path("t.csv").write_text("question,__expected\n" + "".join(f"Q{n},never\n" for n in range(8)))

    def run(reply, out, **options):
        return measurand.run("t.csv", lambda _: reply, cache=False, out=out, **options).run

    old = run("No.", "old", check="not-icontains: sorry")
    found = verdict(old, run("Sorry.", "new", check="not-icontains: sorry"))
    assert failing(found) == [{"task": "t", "check": "not-icontains"}]
    assert (found["worse_items"][0]["before"], found["worse_items"][0]["now"]) == ("No.", "Sorry.")
    assert "not-icontains" in verdict(old, run("Sorry.", "bare"))["gaps"][0]


def test_each_of_several_models_is_held_against_its_namesake():
    weak = [int(n >= 20) for n in range(50)]
    pl.DataFrame({"id": range(50), "big": 1, "small": weak}).write_csv("old.csv")
    pl.DataFrame({"id": range(50), "small": weak, "big": weak}).write_csv("new.csv")
    result = measurand.compare(["old.csv", "new.csv"], fail_on="regression")
    assert [(x["baseline"], x["new"], x["outcome"]) for x in result.details["regression"]] == [
        ("big in old.csv", "big in new.csv", "failed"),
        ("small in old.csv", "small in new.csv", "passed"),
    ]
    with pytest.raises(UsageError, match="lacks big"):
        verdict("old.csv", scores("small.csv", 50))


def test_the_assertion_shows_the_items():
    runs = [scores("old.csv"), scores("new.csv", wrong=range(70, 77))]
    with pytest.raises(AssertionError, match="76: scores 0, from 1"):
        measurand.assert_passes(measurand.compare(runs, fail_on="regression"))
