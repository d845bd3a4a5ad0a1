import math

import numpy as np
import pytest
from scipy import stats
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from measurand.stats import fitting
from measurand.stats.scales import Scale

IDEALS = np.array(
    [s * math.log(v / 20) for v in (21, 22, 25, 30, 40, 60, 80, 120, 200) for s in (1, -1)]
)
T, SCALE, ALPHABET, ORDER, MAPPING, OPTIONS = np.meshgrid(
    IDEALS, range(4), *[(1, -1)] * 4, indexing="ij"
)
FACTORS, CORRECTED = ("scale", "alphabet", "order"), ("mapping", "option_order")


def statistics(margins):
    return Scale(margins, IDEALS, FACTORS, CORRECTED, 1e-3).statistics(np.random.default_rng(0))


@pytest.mark.parametrize(
    ("margins", "correlation", "ratios"),
    [
        # The six cases of ../shared/methods/readout-validation.md, computed there independently.
        (T, 1, {}),
        (T + MAPPING, 1, {"mapping": 0.8538}),
        (T + 0.5 * ORDER, 0.9197, {"order": 0.4269}),
        (np.where(ALPHABET > 0, T, 2 * T), 0.9487, {"alphabet": 0.3333}),
        (5 * np.sign(T), 0.7632, {}),
        (np.tanh(T), 0.9708, {}),
    ],
)
def test_the_synthetic_cases_to_four_decimals(margins, correlation, ratios):
    found = statistics(margins)
    assert round(found["ratio_correlation", ""].value, 4) == correlation
    for factor in (*FACTORS, *CORRECTED):
        assert round(found["nuisance_ratio", factor].value, 4) == ratios.get(factor, 0)


def test_the_line_and_the_correlations_are_scipys():
    margins = 2 * T + 1 + np.random.default_rng(1).normal(size=T.shape)
    found, c, t = statistics(margins), margins.mean(axis=(4, 5)), T[..., 0, 0]
    line = stats.linregress(t.ravel(), c.ravel())
    expected = {
        ("slope", ""): line.slope,
        ("intercept", ""): line.intercept,
        ("cross_correlation", "order"): stats.pearsonr(c[..., 0].ravel(), c[..., 1].ravel())[0],
        ("within_sign_correlation", "negative"): stats.pearsonr(c[t < 0], t[t < 0])[0],
    }
    for key, value in expected.items():
        assert found[key].value == pytest.approx(value) and found[key].low < value < found[key].high
    assert round(statistics(T)["signal", ""].value, 4) == 1.1713


def test_a_nuisance_that_cancels_in_the_grand_mean_is_still_seen():
    assert statistics(T + ORDER * np.sign(T))["nuisance_ratio", "order"].value > 0.8


def test_a_flat_or_saturated_margin_has_no_correlation_to_give():
    assert statistics(1e-6 * T)["ratio_correlation", ""].value is None
    assert statistics(5 * np.sign(T))["within_sign_correlation", "positive"].value is None


def test_accuracy_is_of_the_160_clear_measurements_and_zero_is_wrong():
    scale = Scale(T, IDEALS, FACTORS, CORRECTED, 1e-3)
    corrected = scale.corrected.copy()
    corrected[-1, 0, 0, 0], corrected[0] = 0, -9
    found = scale.accuracy(corrected, 0.693)
    assert (found.value, found.n) == (159 / 160, 10) and found.low < 0.9


def test_isotonic_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=80).round(1), np.linspace(-4, 4, 50)
    y = x + rng.normal(size=80)
    expected = IsotonicRegression(out_of_bounds="clip").fit(x, y).predict(new)
    assert np.interp(new, *fitting.isotonic(x, y)) == pytest.approx(expected)


def test_ridge_and_its_penalty_are_scikit_learns():
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(60, 30)) * rng.uniform(1, 9, 30), np.arange(60) % 6
    y, z = x[:, 0] + rng.normal(size=60), x / x.std(axis=0)
    weights, intercept, penalty = fitting.ridge(x, y, groups)

    def error(alpha):
        held = cross_val_predict(Ridge(alpha), z, y, groups=groups, cv=LeaveOneGroupOut())
        return ((held - y) ** 2).sum()

    assert penalty == min(fitting.PENALTIES * x.size, key=error)
    assert x @ weights + intercept == pytest.approx(Ridge(penalty).fit(z, y).predict(z))
