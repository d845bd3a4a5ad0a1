import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from measurand.stats.regression import (
    SHARES,
    Changes,
    change_interval,
    detectable_drop,
    drop_p_values,
)

Shape = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "regression.py"))["Shape"]


def p_values(*family):
    return drop_p_values(family, rng=np.random.default_rng(0))


def whole(values, units=None):
    units = np.arange(len(values)) if units is None else units
    return Changes("whole", np.array(values, float), np.array(units))


@pytest.mark.parametrize(("worse", "better"), [(5, 0), (9, 2), (2, 9), (30, 18)])
def test_one_test_of_right_and_wrong_is_the_sign_test(worse, better):
    alone, adjusted = p_values(whole([-1] * worse + [1] * better + [0] * 20))
    expected = binomtest(worse, worse + better, alternative="greater").pvalue
    assert alone[0] == adjusted[0] == pytest.approx(expected, abs=0.004 if worse > 9 else 1e-12)


def test_a_cluster_counts_once():
    assert p_values(whole([-1] * 12, np.arange(12) // 4))[0][0] == 1 / 8


def test_the_adjustment_matches_its_slow_twin():
    values = np.array([-1, -0.5, -1, -0.25, 0.5, -1, 0.25])
    parts = [("whole", range(7)), ("task", range(4)), ("task", range(4, 7)), ("group", [0, 2, 5])]
    patterns = np.array(list(product((1, -1), repeat=7))) * values
    drops = np.array([-patterns[:, x].sum(1) / np.linalg.norm(values[x]) for _, x in parts])
    weighted = []
    for (scope, _), own in zip(parts, drops, strict=True):
        largest = drops[[x == scope for x, _ in parts]].max(0)
        weighted.append([np.mean(largest >= drop - 1e-9) / SHARES[scope] for drop in own])
    expected = [np.mean(np.min(weighted, axis=0) <= own[0] + 1e-9) for own in weighted]
    alone, adjusted = p_values(*(Changes(s, values[x], np.array(x)) for s, x in parts))
    assert adjusted == pytest.approx(np.maximum(alone, expected))


def test_items_that_all_agree_leave_room_for_a_drop():
    # binomtest(0, 100).proportion_ci(method="wilson").high
    assert change_interval(np.zeros(100)).low == pytest.approx(-0.0370, abs=1e-4)
    assert detectable_drop(np.zeros(4)) is None


@pytest.mark.slow
@pytest.mark.parametrize("shape", [Shape(120, 6, 10), Shape(120, 2, 3, 2, cluster=4)], ids=str)
def test_equal_models_are_seldom_called_and_the_stated_drop_is_mostly_found(shape):
    assert 0 < shape.called(500) <= 0.05
    assert 0.7 <= shape.called(200, shape.stated_drop()) <= 0.92


@pytest.mark.parametrize("design", [{}, {"is_sampled": False}, {"cluster": 10}], ids=str)
def test_a_drop_as_large_as_the_margin_seldom_passes(design):
    assert Shape(220, **design).passed_at(0.05, 500) <= 0.05
