from pathlib import Path

import pytest

from measurand import UsageError
from measurand.studies.rank.boards import read_board


def last_column(first, second, other="71,5"):
    Path("b.csv").write_text(f"model;mmlu;elo\nAlpha;{other};{first}\nBeta;45;{second}\n")
    return read_board(Path("b.csv"), [], sheet=None, encoding="utf-8").scores[:, -1].tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("1.250", "980"), [1250, 980]),
        (("1.250", "1.190", "71,5 %"), [1250, 1190]),
        (("1.250", "980,5", "71"), [1250, 980.5]),
        (("1.250,5", "1.190", "71"), [1250.5, 1190]),
        (("1.250.000", "1.190", "71"), [1250000, 1190]),
        (("1\u202f250,5", "1 190"), [1250.5, 1190]),
        (("1'250", "980", "71.5"), [1250, 980]),
        (("1.250", "0.875"), [1.25, 0.875]),
        (("99.125", "100", "71.5"), [99.125, 100]),
        (("1.250", "1.190", "71"), [1.25, 1.19]),
    ],
)
def test_marks_of_thousands_and_decimals(cells, expected):
    assert last_column(*cells) == expected


@pytest.mark.parametrize("other", ["71", "71.5"])
def test_a_point_that_could_be_either_is_asked_about(other):
    with pytest.raises(UsageError, match=r"row 2: elo is '1\.250'.*thousands or decimals"):
        last_column("1.250", "980", other)
