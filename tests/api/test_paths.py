"""What a notebook holds is a result or a data frame, and the functions take paths."""

from functools import partial

import polars as pl
import pytest

import measurand
from tests.fakes import Fair, questions

CALLS = [
    measurand.arena_rate,
    measurand.compare,
    measurand.gate_freeze,
    measurand.health,
    measurand.judge,
    measurand.rank,
    measurand.rerun,
    measurand.score,
    measurand.write_report,
    partial(measurand.calibration, score="a", label="b"),
    partial(measurand.debias, human="a", judge="b"),
    *(
        partial(call, model=Fair())
        for call in (measurand.run, measurand.survey, measurand.personality, measurand.risk)
    ),
]


@pytest.mark.parametrize("call", CALLS)
def test_a_data_frame_is_refused_by_name(call):
    with pytest.raises(measurand.UsageError, match="Expected a path, and got a DataFrame"):
        call(pl.DataFrame({"a": [0.5], "b": [1]}))


def test_results_are_refused_and_their_folders_are_taken():
    results = [measurand.run(questions(), Fair(k), out=f"r{k}") for k in (0, 1)]
    with pytest.raises(measurand.UsageError, match=r"got a Result\. Give .* result\.run"):
        measurand.compare(results)
    assert measurand.compare(result.run for result in results).command == "compare"
