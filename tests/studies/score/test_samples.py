"""Tables of samples: their noise, their budgets, and comparisons of them."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import measurand
from measurand import Reply, UsageError
from measurand.analysis.budget import Lengths
from measurand.cli import app
from measurand.session import saving
from measurand.studies.compare.budgets import across_budgets
from tests.fakes import levels


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(saving, "render_html", lambda parts: "")


def said(result, code):
    (message,) = [finding.message for finding in result.findings if finding.code == code]
    return message


def within(result, budget, name="accuracy_within_budget", **by):
    return result.estimate(name, budget=str(budget), **by).value


def samples(model, outcomes, items=40):
    """Each item has these samples: a grade, a count of tokens and a finish reason."""
    return [
        {"model": model, "problem_id": item, "reward": x, "output_tokens": n, "finish_reason": end}
        for item in range(items)
        for x, n, end in outcomes
    ]


def test_a_budget_has_bounds_where_samples_were_cut_off_or_not_counted():
    rows = samples(
        "m", [(1, 1024, "stop"), (1, 1500, "stop"), (0, 600, "stop"), (0, 2048, "length")]
    )
    rows[0]["output_tokens"], rows[2]["output_tokens"] = None, 0
    rows[5]["output_tokens"] = 4000
    result = measurand.score(rows)
    assert [within(result, x) * 160 for x in (1024, 2048, 4096)] == pytest.approx([39, 78, 79])
    at_most = [within(result, x, "accuracy_within_budget_at_most") for x in (1024, 2048, 4096)]
    assert at_most == pytest.approx([40 / 160, 79 / 160, 120 / 160])
    counted = [row for row in rows if row["output_tokens"]]
    spent = sum(row["output_tokens"] for row in counted) / 79
    assert result.estimate("tokens_per_right_answer").value == pytest.approx(spent)
    assert "2 of 160 samples have no token count. 1 of them" in said(result, "uncounted-tokens")
    assert "between 50.0% and 75.0%" in said(result, "budget-bounds")
    assert "'reward'" in said(result, "given-grades")
    assert not {"majority_accuracy", "unreadable_rate"} & {e.name for e in result.estimates}
    assert "budget in tokens" in (result.run / "report.html").read_text()
    assert measurand.score(result).estimates == result.estimates


@pytest.mark.usefixtures("no_report")
def test_a_run_speaks_of_the_budget_only_if_its_answers_are_long():
    rows = [{"question": f"{n} + 0?", "answer": str(n)} for n in range(4)]
    for text, tokens, expected in (
        ("1", 5, False),
        ("1", 900, True),
        ("<think>.</think>1", 5, True),
    ):
        reply = Reply(text, usage={"completion_tokens": tokens})
        result = measurand.run(rows, lambda _, reply=reply: reply)
        assert any("budget" in e.by for e in result.estimates) == expected
        assert not result.findings


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("grades", "advice"),
    [
        (lambda item: [0, 1, item % 2], "More samples would help"),
        (lambda item: [item % 2] * 7 + [item % 4 > 0], "More samples would hardly help"),
        (lambda item: [item % 2] * 2, "Only more items"),
    ],
)
def test_the_advice_follows_the_source_of_the_noise(grades, advice):
    rows = [{"id": item, "passed": bool(x)} for item in range(40) for x in grades(item)]
    assert advice in said(measurand.score(rows), "sampling-noise")


@pytest.mark.usefixtures("no_report")
def test_samples_that_ran_out_of_tokens_say_nothing_of_the_noise():
    row = {"answer": "7", "response": "Let me begin by", "finish_reason": "length"}
    rows = [{"id": item, **row} for item in range(20) for _ in range(3)]
    assert levels(measurand.score(rows), "sampling-noise") == ["undetermined"]


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,sample,response,answer,tokens\nq,0,It is 4,4,1200\nq,1,5,4,3000", {}),
        ("problem_id,gold,answer,n_tokens\n7,4,4.0,1200.0\n7,4,,3000.0", {}),
        ("id;correct;Output Tokens\n7;TRUE;1.200\n7;FALSE;3.000", {}),
        ('id,ok,len\n7,yes,"1,200"\n7,no,"3,000"', {"grade_column": "ok", "tokens_column": "len"}),
        ("id,task_id,epoch,score,tokens\na,7,1,1.0e+00,1200\nb,7,2,0e0,3000", {}),
    ],
)
def test_tables_as_people_save_them(text, options):
    Path("samples.csv").write_text(text)
    result = measurand.score("samples.csv", **options)
    assert (result.estimate("accuracy").value, result.estimate("accuracy").n) == (0.5, 1)
    assert result.observations().select("repeat", "response_tokens").rows() == [
        (0, 1200),
        (1, 3000),
    ]


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(("numbers", "items"), [([0, 1, 0, 1], 2), ([0, 1, 2, 3], 4)])
def test_rows_with_one_question_are_its_samples_only_if_numbered_so(numbers, items):
    rows = [
        {"question": question, "sample_id": number, "response": "4", "answer": 4}
        for question, number in zip("aabb", numbers, strict=True)
    ]
    result = measurand.score(rows)
    assert result.observations()["item"].n_unique() == items
    assert result.estimate("accuracy").n == 2


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ({"reward": 7}, {}, "row 1: '7' in column 'reward' is no grade"),
        ({"reward": 1, "n": "12.5"}, {"tokens_column": "n"}, "row 1: '12.5' in column 'n'"),
        ({"reward": 1}, {"tokens_column": "n"}, "column 'n'"),
        ({"reward": 1}, {"exact": True}, "nothing to do"),
        ({"response": "4"}, {"exact": True}, "--answer-column"),
        ({"tokens": 1}, {}, "--grade-column"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(row, options, cause):
    with pytest.raises(UsageError, match=cause):
        measurand.score([{"id": 1, **row}], **options)


def test_compare_says_when_the_winner_depends_on_the_budget():
    slow = samples("slow", [(1, 7000, "stop")] * 3 + [(0, 8000, "stop")])
    quick = samples("quick", [(1, 900, "stop")] + [(0, 1000, "stop")] * 3)
    folder = measurand.score(slow + quick + samples("third", [(0, 5, "stop")])).run
    result = measurand.compare(folder, only="slow,quick")
    assert "The winner depends on the token budget" in said(result, "budget-dependent")
    gaps = [within(result, x, "difference_within_budget") for x in (1024, 8192)]
    assert gaps == pytest.approx([-0.25, 0.5])
    assert result.estimate("tokens_per_right_answer", run="quick").value == pytest.approx(3900)
    # Each side's samples have a variance of 1/4, and there are 160 of them.
    assert result.estimate("sampling_sd").value == pytest.approx((2 * 0.25 / 160) ** 0.5)
    assert "budget in tokens" in (result.run / "report.html").read_text()
    shown = CliRunner().invoke(app, ["compare", str(folder), "--only", "slow,fast"])
    assert shown.exit_code == 2 and "'fast'" in shown.output


@pytest.mark.usefixtures("no_report")
def test_no_reversal_is_claimed_beyond_where_a_run_was_cut_off():
    cut = samples("cut", [(1, 900, "stop")] + [(0, 1024, "length")] * 3)
    generous = samples("generous", [(1, 7000, "stop")] * 3 + [(1, 900, "stop")])
    result = measurand.compare(measurand.score(cut + generous))
    assert levels(result, "budget-dependent") == ["undetermined"]
    assert result.estimate("difference_within_budget", budget="8192").high >= 0


def test_curves_that_cross_by_chance_are_seldom_called_a_reversal():
    rng, items, alarms = np.random.default_rng(0), np.repeat(np.arange(100), 2), 0
    for _ in range(200):
        chances, lengths = rng.random(100)[items], rng.normal(8, 1, 100)[items]
        first, second = (
            Lengths(
                items, (rng.random(200) < chances) * 1.0, rng.lognormal(lengths), items < 0, None
            )
            for _ in range(2)
        )
        _, (finding,) = across_budgets(first, second, {"run": "a", "against": "b"}, 1)
        alarms += finding.level == "warn"
    assert alarms <= 10


@pytest.mark.usefixtures("no_report")
def test_tau_benchs_published_pass_hat_k(shared):
    result = measurand.score(shared / "data/tau_bench/gpt-4o-airline.jsonl.gz")
    chances = [result.estimate("pass_hat_k", k=k).value for k in "1234"]
    assert chances == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)


@pytest.mark.usefixtures("no_report")
@pytest.mark.slow
def test_the_reference_figures_of_real_reasoning_samples(shared):
    data = shared / "data/reasoning_samples"
    result = measurand.score(data / "samples.csv.gz", exact=True)
    runs = result.observations().select("task", "model", "item", "parsed", "score")
    runs = runs.partition_by("task", "model", as_dict=True)
    references = json.loads((data / "reference.json").read_text())
    assert len(references) == len(runs) == 29
    for name, reference in references.items():
        task, model = name.split("/")
        by, (samples, most) = {"task": task, "model": model}, reference["samples"]
        accuracy = result.estimate("accuracy", **by)
        assert accuracy.n == reference["problems"] and samples == most
        ours = [accuracy.value, *(within(result, 1024 * k, **by) for k in (8, 16, 32))]
        # The reference divides an item's variance by its samples, and we by one fewer.
        ours.append(result.estimate("one_sample_sd", **by).value * (1 - 1 / samples) ** 0.5)
        expected = [reference["mean_accuracy"], *reference["right_within_8k_16k_32k"]]
        assert ours == pytest.approx([*expected, reference["sd_of_one_run"]], abs=5.1e-5)
        # The reference lets samples with no answer outvote the rest. Here they have no vote.
        votes = runs[task, model].group_by("item", "parsed", maintain_order=True)
        ranked = votes.agg(pl.len(), pl.first("score")).sort(
            "len", descending=True, maintain_order=True
        )
        blank = ranked.unique("item", keep="first").filter(pl.col("parsed").is_null())
        winners = ranked.drop_nulls("parsed").unique("item", keep="first")
        outvoted = winners.join(blank, on="item", how="semi")["score"].sum() / accuracy.n
        majority = result.estimate("majority_accuracy", **by).value
        assert majority - outvoted == pytest.approx(reference["majority"], abs=5.1e-5)

    pair = measurand.compare(result, only="Qwen3-30B-A3B-Thinking-2507,gpt-oss-20b")
    gap = pair.estimate("difference_within_budget", task="aime2025", budget="16384")
    assert gap.value == pytest.approx(0.5054 - 0.6483, abs=1e-4)
    assert levels(pair, "budget-dependent") == ["warn"] * 4
