"""The parts of a page: one for each run folder, and for each model of another tool's results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from measurand.core.records import Result, Run
from measurand.report.html import Part
from measurand.report.view import Findings, Grid, View
from measurand.runs import folder
from measurand.runs.experiments import runs_in
from measurand.runs.folder import is_ours
from measurand.studies import study_that_shows
from measurand.studies.report.table import Scores


def folders_in(paths: Sequence[Path]) -> list[Path]:
    """Our run folders, each once. An experiment stands for its runs."""
    runs = (run for path in paths if is_ours(path) for run in runs_in(path) or [path])
    return list({run.resolve(): run for run in runs}.values())


def read_parts(folders: Sequence[Path]) -> list[Part]:
    uses = Counter(path.resolve().name for path in folders)
    return [
        _read_part(path, path.resolve().name if uses[path.resolve().name] == 1 else str(path))
        for path in folders
    ]


def _read_part(path: Path, name: str) -> Part:
    run = folder.read_run(path)
    result = replace(folder.read_result(path), record=run)
    return Part(name, study_that_shows(run.manifest).shown(result), result, run)


def imported_parts(scores: Scores) -> Iterator[Part]:
    for side in (side for side in scores.sides if not is_ours(Path(side.source))):
        assert scores.table is not None
        # Several files of one model may be one row, under another name than theirs.
        rows = [row["model"] for row in scores.table["rows"] if side.source in row["sources"]]
        model = side.name if side.name in rows or len(rows) != 1 else rows[0]
        estimates, grid = [x for x in scores.estimates if x.by["model"] == model], Grid(model)
        for estimate in estimates:
            grid.put(estimate.by["task"], estimate.name, estimate)
        notes = Findings([(note.by.get("task", ""), note) for note in side.notes])
        view = View(side.name, f"read from {side.source}", checks=[notes], tables=[grid])
        result = Result("report", tuple(estimates), tuple(side.notes), {})
        yield Part(side.name, view, result, Run({}, side.table))


def to_browse(part: Part) -> Part:
    """A table of scores alone has many rows, and nothing in them to read."""
    rows = part.run.observations
    if part.run.manifest or any(rows[x].replace("", None).count() for x in ("prompt", "response")):
        return part
    return replace(part, run=Run({}, pl.DataFrame()))
