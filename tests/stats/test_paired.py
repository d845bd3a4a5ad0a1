import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test

from measurand.stats.intervals import bounded_mean, mean_difference
from measurand.stats.paired import detectable_difference, holm, paired_p_value

SIMULATIONS = 2000


def p_value(differences):
    return paired_p_value(differences, rng=np.random.default_rng(0))


@pytest.mark.parametrize(("up", "down"), [(11, 1), (0, 5), (7, 7), (300, 340)])
def test_mcnemar_is_scipys_binomial_test(up, down):
    assert p_value([1] * up + [-1] * down + [0] * 9) == pytest.approx(
        binomtest(up, up + down).pvalue
    )


def test_partial_credit_gets_scipys_sign_flip_test():
    data = np.array([0.25, 0.5, -0.25, 1, 0.75, 0.25, -0.5, 0.5, 0.25, 0])
    exact = permutation_test((data,), np.sum, permutation_type="samples", n_resamples=np.inf)
    assert p_value(data) == pytest.approx(exact.pvalue, abs=0.01)
    assert p_value([0, 0]) == 1 and p_value([]) is None


def test_holm_by_its_definition():
    # The smallest is multiplied by 4, the next by 3, and so on, and none may fall below the last.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1, 1]


@pytest.mark.parametrize(("n", "differing"), [(100, 12), (100, 0), (400, 160)])
def test_the_detectable_difference_is_found_four_times_in_five(n, differing):
    smallest = detectable_difference([1] * differing + [0] * (n - differing))
    apart = max(differing / n, smallest)
    chances = [(apart + smallest) / 2, (apart - smallest) / 2, 1 - apart]
    draws = np.random.default_rng(0).multinomial(n, chances, SIMULATIONS)
    found = [p_value([1] * up + [-1] * down + [0]) < 0.05 for up, down, _ in draws]
    assert np.mean(found) == pytest.approx(0.8, abs=0.03)


def test_five_items_can_detect_nothing():
    assert detectable_difference([1] * 5) is None


@pytest.mark.parametrize("n", [200, 1000])
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.7, 0.9])
def test_rates_and_paired_changes_cover_93_to_97_percent(n, rate):
    rng = np.random.default_rng(1)
    before = rng.random((SIMULATIONS, n)) < rate
    # A variant redraws 40% of the items, at a slightly lower rate.
    after = np.where(rng.random(before.shape) < 0.4, rng.random(before.shape) < rate - 0.05, before)
    for truth, found in (
        (rate, map(bounded_mean, before)),
        (-0.02, map(mean_difference, after.astype(int) - before)),
    ):
        assert 0.93 <= np.mean([one.low <= truth <= one.high for one in found]) <= 0.97
