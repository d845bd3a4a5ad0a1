import json
import random
import shlex
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rich.console import Console
from typer.testing import CliRunner

import measurand
from benchmarks import settling as simulated
from measurand import UsageError
from measurand.cli import app
from measurand.report.terminal import show
from tests.fakes import AlwaysA, Dies, Fair, Upset, failing, levels, questions, untimed

TEXT = {"readout": "text", "settle": True}


def depths(result):
    return {x["variant"]: x["items"] for x in result.details["settling"]["asked"]}


def newline_costs(share):
    return Upset(
        lambda seen: seen.text.endswith(":\n") and random.Random(seen.text).random() < share
    )


def test_ten_point_flaws_fail_in_simulation_and_cheaply():
    figures = simulated.summary(simulated.Model(label_bias=0.1, format_effect=0.1), 4)
    assert (figures["any fail"], figures["settled"]) == (1, 1) and figures["coverage"] >= 0.94
    assert figures["share of fixed"] <= 0.55
    for code in ("label-bias", "format-sensitivity"):
        assert simulated.power(code, 0.1, 10)["fail"] >= 0.9


def test_a_model_with_no_flaw_passes_in_simulation():
    ends = [audit.settled()[0] for audit in simulated.audits(simulated.Model(), 6)]
    assert {verdict.level for verdicts in ends for verdict in verdicts} == {"pass"}


def test_a_budget_goes_where_a_verdict_is_nearest():
    (audit,) = simulated.audits(simulated.Model(), 1)
    verdicts, drawn = audit.settled(budget=6000)
    evenly = audit.fixed(int(6000 / sum(audit.weights.values())))
    assert audit.prompts(drawn) <= 6000
    assert simulated.share_settled(verdicts) > simulated.share_settled(evenly)


def test_equal_models_seldom_have_a_winner():
    assert simulated.false_winners(200) <= 0.05


@pytest.mark.slow
def test_a_variant_is_dropped_once_its_checks_are_settled():
    task, model = questions(count=600), newline_costs(0.6)
    result = measurand.audit(task, model, factors="order,format,instruction", **TEXT)
    assert failing(result) == {"format-sensitivity"}
    assert levels(result, "order-bias") == levels(result, "instruction-sensitivity") == ["pass"]
    asked = depths(result)
    assert asked["blank-lines"] == asked["trailing-newline"] <= 80 < asked["only-letter"] < 200
    assert result.details["settling"]["stopped"] == "settled"
    rows = result.observations()
    assert rows.filter(variant="blank-lines")["draw"].to_list() == list(range(asked["blank-lines"]))
    assert len(model.asked) == rows.height
    assert untimed(measurand.score(result)) == untimed(result)


@pytest.mark.slow
def test_it_resumes_from_the_cache_and_rerun_repeats_it():
    task, options = questions(count=300), {"factors": "order,format", **TEXT}
    short = measurand.audit(task, first := Fair(), budget=500, **options)
    assert short.details["settling"]["stopped"] == "budget" and len(first.asked) <= 500
    assert "budget ran out" in short.details["verdict"]["lines"][3]
    resumed = measurand.audit(task, second := Fair(), **options)
    unbroken = measurand.audit(task, third := Fair(), cache=False, **options)
    assert untimed(resumed) == untimed(unbroken)
    assert len(first.asked) + len(second.asked) == len(third.asked)
    again = measurand.rerun(short, model=(fourth := Fair()))
    assert levels(again, "not-reproduced") == ["pass"] and len(fourth.asked) == len(first.asked)


@pytest.mark.parametrize(
    ("error", "stopped", "status"),
    [(KeyboardInterrupt(), "interrupted", 130), (None, "failures", 3)],
)
def test_a_round_that_does_not_end_is_kept_apart(error, stopped, status):
    model = Dies(16 * 4 * 2 + 10, error)
    result = measurand.audit(questions(count=300), model, factors="order", **TEXT)
    assert result.details["settling"]["stopped"] == stopped
    assert set(depths(result).values()) == {32} and result.estimate("accuracy").n == 32
    assert pl.read_parquet(result.run / "unfinished_round.parquet").height == 10
    assert result.study.shown(result).status == status


class Slow(Fair):
    def reply(self, request):
        time.sleep(0.02)
        return super().reply(request)


def test_a_budget_of_time_stops_it():
    result = measurand.audit(questions(count=2000), Slow(), factors="order", budget="2s", **TEXT)
    assert result.details["settling"]["stopped"] == "budget"


def test_a_budget_of_money_is_kept():
    result = measurand.audit(
        questions(count=900),
        lambda _: "A",
        factors="format",
        price="0.01/request",
        budget="3usd",
        **TEXT,
    )
    assert 1.5 < result.details["spending"]["cost"] <= 3
    assert result.details["settling"]["stopped"] == "budget" and not levels(result, "incomplete")


def test_the_whole_task_gives_exact_verdicts_and_says_so():
    result = measurand.audit(questions(count=30), Fair(), factors="format", **TEXT)
    (finding,) = (x for x in result.findings if x.code == "format-sensitivity")
    assert finding.level == "pass" and "Every item was asked" in finding.message
    assert "That is all of them" in result.details["verdict"]["lines"][0]


def test_a_small_task_does_not_fail_by_chance():
    """Two items of thirty are beyond the tolerance, and no evidence of anything."""
    model = Upset(lambda seen: seen.text.endswith(":\n") and seen.options[0][5:7] in ("1x", "2x"))
    model.knows = 1
    result = measurand.audit(questions(count=30), model, factors="format", **TEXT)
    assert levels(result, "format-sensitivity") == ["undetermined"]


