"""rank: a leaderboard, and how arbitrary it is. Needs no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from measurand.api.saving import paths_of
from measurand.api.tabular import finished
from measurand.core.errors import UsageError, unknown
from measurand.core.hashes import digest
from measurand.core.phrases import counted, some
from measurand.core.records import Result
from measurand.core.settings import checked, names_in
from measurand.core.storage import Location
from measurand.files.tables import key
from measurand.studies.rank.analysis import analyse
from measurand.studies.rank.boards import prepared, read_board
from measurand.studies.rank.columns import without_copies
from measurand.studies.rank.results import is_results, read_results


def rank(
    sources: Location | Sequence[Location],
    *,
    ordinal: bool = False,
    lower: str | Sequence[str] = (),
    leave_out: str | Sequence[str] = (),
    distinct: bool = False,
    epsilon: float = 0.01,
    top: int | None = None,
    readout: str | None = None,
    metric: str = "accuracy",
    seed: int = 1234,
    sheet: str | None = None,
    encoding: str = "utf-8",
    out: Location | None = None,
) -> Result:
    """Rank the models of each table. Run folders and lm-eval's results together make one table.

    `lower` names the tasks where less is better. `details["tables"]` holds the witnesses.
    """
    paths, lower, leave_out = (
        paths_of(sources, "table or run"),
        names_in(lower),
        names_in(leave_out),
    )
    if not 0 < epsilon < 1 or (top is not None and top < 2):
        raise UsageError("--epsilon must be between 0 and 1, and --top at least 2.")
    runs = [path for path in paths if is_results(path)]
    files = [path for path in paths if path not in runs]
    if not runs and (readout or metric != "accuracy"):
        raise UsageError("--readout and --metric choose among a run's scores, and a table has one.")
    boards = [read_board(path, leave_out, sheet=sheet, encoding=encoding) for path in files]
    uses = Counter(board.name for board in boards)
    boards = [
        replace(b, name=str(p)) if uses[b.name] > 1 else b
        for b, p in zip(boards, files, strict=True)
    ]
    boards += [read_results(runs, readout, metric)] if runs else []
    tasks = {key(task): task for board in boards for task in board.tasks}
    for name in (name for name in (*lower, *leave_out) if key(name) not in tasks):
        raise unknown("task", name, tasks.values())
    boards = [prepared(board, lower, leave_out) for board in boards]
    boards = list(map(without_copies, boards)) if distinct else boards
    found = analyse(
        boards, ordinal=ordinal, epsilon=epsilon, top=top, seed=checked({"seed": seed}).seed
    )
    first, *more = found.details["tables"]
    how = (
        []
        if more
        else [f"{counted(first['models'], 'model')} on {counted(len(first['tasks']), 'task')}"]
    )
    ways = {table["ranked_by"] for table in found.details["tables"]}
    how += [f"by mean, with label noise at epsilon {epsilon:g}"] * ("mean" in ways)
    how += ["by wins, with models added"] * ("wins" in ways)
    if flipped := sorted({task for board in boards for task in board.lower}):
        how.append(f"with {some(flipped)} negated")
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
    given = {"sources": list(map(str, paths)), "ordinal": ordinal, "epsilon": epsilon, "top": top}
    given |= {"seed": seed, "data_hash": digest(cells.rows())}
    title = counted(len(boards), "leaderboard") if more else f"The ranking of {first['name']}"
    return finished(found, title, "; ".join(how), None, cells, given, out)
