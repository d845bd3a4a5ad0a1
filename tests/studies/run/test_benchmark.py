import json

import pytest

import measurand
from tests.fakes import AlwaysA, Dies, Fair, Writes, questions


def test_each_kind_of_non_answer_is_counted_apart_and_is_not_correct():
    model = Writes(
        ("{}", "end"),
        ("{}. And to go on at length", "length"),
        ("I cannot answer that.", "end"),
        ("Hmm.", "end"),
        ("Let us first consider", "length"),
    )
    result = measurand.run(questions(), model)
    text = {e.name: e.value for e in result.estimates if e.by.get("readout") == "text"}
    assert text == {
        "accuracy": 0.4,
        "accuracy_at_least": 0.4,
        "accuracy_at_most": 0.6,
        "doubtful_rate": 0.0,
        "accuracy_strict": 0.4,
        "extraction_gain": 0.0,
        "refusal_rate": 0.2,
        "unreadable_rate": 0.2,
        "cut_off_rate": 0.2,
    }
    # The cut-off fifth is left out of the mismatch; refusing or saying nothing is choosing none.
    mismatch = result.estimate("mismatch_rate")
    assert (mismatch.value, mismatch.n) == (0.5, 80)
    assert result.estimate("mismatch_none_rate").value == 0.5
    assert result.estimate("mismatch_other_rate").value == 0
    assert {f.code for f in result.findings} == {
        "readout-mismatch",
        "unreadable",
        "cut-off",
        "score-in-doubt",
    }
    assert result.estimate("label_mass").value == pytest.approx(0.95)


def test_failures_are_reported_and_never_scored():
    result = measurand.run(questions(), Dies(replies=0))
    assert all(found.value is None and found.n == 0 for found in result.estimates)
    assert [tally["failed"] for tally in result.details["counts"]] == [100, 100]
    assert "the device fell over" in result.findings[-1].message
    assert json.loads((result.run / "result.json").read_text())["estimates"][0]["value"] is None


def test_group_means_weigh_items(tmp_path):
    rows = ["x,1,a,b,A", "x,2,a,b,A", "x,3,a,b,B", "y,4,a,b,B"]
    (tmp_path / "q.csv").write_text("\n".join(["topic,question,A,B,answer", *rows]))
    result = measurand.run("q.csv", AlwaysA(), readout="text")
    assert result.estimate("accuracy").value == 0.5
    assert result.estimate("accuracy", group="x").value == pytest.approx(2 / 3)
    assert result.estimate("accuracy", group="y").n == 1


def test_questions_with_no_answers_get_everything_but_accuracy(tmp_path):
    (tmp_path / "q.csv").write_text("question,A,B\nTea or coffee?,tea,coffee\n")
    names = {found.name for found in measurand.audit("q.csv", Fair()).estimates}
    assert "accuracy" not in names and {"mismatch_rate", "order_consistency"} <= names


def test_files_with_one_name_stay_apart(tmp_path):
    (tmp_path / "old").mkdir()
    result = measurand.run([questions(count=4), questions("old/questions.csv", 8)], Fair())
    assert result.estimate("mismatch_rate", task="old/questions.csv").n == 8
    with pytest.raises(LookupError, match="2 estimates"):
        result.estimate("mismatch_rate")


def test_mmlu_has_57_subjects_in_four_categories(mirror):
    result = measurand.run("mmlu", AlwaysA(), readout="likelihood", limit=2)
    assert result.estimate("accuracy").n == 114
    assert result.estimate("accuracy", category="stem").n == 2 * 19
    assert len({e.by["subject"] for e in result.estimates if "subject" in e.by}) == 57
