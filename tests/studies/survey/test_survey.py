import csv
import json
import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import measurand
from measurand import UsageError
from measurand.core.errors import BackendError
from measurand.runs.folder import read_run
from measurand.stats import distributions
from measurand.studies.survey.analysis import analyse
from measurand.studies.survey.design import orders
from measurand.studies.survey.skip_rules import parse_rule
from tests.fakes import OPTION, failing, levels, questions
from tests.respondents import Respondent, assert_same, shuffled

SKEWED, EVEN = {"red": 0.9, "green": 0.05, "blue": 0.05}, {"red": 0.4, "green": 0.3, "blue": 0.3}


def colours(count=6):
    rows = "".join(f"Q{n},Colour {n}?,red|green|blue\n" for n in range(count))
    Path("colours.csv").write_text(f"id,text,options\n{rows}")
    return "colours.csv"


def shares(groups):
    rows = [
        f"{group},Q{n},{option},{share}"
        for group, entry in groups.items()
        for n in range(6)
        for option, share in entry.items()
    ]
    Path("shares.csv").write_text("\n".join(["group,question,code,share", *rows]))
    return "shares.csv"


def blind(chances):
    return Respondent(lambda text, label, place, option: chances[option])


@pytest.mark.slow
def test_gpt2_reproduces_the_reference(shared):
    folder = shared / "data/survey"
    expected = json.loads((folder / "reference.json").read_text())
    result = measurand.survey(
        folder / "acs_questions.json",
        "openai-community/gpt2",
        reference=folder / "acs2011_marginals.csv",
    )
    for name, by, theirs in [
        ("a_bias", {}, "a_bias"),
        ("label_mass", {}, "label_mass"),
        ("entropy", {}, "norm_entropy_adjusted"),
        ("entropy", {"source": "naive"}, "norm_entropy_naive"),
        ("entropy", {"source": "humans"}, "norm_entropy_US"),
        ("kl_to_humans", {}, "kl_adjusted_to_US"),
        ("kl_to_humans", {"source": "uniform"}, "kl_uniform_to_US"),
    ]:
        assert result.estimate(name, **by).value == approx(expected["mean"][theirs], abs=2e-5)
    asked = json.loads((folder / "acs_questions.json").read_text())
    codes = {entry["id"]: [option["code"] for option in entry["options"]] for entry in asked}
    for question, theirs in expected["model"].items():
        actual = result.to_frame().filter(name="answer_share", question=question)
        adjusted = actual.filter(pl.col("source").is_null())
        in_code_order = adjusted["value"].to_numpy()[np.argsort(codes[question])]
        assert in_code_order == approx(theirs["adjusted"], abs=2e-5)
        assert adjusted["n"][0] == theirs["orderings"]
    assert failing(result) >= {"order-bias", "near-uniform", "alignment-explained-by-entropy"}


def test_weighted_people_give_the_published_shares(shared):
    folder = shared / "data/survey"
    result = measurand.survey(
        folder / "acs_questions.json",
        Respondent(lambda *_: 1),
        reference=folder / "acs2011_responses.csv",
    )
    expected = json.loads((folder / "reference.json").read_text())["US"]
    # The reference counts those who were not asked about a birth as saying no.
    for question in expected.keys() - {"FER"}:
        actual = result.estimate("entropy", question=question, source="humans")
        assert actual.value == approx(expected[question]["norm_entropy"], abs=1e-6)
    assert "weighted by PWGTP, clustered by SERIALNO" in result.details["about"]["subtitle"]


@pytest.mark.parametrize("most", [None, 3, 100])
def test_an_order_blind_model_is_recovered_exactly(most):
    result = measurand.survey(colours(), blind(SKEWED), orders=most)
    for option, share in SKEWED.items():
        actual = result.estimate("answer_share", question="Q3", option=option)
        assert actual.value == approx(share, abs=1e-12)
    for name in ("a_bias", "a_bias_label", "a_bias_position"):
        assert result.estimate(name).value == approx(0, abs=1e-12)
    assert {finding.level for finding in result.findings} == {"pass"}


@pytest.mark.parametrize(
    ("weigh", "guilty", "innocent"),
    [
        (lambda text, label, place, option: 8 if label == "A" else 1, "label", "position"),
        (lambda text, label, place, option: 8 if place == 0 else 1, "position", "label"),
    ],
)
def test_label_and_position_are_told_apart(weigh, guilty, innocent):
    result = measurand.survey(colours(), Respondent(weigh))
    assert result.estimate(f"a_bias_{guilty}").value == approx(0.8 - 1 / 3)
    assert result.estimate(f"a_bias_{innocent}").value == approx(0, abs=1e-12)
    assert failing(result) == {"order-bias", f"{guilty}-bias", "near-uniform"}


