"""--cluster, from a user's file to each command's intervals."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import UsageError
from measurand.cli import app
from measurand.core.settings import Settings
from measurand.stats.intervals import bounded_mean, mean_difference
from measurand.tasks import load_task
from tests.fakes import Fair, levels, questions

PASSAGES = np.arange(120) // 4
OURS, THEIRS = (PASSAGES < 20) * 1.0, (PASSAGES < 16) * 1.0


class KnowsPassages(Fair):
    def __init__(self, passages):
        super().__init__()
        self.passages, self.name = passages, f"knows-{passages}"
        self.fingerprint = self.name

    def pick(self, seen):
        if not (digits := seen.options[0][5:].partition("x")[0]):
            return 0
        number = int(digits)
        return seen.options.index((min if number // 4 < self.passages else max)(seen.options))


def file_with(labels=PASSAGES):
    rows = pl.read_csv(questions(count=120))
    rows.with_columns(Story=pl.Series(list(labels), strict=False)).write_csv("questions.csv")
    return "questions.csv"


def run(task=None, passages=20, **options):
    return measurand.run(task or file_with(), KnowsPassages(passages), readout="text", **options)


def bounds(x):
    return pytest.approx((x.low, x.high))


def headline(result, name="accuracy"):
    found = next(x for x in result.estimates if x.name == name)
    return found.low, found.high


CLUSTERED, PLAIN = bounds(bounded_mean(OURS, clusters=PASSAGES)), bounds(bounded_mean(OURS))
DIFFERENCE = bounds(mean_difference(OURS - THEIRS, clusters=PASSAGES))


def test_a_run_widens_its_interval_and_asks_nothing_new():
    model = KnowsPassages(20)
    plain = measurand.run(file_with(), model, readout="text")
    model.asked.clear()
    result = measurand.run("questions.csv", model, readout="text", cluster="story")
    assert (headline(plain), headline(result)) == (PLAIN, CLUSTERED)
    assert not model.asked and "clusters" not in plain.details
    assert result.details["clusters"][0]["clusters"] == 30
    assert not levels(result, "few-clusters")
    tasks = [load_task("questions.csv", Settings(cluster=x)) for x in (None, "story")]
    assert tasks[0].data_hash() == tasks[1].data_hash()


def test_a_task_file_names_the_column_and_none_turns_it_off():
    Path("task.yaml").write_text(f"data: {file_with()}\ncolumns:\n  cluster: Story\n")
    assert headline(run("task.yaml")) == CLUSTERED
    assert headline(run("task.yaml", cluster="none")) == PLAIN


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (PASSAGES // 3, "only 10 clusters"),
        (["a"] * 120, "one cluster"),
        (np.maximum(np.arange(120), 80), "largest has 81"),
    ],
)
def test_too_few_clusters_warn(labels, words):
    result = run(file_with(labels), cluster="story")
    (finding,) = (x for x in result.findings if x.code == "few-clusters")
    assert finding.level == "warn" and words in finding.message
    assert (headline(result) == (None, None)) == (words == "one cluster")


@pytest.mark.parametrize("labels", [range(120), ["a", *[None] * 119]])
def test_items_that_share_no_cluster_are_independent(labels):
    assert headline(run(file_with(labels), cluster="story")) == PLAIN


def test_a_missing_or_empty_column_is_named():
    with pytest.raises(UsageError, match=r"'storey'.*Story"):
        run(cluster="storey")
    with pytest.raises(UsageError, match="'Story' is empty"):
        run(file_with([None] * 120), cluster="story")


@pytest.mark.slow
@pytest.mark.parametrize("labels", [PASSAGES, ["a"] * 120])
def test_an_audit_allows_for_clusters_in_every_interval(labels):
    plain, result = (
        measurand.audit(file_with(labels), KnowsPassages(20), factors="order", limit=120, cluster=x)
        for x in (None, "story")
    )
    assert [x.value for x in result.estimates] == pytest.approx([x.value for x in plain.estimates])
    if labels is PASSAGES:
        assert headline(result) == headline(result, "accuracy_debiased") == CLUSTERED
        assert "120 items in 30 clusters" in result.details["verdict"]["headline"]
    else:
        assert {x.name for x in result.estimates if x.low is not None} == set()


def responses(**columns):
    replies = np.where(OURS, "1", "2")
    rows = {"id": range(120), "response": replies, "answer": "1", "story": PASSAGES, **columns}
    pl.DataFrame(rows).write_csv("responses.csv")
    return "responses.csv"


def test_score_takes_the_column_of_saved_responses_and_says_so():
    arguments = ["score", responses(), "--kind", "number", "--cluster", "story"]
    assert "30 clusters by story" in CliRunner().invoke(app, arguments).output
    assert headline(measurand.score("responses.csv", kind="number", cluster="story")) == CLUSTERED
    with pytest.raises(UsageError, match="item 0 has story=0 and story=15"):
        measurand.score(responses(id=np.arange(120) % 60), kind="number", cluster="story")


@pytest.mark.parametrize("holder", ["items.csv", "responses.csv"])
def test_score_against_a_task_finds_the_column_in_either_file(holder):
    items = pl.read_csv(responses()).with_columns(question=pl.format("Sum {}?", "id"))
    tables = {"items.csv": items.drop("response"), "responses.csv": items.drop("answer")}
    for name, table in tables.items():
        (table if name == holder else table.drop("story")).write_csv(name)
    assert (
        headline(measurand.score("responses.csv", task="items.csv", cluster="story")) == CLUSTERED
    )


def test_a_folder_keeps_its_clusters_and_takes_others():
    folder = run(cluster="story").run
    assert headline(measurand.score(folder)) == CLUSTERED
    assert headline(measurand.score(folder, cluster="none")) == PLAIN
    assert headline(measurand.score(run(by="story").run, cluster="story")) == CLUSTERED
    with pytest.raises(UsageError, match="repeat it with --cluster"):
        measurand.score(run().run, cluster="story")


def test_compare_uses_the_clusters_that_either_run_knows():
    folders = [run().run, run(passages=16, cluster="story").run]
    result = measurand.compare(folders)
    assert headline(result, "difference") == DIFFERENCE
    # Four passages differ, all one way: two of the 16 patterns of signs are as extreme.
    assert next(x.value for x in result.estimates if x.name == "p_value") == pytest.approx(2 / 16)
    plain = measurand.compare(folders, cluster="none")
    assert headline(plain, "difference") == bounds(mean_difference(OURS - THEIRS))


def test_compare_takes_the_column_of_a_table_of_scores():
    table = {"id": range(120), "story": PASSAGES, "ours": OURS, "theirs": THEIRS}
    pl.DataFrame(table).write_csv("scores.csv")
    assert headline(measurand.compare(["scores.csv"], cluster="Story"), "difference") == DIFFERENCE
    shown = CliRunner().invoke(app, ["compare", "scores.csv", "--cluster", "story"]).output
    assert "30 clusters" in " ".join(shown.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("boolq", 2938),
        ("winogrande", 983),
        ("mmlu/high_school_us_history", 66),
        ("bbh/causal_judgement", 68),
    ],
)
def test_built_in_tasks_know_their_clusters(mirror, name, count):
    own, none = (load_task(name, Settings(cluster=x)) for x in (None, "none"))
    assert len({item.cluster for item in own.items}) == count
    assert {item.cluster for item in none.items} == {None}
    assert own.data_hash() == none.data_hash()
