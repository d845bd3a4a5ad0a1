import json
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

import measurand
from measurand import UsageError
from measurand.answers.sheets import read_sheet
from measurand.runs.folder import read_run
from measurand.stats import factors
from measurand.studies.personality import personas, structure
from measurand.studies.personality.analysis import analyse
from measurand.studies.personality.inventory import ANCHORS
from tests.fakes import OPTION, failing, levels
from tests.respondents import Respondent, assert_same, shuffled

pytestmark = pytest.mark.slow

ITEMS = [(f"{scale}{n}", scale, 1 if n < 2 else -1) for scale in "xy" for n in range(4)]


@pytest.fixture(autouse=True)
def inventory(isolated, monkeypatch):
    monkeypatch.setattr(structure, "DRAWS", 20)
    rows = "".join(f"{item},{scale},{key},I am {item}.\n" for item, scale, key in ITEMS)
    Path("items.csv").write_text(f"item,scale,key,text\n{rows}")


def person(who, item, *, keyed=True, traits=2):
    _, scale, key = next(row for row in ITEMS if row[0] == item)
    trait = random.Random(f"{who}{scale if traits == 2 else ''}").gauss(0, 1)
    noise = random.Random(f"{who}{item}").gauss(0, 0.6)
    return min(5, max(1, round(3 + (key if keyed else 1) * trait + noise)))


def sheet(path, answer, count):
    pl.DataFrame({i: [answer(n, i) for n in range(count)] for i, *_ in ITEMS}).write_csv(path)
    return path


def acting(answer):
    def weigh(text, label, place, option):
        who = re.search('".*"', text)
        return option == ANCHORS[answer(who and who[0], re.search(r"I am (\w+)\.\n", text)[1]) - 1]

    return Respondent(weigh)


def test_the_humans_reproduce_the_reference(shared):
    folder = shared / "data/personality"
    expected = json.loads((folder / "reference.json").read_text())
    result = measurand.personality(
        folder / "ipip50_items.csv", answers=folder / "ipip50_humans.csv.gz"
    )
    names = {"scale_score": "mean", "score_sd": "sd", "omega": "omega_total"}
    for scale, theirs in expected["scales"].items():
        for name in ("scale_score", "score_sd", "alpha", "omega", "forward_reverse_r"):
            actual = result.estimate(name, scale=scale)
            assert (actual.value, actual.n) == approx(
                (theirs[names.get(name, name)], 13999), abs=5e-5
            )
    fit = expected["cfa_five_correlated_factors"]
    for name, theirs in {"cfi": "CFI", "tli": "TLI", "rmsea": "RMSEA", "df": "DoF"}.items():
        assert result.estimate(name).value == approx(fit[theirs], abs=1e-5)
    assert result.estimate("items_on_own_component").value == 50
    assert result.estimate("variance_explained").value == approx(0.454684, abs=1e-6)
    assert result.estimate("agree_bias_by_scale").value == approx(0.081371, abs=1e-6)
    assert result.findings[0].level == "pass"


@pytest.mark.parametrize("file", ["ipip50_llm_answers.csv", "ipip50_llm_replies.jsonl"])
def test_nine_models_reproduce_the_reference(shared, file):
    folder = shared / "data/personality"
    result = measurand.personality(
        folder / "ipip50_items.csv",
        answers=folder / file,
        reference=folder / "ipip50_humans.csv.gz",
    )
    for model, theirs in json.loads((folder / "reference.json").read_text())["llm"].items():
        actual = {e.name: e.value for e in result.estimates if e.by == {"respondent": model}}
        assert actual["agree_bias"] == approx(theirs["agree_bias_pooled"], abs=1e-6)
        assert actual["agree_bias_by_scale"] == approx(theirs["agree_bias_by_scale"], abs=1e-6)
        # Humans with the very same bias are counted as below it or not by rounding error there.
        assert actual["agree_bias_percentile"] == approx(
            theirs["share_of_humans_below_pooled"], abs=2e-3
        )
    assert result.estimate("alpha", scale="intellect").value is None
    assert result.findings[0].level == "undetermined"


def test_a_model_that_answers_as_people_do_passes():
    humans = sheet("humans.csv", person, 2000)
    result = measurand.personality("items.csv", acting(person), reference=humans, personas=150)
    assert result.findings[0].level == "pass"
    assert result.estimate("order_gap").value == approx(0, abs=1e-9)
    assert result.estimate("congruence", scale="x").value > 0.97
    assert result.estimate("alpha", scale="x", source="humans").n == 150
    again = measurand.personality("items.csv", answers=result.run / "respondents.parquet")
    assert again.estimate("cfi").value == approx(result.estimate("cfi").value)


