import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.marks_coverage import simulated
from measurand.stats.misclassification import clustered_share, corrected_accuracy


def test_a_share_has_scipys_wilson_interval_and_repeats_do_not_narrow_it():
    values, expected = np.arange(10) < 8, binomtest(8, 10).proportion_ci(method="wilson")
    for repeats in (1, 5):
        share = clustered_share(values.repeat(repeats), np.arange(10).repeat(repeats))
        assert (share.low, share.high) == pytest.approx(expected)


def test_the_estimate_weighs_each_verdicts_marks_by_its_share():
    accepted, marks = np.arange(100) < 60, np.full(100, np.nan)
    marks[:10], marks[60:64] = np.arange(10) < 9, [1, 0, 0, 0]
    value = corrected_accuracy(accepted, marks, np.arange(100)).value
    assert value == pytest.approx(0.6 * 0.9 + 0.4 * 0.25)


def test_marks_that_all_agree_leave_room_for_errors_that_were_not_drawn():
    accepted = np.arange(100_000) % 2 == 0
    marks = np.where(np.arange(100_000) < 40, accepted, np.nan)
    corrected = corrected_accuracy(accepted, marks, np.arange(100_000))
    assert corrected.value == 0.5 and corrected.low < 0.43 and corrected.high > 0.57


@pytest.mark.parametrize(
    ("missed", "accepted", "repeats"), [(0.15, 0.03, 1), (0.01, 0.01, 1), (0.1, 0.1, 4)]
)
def test_the_interval_covers(missed, accepted, repeats):
    covered, _ = simulated(0.7, missed, accepted, items=400, repeats=repeats, marks=60, draws=400)
    assert covered >= 0.93
