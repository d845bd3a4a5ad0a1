import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from measurand.stats.intervals import (
    bootstrap_of_sums,
    bounded_mean,
    mean_difference,
    ratio_of_sums,
)


@pytest.mark.parametrize(("right", "n"), [(8, 10), (0, 10), (10, 10), (1, 1), (32, 100), (1, 5000)])
def test_zeros_and_ones_get_scipys_wilson_interval(right, n):
    ours = bounded_mean([1] * right + [0] * (n - right))
    theirs = binomtest(right, n).proportion_ci(method="wilson")
    assert (ours.value, ours.n) == (right / n, n)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=1e-9)


def test_values_that_never_vary_still_have_width():
    found = bounded_mean([0.25] * 50)
    assert found.low < 0.24 and found.high > 0.26


def test_no_data_is_undefined():
    for found in (bounded_mean([]), mean_difference([])):
        assert (found.value, found.low, found.high, found.n) == (None, None, None, 0)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("concentration", [0.2, 2, 50])
def test_coverage_with_four_correlated_rows_an_item(rate, concentration):
    rng = np.random.default_rng(0)
    chances = rng.beta(rate * concentration, (1 - rate) * concentration, size=(2000, 200))
    found = [bounded_mean(items) for items in rng.binomial(4, chances) / 4]
    assert 0.93 <= np.mean([one.low <= rate <= one.high for one in found]) <= 0.975


def test_paired_difference_follows_bonett_and_price():
    # Their formula for 11 and 1 discordant pairs of 100: one is added to each count.
    up, down = 12 / 102, 2 / 102
    half = 1.959964 * ((up + down - (up - down) ** 2) / 102) ** 0.5
    found = mean_difference([1] * 11 + [-1] + [0] * 88)
    assert found.value == pytest.approx(0.10)
    assert (found.low, found.high) == pytest.approx((up - down - half, up - down + half))


def test_a_ratio_over_equal_sizes_has_the_t_interval():
    values = [3.0, 9.0, 4.0, 7.0]
    found = ratio_of_sums(values, [2] * 4)
    expected = ttest_1samp(np.divide(values, 2), 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))
    assert ratio_of_sums([3], [2]).low is None


def test_the_bootstrap_of_a_ratio_agrees_with_the_delta_method():
    rng = np.random.default_rng(0)
    sizes = rng.integers(50, 500, 300)
    counts = np.stack([sizes * rng.normal(3, 0.5, 300), sizes], axis=1)
    drawn = bootstrap_of_sums(counts, lambda sums: sums[0] / sums[1], rng=rng)
    delta = ratio_of_sums(*counts.T)
    assert (drawn.low, drawn.high) == pytest.approx((delta.low, delta.high), abs=0.01)