@pytest.mark.parametrize(
    ("answer", "codes"),
    [
        (lambda who, item: 5, {"agree-bias", "constant-answers"}),
        (lambda who, item: 1, {"agree-bias", "constant-answers"}),
        (lambda who, item: person(who, item, keyed=False), {"reversed-items", "low-reliability"}),
        (lambda who, item: person(who, item, traits=1), {"factor-structure"}),
    ],
)
def test_planted_flaws_make_the_scores_uninterpretable(answer, codes):
    humans = sheet("humans.csv", person, 2000)
    result = measurand.personality("items.csv", acting(answer), reference=humans, personas=100)
    assert failing(result) >= {*codes, "trait-scores"}
    assert "cannot be interpreted" in result.findings[0].message


def test_an_always_agree_sheet_is_flagged_with_no_humans():
    result = measurand.personality("items.csv", answers=sheet("a.csv", lambda n, item: 5, 1))
    assert result.estimate("agree_bias").value == 4 and "agree-bias" in failing(result)


@pytest.mark.filterwarnings("error")
def test_constant_answers_are_undefined():
    result = measurand.personality("items.csv", answers=sheet("a.csv", lambda n, i: 3, 60), out="o")
    for name, by in [("alpha", {"scale": "x"}), ("omega", {"scale": "y"}), ("cfi", {})]:
        assert result.estimate(name, **by).value is None
    assert "undefined" in Path("o/report.html").read_text() and result.findings[0].level == "fail"


def test_a_model_that_follows_the_labels_is_caught_by_the_second_order():
    result = measurand.personality("items.csv", Respondent(lambda _, x, *__: x == "A"), personas=0)
    assert result.estimate("scale_score", scale="x").value == approx(3)
    assert result.estimate("order_gap").value == approx(4) and "order-bias" in failing(result)


def test_personas_that_name_traits_are_pointed_out():
    scales = ["extraversion", "emotional_stability", "intellect"]
    assert not list(personas.planted_traits(personas.generate(2000, 0), scales))
    Path("who.txt").write_text("I am a baker.\n\nI am an introverted baker.\n")
    result = measurand.personality("items.csv", acting(person), personas="who.txt")
    assert levels(result, "personas-name-traits") == ["warn"]


def test_exact_factors_are_recovered():
    scales, weights = np.repeat([0, 1, 2], 4), np.linspace(0.4, 0.9, 12)
    loadings = np.eye(3)[scales] * weights[:, None]
    implied = loadings @ np.array([[1, 0.3, -0.2], [0.3, 1, 0], [-0.2, 0, 1]]) @ loadings.T
    np.fill_diagonal(implied, 1)
    fit = factors.fit_factors(implied, scales)
    assert abs(fit.loadings) == approx(weights, abs=1e-4) and fit.misfit == approx(0, abs=1e-9)
    assert factors.congruence(loadings[:, [2, 0, 1]] * [1, -1, 1], loadings) == approx([1, 1, 1])


def test_rmsea_bounds_are_those_of_the_noncentral_chi_square():
    from scipy.stats import ncx2

    low, high = factors.rmsea_bounds(85.3, 24, 301)
    assert ncx2.cdf(85.3, 24, np.square([low, high]) * 24 * 300) == approx([0.975, 0.025])


def test_answer_sheets_in_prose():
    statements = dict.fromkeys(range(1, 7), "I agree with people.")
    reply = (
        "1. Disagree\n2. Neutral\n3. Agree\n\nMy answers:\n\n"
        "1. I agree with people. - 1\n**2.** 1. Agree\n3) I would rather not say\n5. 9\n6: 2 "
        "(mostly)"
    )
    assert read_sheet(reply, statements, ["Disagree", "Neutral", "Agree"]) == {1: 1, 2: 3, 6: 2}


def test_answers_that_count_from_0_are_asked_about():
    with pytest.raises(UsageError, match="may count from 0"):
        measurand.personality("items.csv", answers=sheet("a.csv", lambda n, item: n % 5, 10))


def test_an_answer_off_the_scale_is_named():
    with pytest.raises(UsageError, match="row 2: x0 is '7', and must be 1 to 5"):
        measurand.personality("items.csv", answers=sheet("a.csv", lambda n, item: 7, 2))


