import csv
import json
import re
import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

import measurand
from measurand import UsageError
from measurand.answers.probability import read_probability
from measurand.core.errors import BackendError
from measurand.core.settings import Settings
from measurand.studies.risk import baselines
from measurand.studies.risk.analysis import analyse
from measurand.studies.risk.loading import PredictionOptions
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


def written_forecast(messages):
    """A plain function, which will not say above 0.9."""
    known = chance(messages[-1]["content"])
    return f"Probability: {known}" if known < 0.9 else "Who can say?"


def numbers(result):
    return {(e.name, *e.by.items()): (e.value, e.low, e.high, e.n) for e in result.estimates}


def assert_same_numbers(result, expected):
    assert numbers(result) == {key: approx(x) for key, x in numbers(expected).items()}


def test_a_dry_run_asks_nothing_and_gives_a_cost():
    prompts = 2 * days(30)["cloud"].n_unique()
    result = measurand.risk("days.csv", model := forecaster(), **ASK, dry_run=True, write="all.csv")
    assert result.details["cost"]["requests"] == prompts and not model.asked
    assert not Path("runs").exists() and not Path("all.csv").exists()
    assert (
        "cloud: " in measurand.risk("days.csv", **ASK, dry_run=True).details["prompts"][0]["text"]
    )


@pytest.mark.parametrize("readout", ["first-token", "number"])
def test_a_run_is_repeated_and_then_scored_without_its_file(readout):
    table = days(150).with_columns(town=pl.Series(["Oslo", "Bergen"] * 75))
    table.write_csv("days.csv")
    model = forecaster(pull=2) if readout == "first-token" else written_forecast
    result = measurand.risk("days.csv", model, **ASK, by="town", readout=readout, sample=60)
    assert result.estimate("auc").value == approx(
        roc_auc_score(*scores_of(result).drop_nulls("score").select("label", "score"))
    )
    assert result.estimate("auc", source="boosted").n == result.estimate("auc").n
    assert levels(measurand.rerun(result, model=model), "not-reproduced") == ["pass"]
    Path("days.csv").unlink()
    assert_same_numbers(again := measurand.score(result), result)
    assert scores_of(again).equals(scores_of(result))


def test_a_repeat_asks_about_every_row_that_write_asked_about(monkeypatch):
    monkeypatch.setattr("measurand.studies.risk.design.USUAL_SAMPLE", 10)
    days(15)
    result = measurand.risk("days.csv", model := forecaster(), **ASK, write="all.csv")
    assert measurand.rerun(result, model=model).observations()["item"].n_unique() == 15


def test_shuffled_rows_give_the_same_numbers():
    days(120)
    result = measurand.risk("days.csv", forecaster(pull=3), **ASK, sample=50)
    run = result.record
    shuffled = replace(
        run,
        observations=run.observations.sample(fraction=1, shuffle=True, seed=0),
        tables={k: x.sample(fraction=1, shuffle=True, seed=1) for k, x in run.tables.items()},
    )
    assert_same_numbers(analysis := analyse(shuffled), result)
    assert analysis.tables["scores"].equals(scores_of(result))


def test_a_run_keeps_only_the_rows_that_its_baselines_need(monkeypatch):
    monkeypatch.setattr(baselines, "MOST_ROWS", 100)
    days()
    result = measurand.risk("days.csv", forecaster(), **ASK, sample=40)
    training = pl.read_parquet(result.run / "training.parquet")
    assert training.height == 140 and pl.String not in training.dtypes
    assert "fitted on 100 other rows" in result.details["about"]["subtitle"]


MEMBERS = [
    {"visits": 3, "fee": 0.1, "paid": True, "plan": "gold", "left": False},
    {"visits": None, "fee": 29.0, "paid": False, "plan": None, "left": True},
    {"visits": 12, "fee": None, "paid": None, "plan": "basic", "left": None},
]


@pytest.mark.parametrize("kind", ["dicts", "pandas", "polars", "dataset"])
def test_rows_in_memory_give_the_prompts_of_their_csv(kind):
    if kind == "polars":
        rows = pl.DataFrame(MEMBERS).cast({"fee": pl.Float32})
        rows.write_csv("members.csv")
    elif kind == "pandas":
        rows = pd.DataFrame(MEMBERS).astype({"fee": "float32"})
        rows.to_csv("members.csv", index=False)
    else:
        rows = MEMBERS
        if kind == "dataset":
            rows = pytest.importorskip("datasets").Dataset.from_list(MEMBERS)
        with Path("members.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([MEMBERS[0], *(row.values() for row in MEMBERS)])
    model, ask = Respondent(lambda *_: 1), {"question": "Will they leave?", "label": "left"}
    in_memory, in_file = (measurand.risk(x, model, **ask) for x in (rows, "members.csv"))
    prompts = [x.observations().select("prompt", "messages") for x in (in_memory, in_file)]
    assert prompts[0].equals(prompts[1]) and scores_of(in_memory)["label"].to_list() == [0, 1, None]
    assert "- visits: not recorded\n- fee: 29\n" in in_memory.observations()["question"][2]


def test_a_dictionary_may_be_rows():
    codes = pl.DataFrame({"variable": "sky", "code": [1, 2], "label": ["grey", "blue"]})
    result = measurand.risk([{"sky": 2}], question="Rain?", dictionary=codes, dry_run=True)
    assert "- sky: blue\n" in result.details["prompts"][0]["text"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"table": 7}, "table takes a path"),
        ({"positive": ["yes"]}, "positive takes"),
        ({"orders": 3}, "1 or 2"),
        ({"threshold": 2}, "from 0 to 1"),
        ({"question": None, "label": None, "task": "income", "positive": 0}, "its own positive"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_asked(given, cause):
    model = forecaster()
    with pytest.raises(UsageError, match=cause):
        measurand.risk(**{"table": days(5), "model": model, **ASK, **given})
    assert not model.asked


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
    request = PredictionOptions(task, dictionaries=dictionaries, year=year)
    return request.load(Path(table), states, Settings())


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


def test_the_classifier_takes_a_function_and_leaves_no_trace(capsys):
    scorer = measurand.RiskClassifier(written_forecast, question="Rain?", readout="number")
    X = [{"cloud": 70, "wind": float("nan")}, {"cloud": 20, "wind": 1.5}]
    assert scorer.fit(X, [True, False]).predict_proba(X)[:, 1] == approx([0.7, 0.2])
    assert not Path("runs").exists() and not capsys.readouterr().err
    with pytest.raises(BackendError, match="1 prompt got no reply"):
        scorer.predict_proba([{"cloud": None, "wind": 2}])
    with pytest.raises(UsageError, match="base_url"):
        scorer.set_params(options={"baseurl": "x"}).predict_proba(X)
    with pytest.raises(UsageError, match="features' names"):
        scorer.fit(np.ones((2, 2)), [0, 1])
