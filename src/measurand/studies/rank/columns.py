"""Columns that are no task of their own, or that point the wrong way."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from measurand.core.errors import UsageError
from measurand.core.phrases import counted, some
from measurand.core.records import Finding
from measurand.stats.debiasing import Floats
from measurand.stats.rankings import ranks
from measurand.studies.rank.boards import Board

_SUMMARY = re.compile(r"(?i)\W*(?:average|avg|mean|overall|total)(?: score)?\W*")
_FACT = re.compile(
    r"(?i)\W*(?:rank|#|no\.?|params?|parameters|size|year|date|votes|likes)(?: ?\(.*\))?\W*"
)
_COST = re.compile(r"(?i)\b(?:perplexity|ppl|loss|error|wer|cer|fid|latency|cost|price|rmse|mae)\b")
# A task that ranks the models this much against the rest is likely upside down.
OPPOSED = -0.5
LEAST_MODELS = 4


def _originals(board: Board) -> list[int]:
    """For each column, the first that has the same scores."""
    firsts: dict[bytes, int] = {}
    return [
        firsts.setdefault(column.tobytes(), index) for index, column in enumerate(board.scores.T)
    ]


def without_copies(board: Board) -> Board:
    if len(kept := sorted(set(_originals(board)))) < 2:
        raise UsageError(f"Every task of {board.name} has the same scores.")
    return replace(board, tasks=[board.tasks[i] for i in kept], scores=board.scores[:, kept])


def column_findings(board: Board, filled: Floats) -> Iterator[Finding]:
    originals = _originals(board)
    copies = {board.tasks[i]: board.tasks[first] for i, first in enumerate(originals) if first != i}
    if copies:
        copy, original = next(iter(copies.items()))
        message = (
            f"{len(copies):,} of {counted(len(board.tasks), 'column')} repeat another, as {copy} "
            f"does {original}. A copy weighs its task again, and lowers the diversity."
        )
        yield Finding("duplicate-tasks", "warn", {}, f"{message} Count each once with --distinct.")
    distinct = sorted(set(originals))
    names, complete = [board.tasks[i] for i in distinct], board.scores[:, distinct]
    complete = complete[~np.isnan(complete).any(axis=1)]
    if facts := [name for name in names if _FACT.fullmatch(name)]:
        message = f"{some(facts)} does not look like a score, and is counted as a task."
        yield Finding("not-tasks", "warn", {}, f"{message} Drop it with --leave-out.")
    summed = zip(names, _derived(complete), strict=True)
    derived = [name for name, is_sum in summed if is_sum or _SUMMARY.fullmatch(name)]
    if derived:
        message = f"{some(derived)} seems to sum up other columns, and is counted as a task."
        yield Finding("derived-tasks", "warn", {}, f"{message} Drop it with --leave-out.")
    if opposed := list(_opposed(board, filled)):
        message = f"{some(opposed)} ranks the models against the other tasks."
        yield Finding(
            "direction", "warn", {}, f"{message} If lower is better, say so with --lower."
        )
    tops = np.abs(filled).max(axis=0)
    if tops.max() > 20 * tops.min() > 0 and not np.isnan(board.scores).any():
        small, large = (board.tasks[i] for i in (tops.argmin(), tops.argmax()))
        message = (
            f"{large} reaches {tops.max():g} and {small} {tops.min():g}, so the mean ignores one."
        )
        yield Finding("unequal-scales", "warn", {}, f"{message} Rescale them, or use --ordinal.")


def _rounding(values: Floats) -> float:
    steps = (10.0**-places for places in range(7))
    return next((s for s in steps if np.abs(values / s - np.round(values / s)).max() < 1e-4), 1e-6)


def _derived(scores: Floats) -> list[bool]:
    """For each column, whether it is a mean or a sum of others, to within rounding."""
    m, n = scores.shape
    if m < LEAST_MODELS or n < 3:
        return [False] * n
    room = np.minimum(
        0.6 * np.array([_rounding(column) for column in scores.T]).max(), 0.02 * scores.std(axis=0)
    )
    rest = scores.sum(axis=1, keepdims=True) - scores
    errors = [np.sqrt(((total - scores) ** 2).mean(axis=0)) for total in (rest, rest / (n - 1))]
    if m >= n + LEAST_MODELS and scores.any():
        # One inverse gives every column's regression on the others.
        products = scores.T @ scores
        inverse = np.linalg.inv(products + 1e-13 * np.trace(products) * np.eye(n))
        weights = np.eye(n) - inverse / np.diag(inverse)
        error = np.sqrt(((scores @ weights - scores) ** 2).sum(axis=0) / (m - n + 1))
        # A part also follows from the whole and the other parts, but with negative weights.
        is_mix = (weights.min(axis=0) > -0.05) & ((weights > 0.01).sum(axis=0) > 1)
        errors.append(np.where(is_mix, error, np.inf))
    return list(map(bool, np.min(errors, axis=0) < room))


def _opposed(board: Board, filled: Floats) -> Iterator[str]:
    centred = ranks(filled.T) - (len(filled) + 1) / 2
    for task, task_ranks, rest in zip(
        board.tasks, centred, centred.sum(axis=0) - centred, strict=True
    ):
        agreement = task_ranks @ rest / (np.linalg.norm(task_ranks) * np.linalg.norm(rest) or 1)
        named = _COST.search(task.replace("_", " ")) and task not in board.lower
        if agreement < (0 if named else OPPOSED if len(filled) > LEAST_MODELS else -2):
            yield task
