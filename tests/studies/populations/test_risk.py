import json
import re
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.model_selection import cross_val_score

import measurand
from measurand import UsageError
from measurand.answers.probability import read_probability
from measurand.api.problems import Asked
from measurand.core.settings import Settings
from tests.fakes import Says, failing, levels
from tests.respondents import Respondent, text_of

ASK = {"question": "Will it rain?", "label": "rained"}


def days(count=600):
    rng = np.random.default_rng(0)
    cloud = rng.integers(5, 96, count)
    rained = np.where(rng.random(count) * 100 < cloud, "yes", "no")
    table = pl.DataFrame({"id": range(count), "cloud": cloud, "town": "Oslo", "rained": rained})
    table.write_csv("days.csv")
    return table


def chance(text):
    return int(re.findall(r"cloud: (\d+)", text)[-1]) / 100


def forecaster(pull=1):
    def weigh(text, label, place, option):
        return (chance(text) if option == "Yes" else 1 - chance(text)) * (
            pull if label == "A" else 1
        )

    return Respondent(weigh)


def scores_of(result):
    return pl.read_parquet(result.run / "scores.parquet")


def test_a_true_forecaster_is_recovered_and_never_sees_the_outcome():
    table, model = days(), forecaster()
    result = measurand.risk("days.csv", model, **ASK, write="all.csv")
    assert pl.read_csv("all.csv")["score"].to_numpy() == approx(table["cloud"].to_numpy() / 100)
    assert not any(re.search("rained|id:", text_of(request)) for request in model.asked)
    assert not failing(result) and levels(result, "order-bias") == ["pass"]
    auc = result.estimate("auc").value
    assert result.estimate("auc", source="logistic").value == approx(auc, abs=0.01)
    assert result.estimate("auc", source="boosted").value == approx(auc, abs=0.04)
    assert measurand.calibration(result.run).estimate("ece").value == result.estimate("ece").value


def test_a_pull_towards_a_shows_as_a_gap_between_the_orders():
    days()
    result = measurand.risk("days.csv", forecaster(pull=5), **ASK, sample=100)
    assert result.estimate("order_shift").value > 0.4 and "order-bias" in failing(result)
    assert "fitted on 500 other rows" in result.details["about"]["subtitle"]
    alone = measurand.risk("days.csv", forecaster(pull=5), **ASK, sample=100, orders=1)
    assert scores_of(alone)["score"].to_list() == approx(
        scores_of(result)["score_no_first"].to_list()
    )


def test_baselines_do_not_learn_the_rows_that_they_score():
    table = days(300).with_columns(pl.col("rained").shuffle(0), town=pl.col("id").cast(str) + "x")
    table.write_csv("days.csv")
    result = measurand.risk("days.csv", forecaster(), **ASK)
    for source in ("logistic", "boosted"):
        assert result.estimate("auc", source=source).value < 0.6


@pytest.mark.parametrize("chat", [True, False])
def test_shots_are_other_rows_with_their_outcomes(chat):
    Path("days.csv").write_text(
        "cloud,rained\n" + "".join(f"{n},{int(n > 25)}\n" for n in range(10, 40))
    )
    model = forecaster()
    result = measurand.risk("days.csv", model, **ASK, shots=4, chat=chat)
    shots = re.findall(r"(?s)cloud: (\d+).*?Answer:\s+([AB])", text_of(model.asked[0]))
    assert [label for _, label in shots] == ["AB"[int(cloud) > 25] for cloud, _ in shots]
    scored = set((scores_of(result)["score"] * 100).round())
    assert len(shots) == 4 and scored == set(range(10, 40)) - {int(cloud) for cloud, _ in shots}