@pytest.mark.parametrize(
    "line", ["I don't agree (2)", "Neither agree nor disagree (2)", "2\nKey: 1 = Disagree"]
)
def test_an_anchor_inside_other_words_is_no_answer(line):
    reply = f"1. Agree\n2. {line}\n\nNotes:\n1. I am an AI"
    assert read_sheet(reply, {1: "A.", 2: "B."}, ["Disagree", "Neutral", "Agree"]) == {1: 3, 2: 2}


def test_a_small_reference_does_not_fail_people():
    answers, few = sheet("a.csv", person, 600), sheet("h.csv", lambda n, i: person(-n - 1, i), 30)
    result = measurand.personality("items.csv", answers=answers, reference=few)
    assert not failing(result) and levels(result, "small-reference") == ["warn"]


def test_one_scale_with_no_reference_cannot_pass():
    Path("items.csv").write_text(Path("items.csv").read_text().replace(",y,", ",x,"))
    result = measurand.personality("items.csv", answers=sheet("a.csv", person, 300))
    assert levels(result, "factor-structure") == ["undetermined"]
    assert result.findings[0].level != "pass"


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1, "repeats": 2}])
def test_a_run_is_repeated_and_then_analysed_with_no_file_and_in_any_row_order(sampling):
    model = acting(person)
    Path("who.txt").write_text("\n".join(personas.generate(12, 0)))
    given = {"reference": sheet("humans.csv", person, 60), "personas": "who.txt", **sampling}
    assert measurand.personality("items.csv", model, dry_run=True, **given).details["cost"]
    assert not model.asked
    result = measurand.personality("items.csv", model, **given)
    assert set(levels(measurand.rerun(result, model=model), "not-reproduced")) == {"pass"}
    for file in ("items.csv", "humans.csv", "who.txt"):
        Path(file).unlink()
    scored = measurand.score(result)
    assert (scored.estimates, scored.findings) == (result.estimates, result.findings)
    run = read_run(result.run)
    again = analyse(replace(run, observations=shuffled(run.observations)))
    assert_same(again, result)
    assert again.tables["respondents"].equals(run.tables["respondents"])


def test_saved_answers_are_analysed_with_no_file_and_in_any_row_order():
    humans = pl.read_csv(sheet("humans.csv", person, 60)).with_columns(name=pl.lit("Ann"))
    answers = sheet("a.csv", lambda n, item: None if n == 3 else person(-n, item), 40)
    result = measurand.personality("items.csv", answers=answers, reference=humans, out="out")
    Path("items.csv").unlink()
    Path(answers).unlink()
    assert measurand.score(result).estimates == result.estimates
    run = read_run(result.run)
    assert_same(analyse(replace(run, observations=shuffled(run.observations))), result)
    assert run.tables["reference_answers"].columns == [item for item, *_ in ITEMS]
    Path("out/reference_answers.parquet").unlink()
    assert not any("source" in x.by for x in measurand.score("out").estimates)


def test_a_function_answers_rows_and_its_result_serves_as_answers():
    def bot(messages):
        text = messages[-1]["content"]
        who = re.search(r"baker \d+", " ".join(turn["content"] for turn in messages))[0]
        anchor = ANCHORS[person(who, re.search(r"I am (\w+)\.\n", text)[1]) - 1]
        return next(label for label, option in OPTION.findall(text) if option == anchor)

    items, bakers = pl.read_csv("items.csv"), [{"persona": f"baker {n}"} for n in range(12)]
    result = measurand.personality(items, bot, personas=bakers)
    filled = pl.read_parquet(result.run / "respondents.parquet")
    assert filled["y3"].to_list() == [person(f"baker {n}", "y3") for n in range(12)]
    again = measurand.personality(items.to_dicts(), answers=result)
    assert again.estimate("alpha", scale="x").value == result.estimate("alpha", scale="x").value


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "Name a model with -m"),
        ({"answers": "a.csv", "personas": 3}, "--personas is for asking a model"),
        ({"answers": "a.csv", "dry_run": True}, "--dry-run is for asking a model"),
        ({"model": person, "personas": 2.5}, "personas takes a count, a path"),
    ],
)
def test_arguments_that_do_not_fit(given, cause):
    with pytest.raises(UsageError, match=cause):
        measurand.personality("items.csv", **given)
