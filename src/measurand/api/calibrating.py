"""calibration: how good a file's probabilities are."""

from dataclasses import replace

import numpy as np
import polars as pl

from measurand.api.tabular import finished
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Finding, Result
from measurand.core.settings import checked
from measurand.core.storage import Location
from measurand.files.frames import ROW, read_frame
from measurand.files.sources import path_of
from measurand.runs import folder
from measurand.studies.risk.analysis import analyse
from measurand.studies.risk.problem import read_groups, read_labels


def calibration(
    file: Location,
    *,
    score: str = "score",
    label: str = "label",
    positive: str | None = None,
    by: str | None = None,
    threshold: float = 0.5,
    seed: int = 1234,
    sheet: str | None = None,
    encoding: str = "utf-8",
    out: Location | None = None,
) -> Result:
    """Hold the probabilities in the column `score` against the outcomes in `label`.

    `file` may be a folder that `risk` wrote. `by` is a column of groups.
    """
    check_threshold(threshold)
    path = path_of(file)
    path = path / folder.SCORES if path.is_dir() else path
    frame = read_frame(path, filter(None, [score, label, by]), sheet=sheet, encoding=encoding)
    column, outcome = (frame.need(n, flag=f) for n, f in ((score, "--score"), (label, "--label")))
    values = frame.numbers(column)
    frame.reject(~values.is_between(0, 1).fill_null(True), column, "and must be from 0 to 1")
    scores, labels = values.to_numpy(), read_labels(frame, outcome, positive)
    if (absent := int(np.isnan(scores + labels).sum())) == len(scores):
        raise UsageError(f"No row of {path} has both {column} and {outcome}.")
    groups = read_groups(frame, by, {})
    found = analyse(
        "calibration",
        scores,
        labels,
        groups,
        {},
        threshold=threshold,
        seed=checked({"seed": seed}).seed,
    )
    if absent:
        message = (
            f"{absent:,} of {len(scores):,} rows lack a score or an outcome, and are left out."
        )
        found = replace(found, findings=(*found.findings, Finding("missing", "warn", {}, message)))
    columns = {"row": frame.text(ROW), "score": scores, "label": labels, "group": groups}
    given = {"score": score, "label": label, "positive": positive, "by": by, "seed": seed}
    how = f"{counted(len(scores) - absent, 'row')}, decided at {threshold:g}"
    table, title = (
        pl.DataFrame(columns, nan_to_null=True),
        f"{column} against {outcome}, in {path.name}",
    )
    return finished(found, title, how, path, table, given | {"threshold": threshold}, out)


def check_threshold(threshold: float) -> None:
    # A fitted threshold lies just above the scores where deciding nothing is best.
    if not 0 <= threshold <= np.nextafter(1, 2):
        raise UsageError(f"--threshold {threshold} must be from 0 to 1.")
