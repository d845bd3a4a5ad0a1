import csv
import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import measurand
from measurand import UsageError
from measurand.core.errors import BackendError
from measurand.stats import distributions
from measurand.studies.survey.design import orders
from measurand.studies.survey.skip_rules import parse_rule
from tests.fakes import failing, levels
from tests.respondents import Respondent

SKEWED, EVEN = {"red": 0.9, "green": 0.05, "blue": 0.05}, {"red": 0.4, "green": 0.3, "blue": 0.3}


def colours(count=6):
    rows = "".join(f"Q{n},Colour {n}?,red|green|blue\n" for n in range(count))
    Path("colours.csv").write_text(f"id,text,options\n{rows}")
    return "colours.csv"


def shares(groups):
    rows = [
        f"{group},Q{n},{option},{share}"
        for group, own in groups.items()
        for n in range(6)
        for option, share in own.items()
    ]
    Path("shares.csv").write_text("\n".join(["group,question,code,share", *rows]))
    return "shares.csv"


def blind(chances):
    return Respondent(lambda text, label, place, option: chances[option])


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
    codes = {own["id"]: [option["code"] for option in own["options"]] for own in asked}
    for question, theirs in expected["model"].items():
        found = result.to_frame().filter(name="answer_share", question=question)
        adjusted = found.filter(pl.col("source").is_null())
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
        found = result.estimate("entropy", question=question, source="humans")
        assert found.value == approx(expected[question]["norm_entropy"], abs=1e-6)
    assert "weighted by PWGTP, clustered by SERIALNO" in result.details["about"]["subtitle"]


@pytest.mark.parametrize("most", [None, 3, 100])
def test_an_order_blind_model_is_recovered_exactly(most):
    result = measurand.survey(colours(), blind(SKEWED), orders=most)
    for option, share in SKEWED.items():
        found = result.estimate("answer_share", question="Q3", option=option)
        assert found.value == approx(share, abs=1e-12)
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


@pytest.mark.parametrize(("count", "most"), [(5, None), (5, 23), (7, 100), (4, 10), (3, 1)])
def test_every_option_stands_equally_in_each_place(count, most):
    found = orders(count, most, np.random.default_rng(0))
    assert found[0] == tuple(range(count)) and len(set(found)) == len(found)
    assert len(set(Counter(pair for order in found for pair in enumerate(order)).values())) == 1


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