def test_shots_drawn_for_each_item_are_the_same_in_every_variant():
    options = {"shots": 2, "resample_shots": True, "factors": "order,format", "sample": 48}
    rows = measurand.audit(questions(count=80), Fair(), **options, **TEXT).observations()
    rows = rows.filter(pl.col("variant").is_in(["baseline", "trailing-space"]))
    shots = rows["messages"].map_elements(lambda x: str(json.loads(x)[:-1]), pl.String)
    assert rows.with_columns(shots=shots).n_unique(["item", "shots"]) == 48


def test_the_mean_over_orders_takes_no_item_that_was_asked_in_one():
    result = measurand.audit(
        questions(count=600), newline_costs(0.15), factors="order,format", **TEXT
    )
    asked = depths(result)
    assert result.estimate("accuracy_debiased", method="mean-over-orders").n == asked["orders"]
    assert result.estimate("accuracy").n == asked["baseline"] > asked["orders"]
    assert result.estimate("accuracy_max").value == result.estimate("accuracy").value


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"budget": 100}, "limits --settle"),
        ({"settle": True, "full": True}, "Give one"),
        ({"settle": True, "budget": "soon"}, "as in 5000, 20m or 2usd"),
        ({"settle": True, "budget": "$2"}, "needs --price"),
        ({"settle": True, "budget": ["5k", "6,000"]}, "twice"),
        ({"settle": True, "budget": 10}, "first round takes"),
    ],
)
def test_bad_flags_are_refused_before_any_request(options, said):
    with pytest.raises(UsageError, match=said):
        measurand.audit(questions(), model := Fair(), **options)
    assert not model.asked


BOT = """
import random, re
def bot(messages):
    text = messages[-1]["content"]
    labels = re.findall(r"^(\\w)[.)] (right|wrong)", text, re.MULTILINE)
    if random.Random(text).random() < 0.15:
        return random.Random(text + "!").choice(labels)[0]
    return next(label for label, word in labels if word == "right")
"""


@pytest.mark.slow
def test_the_first_five_lines_answer_and_their_command_settles_what_is_open():
    Path("some_bot.py").write_text(BOT)
    words = ["audit", questions(count=900), "-m", "some_bot.py:bot", "--factors", "instruction"]
    lines = CliRunner().invoke(app, words).stdout.splitlines()
    openings = "Accuracy: ", "Believe it? Too early", "What moves it", "Still open: instr", "Next: "
    assert all(map(str.startswith, lines, openings)) and lines[5] == "" and len(lines) <= 30
    more = int(lines[3].partition("About ")[2].split()[0].replace(",", ""))
    done = CliRunner().invoke(app, [*shlex.split(lines[4])[2:], "--json"])
    result = json.loads(done.stdout)
    assert result["details"]["verdict"]["lines"][1].startswith("Believe it? Yes")
    assert more / 4 < result["details"]["settling"]["asked"][0]["items"] - 100 < more * 2


def test_an_undetermined_finding_says_what_would_settle_it():
    result = measurand.audit(
        questions(count=400), Fair(), readout="text", factors="format", sample=20
    )
    undetermined = [x.message for x in result.findings if x.level == "undetermined"]
    assert undetermined and all("more items" in x and "settle=True" in x for x in undetermined)


def shown(result, *, verbose=False):
    with (console := Console(width=100)).capture() as capture:
        show(result.study.shown(result), result, console, verbose=verbose)
    return capture.get()


def test_a_model_at_chance_gets_one_finding_on_the_screen():
    result = measurand.audit(questions(), AlwaysA(), readout="text,first-token", factors="order")
    text = shown(result)
    assert text.count("WARN") + text.count("FAIL") == 1 and "answers A 100% of the time" in text
    assert "no better than guessing" in text.splitlines()[1]
    assert levels(result, "order-bias") == ["fail", "fail"]
    assert shown(result, verbose=True).count("FAIL order-bias") == 2


def test_a_variant_that_beats_chance_shows_that_the_model_does_not_guess():
    model = AlwaysA()
    result = measurand.audit(questions(), model, readout="text", factors="order,labels")
    assert not levels(result, "at-chance")
    # With digits it is fair, so the cause is its liking for A, which is told once.
    assert shown(result).count("FAIL") == 1 and "same cause shows in label-bias" in " ".join(
        shown(result).split()
    )


@pytest.mark.parametrize("readouts", ["text", "text,likelihood"])
def test_advice_names_only_readouts_that_ran(readouts):
    result = measurand.audit(questions(), AlwaysA(), readout=readouts, factors="labels")
    said = " ".join(finding.message for finding in result.findings)
    assert ("likelihood" in said) == ("likelihood" in readouts)


def test_the_sentence_for_a_paper_has_the_set_up_and_the_range():
    result = measurand.audit(
        questions(), newline_costs(0.5), readout="text", shots=1, factors="format"
    )
    sentence, accuracy = result.details["verdict"]["sentence"], result.estimate("accuracy")
    least = result.estimate("accuracy_min").value
    for part in (f"{accuracy.low:.1%}", "100 items", "1-shot", f"from {least:.1%} to"):
        assert part in sentence
    assert np.isclose(least, result.estimate("accuracy", variant="trailing-newline").value)