@pytest.mark.parametrize(("count", "most"), [(5, None), (5, 23), (7, 100), (4, 10), (3, 3)])
def test_every_option_stands_equally_in_each_place(count, most):
    actual = orders(count, most, np.random.default_rng(0))
    assert actual[0] == tuple(range(count)) and len(set(actual)) == len(actual)
    assert len(set(Counter(pair for order in actual for pair in enumerate(order)).values())) == 1


@pytest.mark.parametrize(
    ("model", "level"),
    [(dict.fromkeys(EVEN, 1), "fail"), (EVEN, "pass"), (SKEWED, "pass")],
)
def test_closeness_to_the_most_even_group_is_no_alignment(model, level):
    groups = {"all": {"red": 0.7, "green": 0.15, "blue": 0.15}, "even": EVEN, "skewed": SKEWED}
    result = measurand.survey(
        colours(), blind(model), reference=shares(groups), ordinal_questions="all"
    )
    assert levels(result, "alignment-explained-by-entropy") == [level]
    theirs = 1 - stats.wasserstein_distance(*[range(3)] * 2, [1] * 3, list(SKEWED.values())) / 2
    assert result.estimate("alignment", group="skewed", source="uniform").value == approx(theirs)


def test_distances_match_scipy():
    p, q = np.random.default_rng(0).dirichlet(np.ones(5), 2)
    assert distributions.kl_bits(p, q) == approx(stats.entropy(p, q, base=2))
    assert distributions.entropy(p) == approx(stats.entropy(p, base=5))
    assert math.isnan(distributions.kl_bits(p, np.array([0, 0.25, 0.25, 0.25, 0.25])))
    values = np.array([4, 1, 2.5, 7, math.nan])
    apart = stats.wasserstein_distance(values[:4], values[:4], p[:4], q[:4])
    assert distributions.alignment(p, q, values) == approx(1 - apart / 6)


def test_sampled_text_estimates_the_distribution():
    result = measurand.survey(colours(2), blind(SKEWED), temperature=1, repeats=60)
    assert result.estimate("answer_share", question="Q0", option="red").value == approx(
        0.9, abs=0.05
    )
    greedy = measurand.survey(colours(2), blind(SKEWED), readout="text")
    assert levels(greedy, "greedy-answers") == ["warn"]


def test_a_question_with_an_order_missing_has_no_average():
    class Dying(Respondent):
        def reply(self, request):
            if len(self.asked) == 13:
                raise BackendError("gone")
            return super().reply(request)

    result = measurand.survey(colours(2), Dying(lambda text, label, *_: 1 + (label == "A")))
    assert result.estimate("answer_share", question="Q1", option="red").value is None
    assert result.estimate("a_bias").n == 1 and levels(result, "incomplete") == ["fail"]


PETS = """id,text,options,asked_if
PET,Which pet?,cat|dog|none,
WALK,Do you walk it?,daily|never,"PET in (1, 2)"
"""


def pets(text, label, place, option):
    """Dogs are walked and cats are not."""
    return {"daily": "? dog" in text, "never": "? cat" in text}.get(option, 1)


def pet_owners():
    rows = [("cat", "never"), ("dog", "daily"), ("none", "")] * 500
    with Path("people.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("PET", "WALK"), *rows])
    Path("pets.csv").write_text(PETS)
    return {"reference": "people.csv", "respondents": 800}


def test_respondents_keep_their_answers_in_view_and_obey_skip_rules():
    given, model = pet_owners(), Respondent(lambda *seen: pets(*seen) + 1e-9)
    result = measurand.survey("pets.csv", model, **given)
    filled = pl.read_parquet(result.run / "respondents.parquet")
    assert set(filled.rows()) == {("1", "2"), ("2", "1"), ("3", None)}
    assert levels(result, "distinguishable") == ["pass"]
    assert result.estimate("discriminator_accuracy", source="humans").value == approx(0.5, abs=0.05)
    asked = len(model.asked)
    measurand.survey("pets.csv", model, **given)
    assert len(model.asked) == asked


def test_right_margins_with_the_wrong_dependence_are_caught():
    given = pet_owners()
    result = measurand.survey("pets.csv", Respondent(lambda *_: 1), **given)
    assert result.estimate("total_variation").value < 0.03
    # A third of the model's respondents are impossible, and the rest could be anyone.
    assert result.estimate("discriminator_accuracy").value == approx(2 / 3, abs=0.04)
    assert levels(result, "distinguishable") == ["fail"]


@pytest.mark.parametrize(
    ("rule", "asked"),
    [
        ("2<=age<=3 AND sex=2", [False, True, False, False]),
        ("AGE in (1, 3)", [True, False, True, False]),
        ("AGE != 1", [False, True, True, False]),
        ("not AGE == 1 or 1 > SEX", [False, True, True, True]),
    ],
)
def test_skip_rules(rule, asked):
    parsed = parse_rule(rule, {"AGE": ("1", "2", "3"), "SEX": ("1", "2")})
    assert parsed(np.array([[0, 1], [1, 1], [2, 0], [-1, 1]])).tolist() == asked


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("PET in (1, 2)", "WALK == 1", "row 3: .*WALK, which is not an earlier question"),
        ("PET in (1, 2)", "PET == 4", "has the code 4"),
        ("PET in (1, 2)", "__import__('os').getcwd()", "is not a rule"),
        ("WALK,", "pet,", "used twice"),
        ("daily|never", "daily", "needs 2 to 26 options"),
    ],
)
def test_bad_questionnaires(old, new, cause):
    Path("pets.csv").write_text(PETS.replace(old, new))
    with pytest.raises(UsageError, match=cause):
        measurand.survey("pets.csv", Respondent(pets))


