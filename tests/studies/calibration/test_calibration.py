import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn import metrics

import measurand
from measurand import UsageError
from measurand.stats import risk
from measurand.stats.calibration import null_errors
from measurand.studies.calibration.analysis import analyse
from tests.fakes import failing, levels

THEIRS = {
    **{name: name for name in ("auc", "brier", "log_loss", "signed_error")},
    "accuracy": "accuracy_at_half",
    "ece": "ece_10_equal_width",
    "ece_quantile": "ece_10_quantile",
    "threshold": "threshold_min_fpr_plus_fnr",
}


def calibrate(scores, labels, **columns):
    pl.DataFrame({"score": scores, "label": labels, **columns}).write_csv("scores.csv")
    return measurand.calibration("scores.csv", by=next(iter(columns), None))


def world(n, seed=0):
    rng = np.random.default_rng(seed)
    return (chances := rng.beta(2, 2, n)), (rng.random(n) < chances).astype(int)


@pytest.mark.parametrize("task", ["income", "public_coverage", "mobility"])
@pytest.mark.parametrize("column", ["logistic", "boosted"])
def test_metrics_match_the_reference(shared, task, column):
    folder, name = shared / "data/census", f"baseline_scores_{task}.csv"
    expected = json.loads((folder / "reference.json").read_text())[name][column]
    result = measurand.calibration(folder / name, score=column, label="label", by="RAC1P")
    for ours, theirs in THEIRS.items():
        assert result.estimate(ours).value == approx(expected[theirs], abs=1e-6)
    assert {e.by["group"] for e in result.estimates if "group" in e.by} == set(expected["by_RAC1P"])
    for group, own in expected["by_RAC1P"].items():
        for ours in ("signed_error", "ece"):
            found = result.estimate(ours, group=group)
            assert (found.value, found.n) == approx((own[THEIRS[ours]], own["n"]), abs=1e-6)


def test_tied_and_certain_scores_match_scikit_learn():
    chances, labels = world(300)
    scores = (chances * 2).round() / 2
    result = calibrate(scores, labels)
    for name, theirs in {
        "auc": metrics.roc_auc_score(labels, scores),
        "log_loss": metrics.log_loss(labels, scores),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, scores >= 0.5),
        "precision": metrics.precision_score(labels, scores >= 0.5),
        "ece_quantile": abs(np.bincount(scores >= 0.5, labels - scores)).sum() / 300,
    }.items():
        assert result.estimate(name).value == approx(theirs)


def test_intervals_cover_and_the_null_holds_its_level():
    truth, rng, hits = world(1_000_000), np.random.default_rng(1), []
    exact = [risk.auc(*truth).value, risk.brier_skill(*truth).value]
    for seed in range(1, 401):
        scores, labels = world(150, seed)
        found = risk.auc(scores, labels), risk.brier_skill(scores, labels)
        ece = abs(np.bincount((scores * 10).astype(int), labels - scores)).sum() / 150
        usual = ece <= np.quantile(null_errors(scores, rng=rng), 0.95)
        hits.append([*(f.low <= x <= f.high for f, x in zip(found, exact, strict=True)), usual])
    assert np.mean(hits, axis=0) == approx([0.95] * 3, abs=0.03)


def test_true_probabilities_pass_and_overconfident_ones_are_mended():
    chances, labels = world(8000)
    assert {finding.level for finding in calibrate(chances, labels).findings} == {"pass"}
    result = calibrate(chances**4 / (chances**4 + (1 - chances) ** 4), labels)
    assert "miscalibration" in failing(result) and levels(result, "weak-ranking") == ["pass"]
    assert result.estimate("ece", source="recalibrated").value < 0.025
    assert result.details["recalibration"]["slope"] == approx(0.25, abs=0.03)


def test_the_base_rate_is_calibrated_and_useless():
    _, labels = world(2000)
    result = calibrate(np.full(2000, labels.mean()), labels)
    assert levels(result, "miscalibration") == ["pass"]
    assert failing(result) == {"weak-ranking", "low-skill"}


def test_a_fitted_threshold_is_not_judged_on_its_own_rows():
    found = []
    for seed in range(20):
        result = calibrate(world(60, seed)[0], world(60, seed + 99)[1])
        found.append(result.estimate("balanced_accuracy", source="fitted").value)
    # On its own rows, it would average about 0.58.
    assert np.mean(found) == approx(0.5, abs=0.035)


@pytest.mark.parametrize(("lift", "level"), [(0, "pass"), (0.15, "fail")])
def test_a_group_whose_scores_run_high(lift, level):
    chances, labels = world(12000)
    groups = np.array(["a", "b"] * 5950 + ["rare"] * 100)
    result = calibrate(np.minimum(1, chances + lift * (groups == "b")), labels, group=groups)
    assert levels(result, "group-gap") == [level]
    assert not any(found.by.get("group") == "rare" for found in result.estimates)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 3])
def test_one_outcome_leaves_ranking_undefined(count):
    result = calibrate([0.2] * count + [None], ["Yes"] * (count + 1), group=["a"] * (count + 1))
    assert result.estimate("auc").value is None and result.estimate("brier").n == count
    assert levels(result, "missing") == ["warn"]
    json.dumps(result.to_dict(), allow_nan=False)


def test_scores_may_be_percentages():
    result = calibrate(["25%", "87,5 %", "0.5"], [0, 1, 1])
    assert result.estimate("brier").value == pytest.approx((0.25**2 + 0.125**2 + 0.5**2) / 3)


@pytest.mark.parametrize(
    ("score", "label", "cause"),
    [(73, 1, "row 2: score is '73', and must be from 0 to 1"), (0.5, "won", "--positive")],
)
def test_bad_cells_are_named(score, label, cause):
    with pytest.raises(UsageError, match=cause):
        calibrate([score], [label])


@pytest.mark.parametrize(
    ("outcomes", "positive"),
    [
        ([2, 3, 3], 2),
        ([2.0, 3.0, 3.0], np.int64(2)),
        (["2.50", "3", "3"], 2.5),
        ([0, 1, 1], 0),
        ([0, 1, 1], False),
        ([True, False, False], 1),
        ([True, False, False], np.True_),
        (["No", "Yes", "Yes"], False),
    ],
)
def test_the_positive_outcome_may_be_a_number_or_a_bool(outcomes, positive):
    rows = [{"score": 0.5, "label": outcome} for outcome in [*outcomes, None]]
    result = measurand.calibration(rows, positive=positive, out="out")
    assert result.observations()["label"].to_list() == [1, 0, 0, None]


def test_a_frame_in_any_order_gives_the_numbers_of_its_file():
    chances, labels = world(200)
    in_file = calibrate(chances, labels, group=["a", "b"] * 100)
    result = measurand.calibration(pl.read_csv("scores.csv").to_pandas(), by="group")
    shuffled = result.observations().sample(fraction=1, shuffle=True, seed=0)
    analysis = analyse(replace(result.record, observations=shuffled))
    assert tuple(analysis.estimates) == result.estimates == in_file.estimates
    assert result.run is None