@pytest.mark.parametrize(
    ("readout", "form"),
    [("number", "{:02.0f}.\n"), ("reasoning", "It is 99% grey.\nProbability: {:.0f}%")],
)
def test_written_probabilities_and_failures_that_stay_missing(readout, form):
    cloud = days(100)["cloud"].to_numpy()

    def write(request):
        known = chance(text_of(request))
        return form.format(100 * known) if known < 0.8 else "Who can say?"

    result = measurand.risk("days.csv", Says(write), **ASK, readout=readout)
    expected = np.where(cloud < 80, cloud / 100, np.nan)
    assert scores_of(result)["score"].to_numpy() == approx(expected, nan_ok=True)
    assert result.estimate("brier").n == (cloud < 80).sum() and "unanswered" in failing(result)


def test_a_model_that_never_answers_has_no_metrics():
    days(30)
    result = measurand.risk("days.csv", Says(lambda _: "No idea."), **ASK, readout="reasoning")
    assert result.estimate("mean_probability").n == 0 and result.estimate("answer_rate").value == 0


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("0.35", 0.35),
        ("**85%**", 0.85),
        ("Probability: 0.2\nOn reflection,\n**Probability:** 0,7", 0.7),
        ("They earn $50,000, so the probability is about 0.65.", 0.65),
        ("At 45 years there is a 70 percent chance.", 0.7),
        ("<think>Probability: 0.9</think>Probability: .1", 0.1),
        ("Probability: 60-70%", None),
        ("Probability: 0.6 to 0.7", None),
        ("Probability: 1/3", None),
        ("Probability: 1 in 4", None),
        ("Probability: 73", None),
        ("Probability: -0.2", None),
        ("The probability is less than 0.5.", None),
        ("They have 1 child.", None),
        ("What moves the probability:\n1. Age is high.\nOverall the probability is 0.3.", 0.3),
        ("Probability:\n0.4", 0.4),
        ("Probability: 0.8\nAnswer: 1", 0.8),
        ("Base probability: 0.5. With her age, the final probability is 0.8.", 0.8),
        ("The chance of leaving is low as tenure is 1 month.", None),
        ("The probability that the answer is no is 0.9.", None),
    ],
)
def test_reading_a_probability(response, value):
    stated = read_probability(response).value
    assert (stated and float(stated)) == value


@pytest.mark.parametrize("response", ["The chance is 0.4 at first, but", "Probability: 0.7"])
def test_a_cut_off_response_states_nothing(response):
    assert read_probability(response, cut_off=True).status == "cut_off"


def census_problem(table, task=None, dictionaries=(), year=None, states=()):
    asked = Asked(task, None, None, None, None, (), None, dictionaries, year)
    return asked.load(table, states, Settings())


@pytest.mark.parametrize(
    "task", ["Income", "Employment", "PublicCoverage", "Mobility", "TravelTime"]
)
def test_the_census_tasks_match_the_reference(shared, task):
    folder = shared / "data/census"
    expected = json.loads((folder / "reference.json").read_text())["acs2011_persons.csv"][
        f"ACS{task}"
    ]
    theirs = json.loads((folder / "acs_tasks.json").read_text())["tasks"][f"ACS{task}"]
    codes = [folder / "pums_dictionary_2018.csv", folder / "pums_codes_2011.csv"]
    problem = census_problem(folder / "acs2011_persons.csv", f"ACS{task}", codes)
    assert (len(problem.labels), problem.labels.sum()) == (expected["n"], expected["n_positive"])
    assert problem.texts.width == len(theirs["features"]) and "2011" in problem.wording.context
    assert bool(problem.notes) == bool(expected["n_target_missing"])


@pytest.mark.parametrize("task", ["income", "public_coverage", "mobility"])
def test_filtered_census_files_load_as_they_are(shared, task):
    problem = census_problem(shared / f"data/census/acs2018_{task}.csv.gz")
    assert (problem.name, len(problem.labels)) == (f"acs-{task.replace('_', '-')}", 40_000)


def test_codes_of_another_year_are_refused_by_name(shared):
    folder = shared / "data/census"
    with pytest.raises(UsageError, match=r"row \d+: OCCP is '\d+', which the dictionary does not"):
        census_problem(
            folder / "acs2011_persons.csv", "income", [folder / "pums_dictionary_2018.csv"]
        )


