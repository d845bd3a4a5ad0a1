"""From the user's tables and runs to one table of scores, where higher is always better."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import polars as pl

from measurand.core.errors import UsageError, unknown
from measurand.core.hashes import digest
from measurand.files.sources import sources_of
from measurand.files.tables import key
from measurand.session.session import Session
from measurand.studies.rank.boards import Board, prepared, read_board
from measurand.studies.rank.columns import without_copies
from measurand.studies.rank.results import is_results, read_results


def read_boards(
    session: Session, given: object, leave_out: Sequence[str], readout: str | None, metric: str
) -> list[Board]:
    """A board for each table, and one for all the runs. No two have the same name."""
    sources, settings = sources_of(given, "table or run"), session.settings
    session.record(sources=list(map(str, sources)))
    runs = [x for x in sources if isinstance(x, Path) and is_results(x, settings)]
    tables = [source for source in sources if source not in runs]
    if not runs and (readout or metric != "accuracy"):
        raise UsageError("--readout and --metric choose among a run's scores, and a table has one.")
    boards = [
        read_board(table, leave_out, sheet=settings.sheet, encoding=settings.encoding)
        for table in tables
    ]
    if runs:
        boards.append(read_results(runs, readout, metric, settings))
    uses = Counter(board.name for board in boards)
    for index, table in enumerate(tables):
        if uses[boards[index].name] > 1:
            boards[index] = replace(boards[index], name=str(table))
    return boards


def selected(
    boards: Sequence[Board], lower: Sequence[str], leave_out: Sequence[str], *, distinct: bool
) -> list[Board]:
    tasks = {key(task): task for board in boards for task in board.tasks}
    for name in (*lower, *leave_out):
        if key(name) not in tasks:
            raise unknown("task", name, tasks.values())
    ready = [prepared(board, lower, leave_out) for board in boards]
    return list(map(without_copies, ready)) if distinct else ready


def stored(session: Session, boards: Sequence[Board]) -> pl.DataFrame:
    """A row for each cell. The manifest gets all else of the boards."""
    cells = pl.concat(
        pl.DataFrame(
            {
                "table": board.name,
                "model": [model for model in board.models for _ in board.tasks],
                "task": board.tasks * len(board.models),
                "score": board.scores.ravel(),
            },
            nan_to_null=True,
        )
        for board in boards
    )
    described = [
        {
            "name": board.name,
            "models": board.models,
            "tasks": board.tasks,
            "lower": sorted(board.lower),
            "notes": list(map(asdict, board.notes)),
        }
        for board in boards
    ]
    session.record(boards=described, data_hash=digest(cells.rows()))
    session.name_folder(boards[0].name)
    return cells
