import numpy as np
import pytest
from scipy.stats import lognorm, quantile_test

from measurand.stats.quantiles import quantile


@pytest.mark.parametrize(("n", "share"), [(6, 0.5), (25, 0.5), (72, 0.95), (400, 0.95)])
def test_the_interval_is_scipys(n, share):
    values = np.random.default_rng(n).lognormal(size=n)
    found = quantile(values, share)
    assert (found.low, found.high) == tuple(quantile_test(values, p=share).confidence_interval())
    assert (found.value, found.n) == (np.quantile(values, share), n)


@pytest.mark.parametrize(("n", "share"), [(1, 0.5), (5, 0.5), (71, 0.95)])
def test_too_few_values_have_no_interval(n, share):
    found = quantile(range(n), share)
    assert found.value is not None and (found.low, found.high) == (None, None)


@pytest.mark.parametrize("share", [0.5, 0.95])
def test_the_interval_covers_a_skewed_distributions_quantile(share):
    samples, truth = np.random.default_rng(0).lognormal(size=(2000, 150)), lognorm.ppf(share, 1)
    intervals = [quantile(sample, share) for sample in samples]
    assert 0.94 < np.mean([x.low <= truth <= x.high for x in intervals]) < 0.995
