import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve

from measurand.stats import debiasing
from measurand.stats.calibration import calibration_error, reliability


def test_bins_and_their_error_follow_scikit_learn():
    rng = np.random.default_rng(0)
    stated = rng.random(500)
    happened = rng.random(500) < stated**2
    rates, means = calibration_curve(happened, stated, n_bins=10)
    bins = reliability(stated, happened)
    assert [b.outcome.value for b in bins] == pytest.approx(rates)
    assert [b.confidence for b in bins] == pytest.approx(means)
    expected = np.abs(rates - means) @ np.histogram(stated, 10, (0, 1))[0] / 500
    assert calibration_error(stated, happened, rng=rng)(0.05).value == pytest.approx(expected)


@pytest.mark.parametrize("gap", [0, 0.15])
def test_the_calibration_errors_interval_is_cautious(gap):
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        stated = rng.uniform(0.25, 1, 200)
        found = calibration_error(stated, rng.random(200) < stated - gap, rng=rng)(0.05)
        covered.append(found.low <= gap <= found.high)
    assert np.mean(covered) >= 0.93


def test_pride_and_division_undo_a_prior_over_positions():
    rng = np.random.default_rng(0)
    belief, prior = rng.normal(size=(20, 4)), np.log([0.6, 0.2, 0.15, 0.05])
    rotations = [[belief[:, i] + prior[(i - r) % 4] for i in range(4)] for r in range(4)]
    logprobs, held = np.transpose(rotations, (2, 0, 1)), np.arange(20) < 2
    assert debiasing.pride(logprobs, held)[~held] == pytest.approx(softmax(belief, 1)[~held])
    assert debiasing.divided(logprobs[:, 0], prior) == pytest.approx(softmax(belief, 1))
    assert debiasing.rotation_average(logprobs) == pytest.approx(softmax(logprobs, 2).mean(1))


def test_labels_with_no_probability_give_no_nan():
    never = np.array([[0.0, -np.inf]])
    assert debiasing.credit(debiasing.divided(never, never), np.array([0])) == [0.5]