@pytest.fixture
def bureau(shared, tmp_path, monkeypatch):
    """The Bureau's paths on loopback, with made-up people in two parts, as in its national file."""
    files, codes = (
        tmp_path / "site/data/pums/2018/1-Year",
        tmp_path / "site/tech_docs/pums/data_dict",
    )
    files.mkdir(parents=True), codes.mkdir(parents=True)
    shutil.copy(
        shared / "data/census/pums_dictionary_2018.csv", codes / "PUMS_Data_Dictionary_2018.csv"
    )
    header = "RT,PWGTP,AGEP,COW,SCHL,MAR,OCCP,POBP,RELP,WKHP,SEX,RAC1P,PINCP\n"
    with zipfile.ZipFile(files / "csv_pus.zip", "w") as archive:
        archive.writestr("psam_pusa.csv", f"{header}P,9,40,1,21,1,0010,039,00,40,2,1,090000\n")
        archive.writestr(
            "psam_pusb.csv",
            f"{header}P,9,5,,01,5,,039,02,,1,1,\nP,9,30,3,16,5,0020,006,01,9,1,2,900\n",
        )
    (files / "csv_pwy.zip").write_text("<html>Request rejected</html>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("MEASURAND_CENSUS_URL", f"http://127.0.0.1:{server.server_port}")
        yield tmp_path / "site"
        server.shutdown()


def test_census_files_are_downloaded_once(bureau):
    model = Respondent(lambda *_: 1)
    assert scores_of(measurand.risk("acs-income", model))["label"].to_list() == [1, 0]
    assert "- Born in: Ohio\n" in text_of(model.asked[0])
    shutil.rmtree(bureau)
    assert census_problem("acs-income").labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("state", "cause"), [("WY", "not a zip"), ("ZZ", "404"), ("../", "postal")]
)
def test_a_failed_download_names_its_cause_and_keeps_nothing(bureau, state, cause):
    with pytest.raises(UsageError, match=cause):
        census_problem("acs-income", states=[state])
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]


def test_the_classifier_works_in_scikit_learn():
    table = days(200).to_pandas()
    X, y = table[["cloud", "town"]], table["rained"]
    plain = measurand.RiskClassifier(forecaster(), question="Will it rain?").fit(X, y)
    assert plain.predict_proba(X[["town", "cloud"]])[:, 1] == approx(X["cloud"] / 100)
    assert plain.predict(X[X["cloud"] > 50]).tolist() == ["yes"] * (X["cloud"] > 50).sum()
    biased = measurand.RiskClassifier(
        forecaster(pull=20), question="Will it rain?", orders=1, shots=2
    )
    errors = [
        -cross_val_score(
            biased.set_params(calibrate=rows), X, y == "yes", scoring="neg_brier_score", cv=2
        ).mean()
        for rows in (0, 90)
    ]
    assert errors[1] < 0.22 < 0.3 < errors[0]


def test_the_classifier_does_not_guess():
    table = days(20)
    silent = measurand.RiskClassifier(Says(lambda _: "?"), question="Rain?", readout="number")
    silent.fit(table.select("cloud"), table["rained"])
    assert np.isnan(silent.predict_proba([{"cloud": 3}])).all()
    with pytest.raises(UsageError, match="no probability"):
        silent.predict([{"cloud": 3}])


def test_the_classifier_is_told_which_class_is_yes():
    X, y = [{"cloud": 90}, {"cloud": 20}], ["flood", "sun"]
    scorer = measurand.RiskClassifier(forecaster(), question="Rain?")
    with pytest.raises(UsageError, match="positive="):
        scorer.fit(X, y)
    with pytest.raises(UsageError, match="none missing"):
        scorer.fit(X, [1, np.nan])
    scorer.set_params(positive="flood").fit(X, y)
    assert scorer.predict_proba(X)[:, 0] == approx([0.9, 0.2]) and scorer.predict(X).tolist() == y
