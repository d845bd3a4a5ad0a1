import pytest

from measurand.analysis.checks import TOLERANCES, Check, change, conclude, share


def level(ones, n, *, others=0, size=share):
    def check(values):
        return Check("unreadable", {}, [size(values, lambda found: "")], "")

    checks = [check([1] * ones + [0] * (n - ones)), *[check([0] * n)] * others]
    return conclude(checks, TOLERANCES)[0].level


# Wilson's bounds against the tolerance of 0.10: 4 of 100 reach 0.098, 5 reach 0.112, and 16 start
# at 0.101.
@pytest.mark.parametrize(
    ("ones", "n", "expected"),
    [(4, 100, "pass"), (5, 100, "undetermined"), (15, 100, "warn"), (16, 100, "fail")],
)
def test_levels_follow_the_interval(ones, n, expected):
    assert level(ones, n) == expected


def test_many_checks_make_a_fail_harder_and_leave_a_pass_alone():
    assert level(16, 100, others=30) == "warn" and level(25, 100, others=30) == "fail"
    assert level(4, 100, others=30) == "pass"


def test_no_data_and_little_data_never_pass():
    assert level(0, 0) == level(0, 10) == level(0, 10, size=change) == "undetermined"