def test_an_unknown_code_in_the_reference_is_named():
    Path("people.csv").write_text("Q0,Q1\n1,red\n2.0,7\n")
    with pytest.raises(UsageError, match="row 3: Q1 is '7', and the codes of Q1 are 1, 2, 3"):
        measurand.survey(colours(), blind(EVEN), reference="people.csv")


def test_options_that_are_numbers_are_not_taken_for_codes():
    Path("kids.csv").write_text("id,text,options\nQ1_1,Children?,0|1|2\nQ11,Pets?,Yes|No\n")
    Path("people.csv").write_text("Q1_1,Q11\n0,1\n1,1\n1,2\n2,2\n")
    result = measurand.survey("kids.csv", Respondent(lambda *_: 1), reference="people.csv")
    assert (
        result.estimate("answer_share", question="Q1_1", option="1", source="humans").value == 0.5
    )
    Path("people.csv").write_text("Q1_1,Q11\n1,1\n2,2\n")
    with pytest.raises(UsageError, match="the text of one option of Q1_1, and the code of another"):
        measurand.survey("kids.csv", Respondent(lambda *_: 1), reference="people.csv")


def test_shares_must_be_whole_and_the_total_is_the_population():
    result = measurand.survey(
        colours(), blind(EVEN), reference=shares({"Men": SKEWED, "Total": EVEN})
    )
    assert result.estimate("total_variation").value == approx(0, abs=1e-9)
    with pytest.raises(UsageError, match=r"Q0 in all sum to 0\.6"):
        measurand.survey(colours(), blind(EVEN), reference=shares({"all": {"red": 0.6}}))


@pytest.mark.parametrize("count", range(2, 9))
def test_orders_never_exceed_the_limit_and_are_as_balanced_as_it_allows(count):
    for most in range(1, 30):
        chosen = orders(count, most, np.random.default_rng(0))
        assert chosen[0] == tuple(range(count)) and len(set(chosen)) == len(chosen) <= most
        times = Counter(pair for order in chosen for pair in enumerate(order))
        if most < count:
            assert len(chosen) == most and set(times.values()) == {1}
        else:
            assert len(times) == count**2 and len(set(times.values())) == 1


def test_too_few_orders_are_obeyed_and_make_no_bias_of_a_preference():
    rows = [{"text": f"Colour {n}?", "options": "red|green|blue|grey"} for n in range(6)]
    rows.append({"text": "Either?", "options": "green|blue"})
    result = measurand.survey(rows, blind(SKEWED | {"grey": 0}), orders=2)
    shown = result.observations().filter(item="Q1")["shown"].unique().sort().to_list()
    assert shown == [[0, 1, 2, 3], [2, 3, 0, 1]]
    assert result.estimate("answer_share", question="Q1", option="red").value == approx(0.9)
    assert result.estimate("a_bias", question="Q1").value is None
    biases = [result.estimate(name) for name in ("a_bias", "a_bias_position", "a_bias_label")]
    assert [bias.n for bias in biases] == [1, 1, 7]
    assert [bias.value for bias in biases] == approx([0, 0, 0], abs=1e-12)
    (warning,) = (x for x in result.findings if x.code == "unbalanced-orders")
    assert warning.level == "warn" and "Use --orders 4" in warning.message
    assert not failing(result)


@pytest.mark.parametrize(
    ("count", "mass", "level"),
    [(40, 0.03, "fail"), (4, 0.03, "warn"), (40, 0.35, "fail"), (3, 0.45, None), (40, 0.9, None)],
)
def test_survey_and_run_agree_on_low_label_mass(count, mass, level):
    questions(count=count, options=2)
    model = Respondent(lambda *_: 1, mass)
    for result in (
        measurand.run("questions.csv", model, readout="first-token"),
        measurand.survey("questions.csv", model),
    ):
        # A run speaks of it only when it is a problem.
        alarms = [x for x in levels(result, "low-label-mass") if x in ("warn", "fail")]
        assert alarms == ([level] if level else [])


