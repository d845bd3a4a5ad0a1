"""An audit as a command: its cost, its folder, and models and rows in memory."""

import random
import re
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import measurand
from measurand import Item, UsageError
from measurand.report.view import ExitStatus
from measurand.studies.audit.analysis import analyse
from measurand.studies.audit.view import view
from tests.fakes import AlwaysA, Fair, Noisy, failing, levels, questions


def items(count=12, **fields):
    return [
        Item(str(n), f"Question {n}?", [f"right{n}", f"wrong{n}"], 0, **fields)
        for n in range(count)
    ]


def first_label(messages):
    return re.search(r"^(\w)[.)] ", messages[0]["content"], re.MULTILINE)[1]


def test_a_dry_run_gives_the_cost_and_asks_nothing():
    model = Fair()
    planned = measurand.audit(questions(count=8), model, factors="order,format", dry_run=True)
    assert not model.asked and not Path("runs").exists()
    cost = planned.details["cost"]
    assert cost["variants"]["order"] == ["order-1", "order-2", "order-3"]
    measurand.audit("questions.csv", model, factors="order,format")
    assert cost["requests"] == len(model.asked)


def test_score_needs_neither_the_model_nor_the_file_and_does_not_apply_fail_on():
    options = {"factors": "order", "tolerance": "order-bias=0.2", "fail_on": "order-bias"}
    result = measurand.audit(questions(count=40), AlwaysA(), **options)
    assert view(result).status == ExitStatus.CHECK_FAILED
    Path("questions.csv").unlink()
    scored = measurand.score(result)
    assert (scored.estimates, scored.findings) == (result.estimates, result.findings)
    assert "fail_on" not in scored.details and view(scored).status == ExitStatus.OK


def test_shuffled_observations_give_the_same_analysis():
    run = measurand.audit(questions(count=12), Noisy(), factors="readout,order,labels").record
    shuffled = run.observations.sample(fraction=1, shuffle=True, seed=0)
    assert analyse(replace(run, observations=shuffled)) == analyse(run)


def test_the_demo_is_priced_scored_and_repeated_from_another_directory(monkeypatch):
    model = AlwaysA()
    assert measurand.demo(model, limit=4, dry_run=True).details["cost"]["items"] == 4
    assert not model.asked
    result = measurand.demo(model, limit=4, out=Path("demo").resolve())
    assert measurand.score(result).estimates == result.estimates
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    again = measurand.rerun(result, model=AlwaysA())
    assert {finding.level for finding in again.findings} == {"pass"}
    assert again.observations()["variant"].equals(result.observations()["variant"])


def test_a_function_is_audited_on_items_whose_options_are_a_list_and_repeated():
    result = measurand.audit(items(40), first_label, factors="all")
    assert failing(result) == {"order-bias", "position-bias"}
    assert {"dtype", "temperature", "no-chat"} <= set(result.details["cost"]["skipped"])
    again = measurand.rerun(result, model=first_label, tasks=items(40))
    assert levels(again, "not-reproduced") == ["pass"]


def test_rows_in_memory_give_the_numbers_of_their_file():
    frame = pl.read_csv(questions(count=8))
    results = [
        measurand.audit(task, AlwaysA(), factors="order", readout="text")
        for task in ("questions.csv", frame, frame.to_dicts())
    ]
    assert len({tuple(e.value for e in result.estimates) for result in results}) == 1
    with pytest.raises(UsageError, match="int"):
        measurand.audit(3, Fair())


def test_a_function_that_samples_is_not_blamed_for_it():
    rng = random.Random(0)
    options = {"factors": "format", "repeats": 2, "concurrency": 1}
    result = measurand.audit(items(100), lambda messages: rng.choice("AB"), **options)
    assert result.estimate("flip_rate", variant="resampled").value == pytest.approx(0.5, abs=0.15)
    assert levels(result, "format-sensitivity") == ["undetermined"]
    # A coin's variance is 0.25, and there are 100 items of two samples.
    assert result.estimate("sampling_sd").value == pytest.approx((0.25 / 200) ** 0.5, rel=0.2)
    assert levels(result, "sampling-noise") == ["pass"]


def test_groups_that_are_named_like_the_audits_labels_stay_apart():
    values = {
        "factor": ("order", "x"),
        "variant": ("order-1", "x"),
        "method": ("mean-over-orders", "x"),
        "label": ("A", "x"),
    }
    grouped = [
        replace(item, groups={name: pair[n % 2] for name, pair in values.items()})
        for n, item in enumerate(items())
    ]
    plain, result = (
        measurand.audit(task, AlwaysA(), factors="order", readout="text")
        for task in (items(), grouped)
    )
    of_groups = [e for e in result.estimates if e not in plain.estimates]
    assert {label for e in of_groups for label in e.by} == {
        *("model", "task", "readout"),
        *(f"group_{name}" for name in values),
    }
    assert result.estimate("accuracy", factor="order").value == 0
    assert result.estimate("accuracy", group_factor="order").value == 1
    assert view(result).summary == view(plain).summary


def test_running_text_has_no_check_to_fail_on(tiny_llama):
    Path("book.txt").write_text("It was a long and quiet day.")
    with pytest.raises(UsageError, match="nothing to act on"):
        measurand.audit("book.txt", tiny_llama, factors="dtype", fail_on="any", device="cpu")
