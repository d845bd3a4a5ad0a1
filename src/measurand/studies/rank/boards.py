"""A models-by-tasks table, from a wide file or a long one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from measurand.core.errors import UsageError
from measurand.core.phrases import some
from measurand.core.records import Finding
from measurand.files.frames import MISSING, Frame, read_frame
from measurand.files.sources import Source, stem_of
from measurand.files.tables import key
from measurand.stats.debiasing import Floats

MODEL, TASK = ("model", "model name", "system", "name"), ("task", "benchmark", "dataset")
SCORE = ("score", "value", "accuracy", "acc", "result")
_NUMBER = r"^[-+]?[\d.,]+([\s'\u2019]\d{3})*(,\d+)?([eE][-+]?\d+)?$"
MOST_MODELS, MOST_TASKS = 5000, 2000


@dataclass(frozen=True)
class Board:
    """`scores` are [models, tasks], with NaN for none. `lower` names tasks where less is better."""

    name: str
    models: list[str]
    tasks: list[str]
    scores: Floats
    lower: frozenset[str] = frozenset()
    notes: list[Finding] = field(default_factory=list)

    def noted(self, code: str, message: str) -> "Board":
        return replace(self, notes=[*self.notes, Finding(code, "warn", {}, message)])


def from_cells(name: str, cells: Iterable[tuple[str, str, float | None]]) -> Board:
    """Each cell is a model, a task and a score."""
    known = {(model, task): score for model, task, score in cells}
    models, tasks = (list(dict.fromkeys(pair[side] for pair in known)) for side in (0, 1))
    _check_size(name, len(models), len(tasks))
    scores = np.array([[known.get((m, t)) for t in tasks] for m in models], float)
    return Board(name, models, tasks, scores)


def _check_size(name: str, models: int, tasks: int) -> None:
    if models > MOST_MODELS or tasks > MOST_TASKS:
        raise UsageError(
            f"{name} has {models:,} models and {tasks:,} tasks. The limits are {MOST_MODELS:,} and "
            f"{MOST_TASKS:,}."
        )


def _bare_numbers(frame: Frame, column: str) -> Frame:
    """Papers write 85.3%, **85.3**, 85.3 ± 0.4, and a dash for no score."""
    texts = pl.col(column).str.replace(r"\s*(±|\+/-).*", "").str.strip_chars("*% \u00a0\u202f")
    texts = texts.str.replace("\u2212", "-").str.replace("^[-\u2013\u2014]+$", "")
    return replace(frame, cells=frame.cells.with_columns(texts))


def _is_text(frame: Frame, column: str) -> bool:
    texts = _bare_numbers(frame, column).text(column)
    texts = texts.filter(~texts.str.to_lowercase().is_in(MISSING))
    return bool(len(texts)) and not texts.str.contains(_NUMBER).any()


def read_board(
    path: Source, leave_out: Sequence[str], *, sheet: str | None, encoding: str
) -> Board:
    """Columns in `leave_out` need not hold numbers."""
    frame = read_frame(path, (*MODEL, *TASK, *SCORE), sheet=sheet, encoding=encoding)
    columns, name = frame.header.columns, stem_of(path)
    if len(set(columns)) < len(columns):
        twice = next(column for column in columns if columns.count(column) > 1)
        raise UsageError(f"{path} has several columns named {twice!r}. Rename one.")
    if not (
        model := frame.find(*MODEL, *TASK) or next((c for c in columns if _is_text(frame, c)), None)
    ):
        raise UsageError(f"{path} has no column of models' names. Give it the heading 'model'.")
    models = frame.names(model)
    task = frame.find(*TASK)
    if task and task != model and _is_text(frame, task):
        tasks, score = frame.names(task), frame.need("score", *SCORE)
        again = ~pl.DataFrame([models, tasks]).to_struct().is_first_distinct()
        frame.reject(again, task, "on which this model already has a score")
        return from_cells(
            name, zip(models, tasks, _bare_numbers(frame, score).numbers(score), strict=True)
        )
    frame.reject(~models.is_first_distinct(), model, "which is used twice")
    # A model card has a row for each task.
    is_card, size = model == task, (len(models), len(columns) - 1)
    _check_size(name, *(reversed(size) if is_card else size))
    unwanted = set(map(key, leave_out))
    texts = [c for c in columns if c != model and key(c) not in unwanted and _is_text(frame, c)]
    headings = [c for c in columns if c != model and c not in texts]
    scores = np.full((len(models), len(headings)), np.nan)
    for index, column in enumerate(headings):
        if key(column) not in unwanted:
            scores[:, index] = _bare_numbers(frame, column).numbers(column).to_numpy()
    rows = models.to_list()
    board = (
        Board(name, headings, rows, scores.T) if is_card else Board(name, rows, headings, scores)
    )
    return (
        board.noted("left-out", f"Not tasks, as they hold text: {some(texts)}.") if texts else board
    )


def prepared(board: Board, lower: Sequence[str], leave_out: Sequence[str]) -> Board:
    """With higher better in every column, and nothing empty."""
    lower_keys, unwanted = set(map(key, lower)), set(map(key, leave_out))
    flipped = {
        task
        for task in board.tasks
        if task in board.lower
        or key(task) in lower_keys
        or "\u2193" in task
        or "lowerisbetter" in key(task)
    }
    wanted = np.array([key(task) not in unwanted for task in board.tasks], bool)
    known = ~np.isnan(board.scores) & wanted
    rows, columns = known.any(axis=1), known.any(axis=0)
    if rows.sum() < 2 or columns.sum() < 2:
        raise UsageError(
            f"A ranking needs two models and two tasks, and {board.name} has scores of "
            f"{rows.sum()} on {columns.sum()}. For one task, use 'measurand compare'."
        )
    models, tasks = np.array(board.models, object), np.array(board.tasks, object)
    if empty := [*models[~rows], *tasks[wanted & ~columns]]:
        board = board.noted("left-out", f"Left out, with no scores: {some(empty)}.")
    scores = board.scores * [-1 if task in flipped else 1 for task in board.tasks]
    return replace(
        board,
        models=models[rows].tolist(),
        tasks=tasks[columns].tolist(),
        scores=scores[np.ix_(rows, columns)],
        lower=frozenset(flipped & set(tasks[columns])),
    )