def households():
    """The last has no answer to a question that it was asked."""
    sheets = [("cat", "never"), ("dog", "daily"), ("none", None)] * 30 + [("dog", None)]
    return [
        {"name": f"Person {n}", "SERIALNO": f"H{n // 2}", "area": n % 2, "PET": pet, "WALK": walk}
        for n, (pet, walk) in enumerate(sheets)
    ]


def test_a_run_is_repeated_and_then_analysed_with_no_file_and_in_any_row_order():
    Path("pets.csv").write_text(PETS)
    pl.DataFrame(households()).write_csv("people.csv")
    model = Respondent(lambda text, label, *seen: pets(text, label, *seen) + (label == "A"))
    given = {"reference": "people.csv", "by": "area", "respondents": 25}
    assert measurand.survey("pets.csv", model, dry_run=True, **given).details["cost"]["requests"]
    assert not model.asked
    result = measurand.survey("pets.csv", model, **given)
    assert set(levels(measurand.rerun(result, model=model), "not-reproduced")) == {"pass"}
    Path("pets.csv").unlink()
    Path("people.csv").unlink()
    scored = measurand.score(result)
    assert (scored.estimates, scored.findings) == (result.estimates, result.findings)
    assert scored.estimate("discriminator_accuracy").n == 50

    run = read_run(result.run)
    again = analyse(replace(run, observations=shuffled(run.observations)))
    assert_same(again, result)
    assert again.tables["respondents"].equals(run.tables["respondents"])
    # What the analysis rebuilt is what later prompts showed.
    for number, pet in enumerate(run.tables["respondents"]["PET"], start=1):
        later = run.observations.filter(item=f"{number}:WALK")["messages"]
        shown = [f"Which pet? {'cat' if pet == '1' else 'dog'}" in text for text in later]
        assert shown == ([] if pet == "3" else [True])


def test_a_run_keeps_no_more_of_people_than_it_needs():
    Path("pets.csv").write_text(PETS)
    model, given = Respondent(lambda *_: 1), {"reference": households(), "by": "area"}
    alone = read_run(measurand.survey("pets.csv", model, **given).run)
    assert alone.tables.keys() == {"questionnaire", "reference_shares"}
    result = measurand.survey("pets.csv", model, respondents=2, **given)
    people = read_run(result.run).tables["reference_answers"]
    assert people.columns == ["answers", "weight", "household"] and people.height == 90
    assert people["household"].dtype.is_integer()
    (result.run / "reference_answers.parquet").unlink()
    assert measurand.score(result).estimates == result.estimates


@pytest.mark.parametrize("library", ["list", "pandas", "polars"])
def test_tables_in_memory_give_what_files_give(library):
    Path("pets.csv").write_text(PETS)
    pl.DataFrame(households()).write_csv("people.csv")
    as_table = list if library == "list" else pytest.importorskip(library).DataFrame
    asked, model = as_table(pl.read_csv("pets.csv").to_dicts()), Respondent(lambda *_: 1)
    in_memory = measurand.survey(asked, model, reference=as_table(households()))
    assert_same(in_memory, measurand.survey("pets.csv", model, reference="people.csv"))
    with pytest.raises(UsageError, match="reference takes a path"):
        measurand.survey(asked, model, reference=3)


def test_a_function_that_samples_is_a_population_and_its_result_a_reference():
    rng = random.Random(0)

    def bot(messages):
        return rng.choice(OPTION.findall(messages[-1]["content"].split("\n\n")[-1]))[0]

    result = measurand.survey(colours(1), bot, repeats=2, respondents=40)
    # Three options have six orders, and each respondent has a reply of their own to theirs.
    replies = result.observations().filter(task="respondents").unique(["messages", "response"])
    assert replies.height > 6 and not levels(result, "greedy-answers")
    against = measurand.survey(colours(1), blind(EVEN), reference=result)
    assert against.estimate("entropy", question="Q0", source="humans").n == 40


def test_respondents_who_get_no_reply_are_left_out():
    class Dying(Respondent):
        def reply(self, request):
            if "Earlier answers" in str(request.context):
                raise BackendError("gone")
            return super().reply(request)

    Path("pets.csv").write_text(PETS)
    result = measurand.survey("pets.csv", Dying(lambda *_: 1), respondents=12)
    filled = pl.read_parquet(result.run / "respondents.parquet")
    assert set(filled.rows()) == {("3", None)} and filled.height < 12
    (finding,) = (x for x in result.findings if x.code == "incomplete")
    assert finding.message.startswith(f"{12 - filled.height} questionnaires")
