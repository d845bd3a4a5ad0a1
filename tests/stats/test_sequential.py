import math

import numpy as np
import pytest
from scipy.special import betaln

from measurand.stats.intervals import bounded_mean, mean_difference
from measurand.stats.sequential import (
    any_stopping_time,
    difference_bounds,
    evidence,
    is_mean_below,
    population_bounds,
)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (12, 1), (30, 50), (400, 330)])
def test_the_evidence_of_wins_and_losses_has_its_closed_form(wins, losses):
    exact = (wins + losses) * math.log(2) + betaln(10 + wins, 10 + losses) - betaln(10, 10)
    differences = np.array([1.0] * wins + [-1.0] * losses + [0.0] * 7)
    assert math.log(evidence(differences)) == pytest.approx(exact, abs=1e-6)


def test_the_interval_leaves_out_zero_just_when_the_evidence_suffices():
    for wins in range(10, 40):
        differences = np.array([1.0] * wins + [-1.0] * 5 + [0.0] * 50)
        assert (difference_bounds(differences, 0.05)[0] > 0) == (evidence(differences) >= 20)
        assert (difference_bounds(-differences, 0.05)[1] < 0) == (evidence(differences) >= 20)


@pytest.mark.parametrize("ones", [20, 250])
def test_a_mean_at_the_bound_is_seldom_called_below_it_at_any_time(ones):
    rng, population = np.random.default_rng(0), np.arange(500) < ones
    # The bet looks after every value. The last few are left out, since they would give it away.
    orders = (rng.permutation(population)[:350].astype(float) for _ in range(1000))
    assert sum(is_mean_below(x, ones / 500, 500, 0.05) for x in orders) <= 50


def test_the_whole_population_leaves_no_doubt():
    values = np.random.default_rng(0).random(40)
    assert population_bounds(values, 40, 0.05) == pytest.approx([values.mean()] * 2, abs=1e-3)
    low, high = population_bounds(values, 400, 0.05)
    assert low < values.mean() - 0.05 and high > values.mean() + 0.05


def test_intervals_hold_when_one_stops_as_soon_as_they_miss():
    rng, looks = np.random.default_rng(0), range(20, 2001, 60)

    def ever_misses(interval, values, truth):
        return any(not (x := interval(values[:n])).low <= truth <= x.high for n in looks)

    shares = (rng.random((300, 2000)) < 0.3).astype(float)
    changes = rng.choice([-1.0, 0, 1], (300, 2000), p=[0.05, 0.8, 0.15])
    assert np.mean([ever_misses(bounded_mean, x, 0.3) for x in shares]) > 0.2
    with any_stopping_time():
        assert np.mean([ever_misses(bounded_mean, x, 0.3) for x in shares]) <= 0.05
        assert np.mean([ever_misses(mean_difference, x, 0.1) for x in changes]) <= 0.05
