"""Columns that are no task of their own, or that point the wrong way."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from measurand.errors import UsageError
from measurand.records import Finding
from measurand.stats.debiasing import Floats
from measurand.stats.rankings import ranks
from measurand.studies.phrases import counted, some
from measurand.studies.rank.boards import Board

_SUMMARY = re.compile(r"(?i)\W*(?:average|avg|mean|overall|total|rank|#)(?: score)?\W*")
_COST = re.compile(r"(?i)\b(?:perplexity|ppl|loss|error|wer|cer|fid|latency|cost|price|rmse|mae)\b")
# A task that ranks the models this much against the rest is likely upside down.
OPPOSED = -0.5
LEAST_MODELS = 4


def _originals(board: Board) -> list[int]:
    """For each column, the first that has the same scores."""
    firsts: dict[bytes, int] = {}
    return [firsts.setdefault(own.tobytes(), index) for index, own in enumerate(board.scores.T)]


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
    derived = [n for i, n in enumerate(names) if _SUMMARY.fullmatch(n) or _is_derived(complete, i)]
    if derived:
        message = f"{some(derived)} seems to sum up other columns, and is counted as a task."
        yield Finding("derived-tasks", "warn", {}, f"{message} Drop it with --leave-out.")
    if opposed := list(_opposed(board, filled)):
        message = f"{some(opposed)} ranks the models against the other tasks."
        yield Finding(
            "direction", "warn", {}, f"{message} If lower is better, say so with --lower."
        )
    tops = np.abs(filled).max(axis=0)
    if tops.min() <= 1 and tops.max() > 10 and not np.isnan(board.scores).any():
        small, large = (board.tasks[i] for i in (tops.argmin(), tops.argmax()))
        message = (
            f"{small} stays within 1 and {large} reaches {tops.max():g}, so the mean ignores one."
        )
        yield Finding("unequal-scales", "warn", {}, f"{message} Rescale them, or use --ordinal.")


def _rounding(values: Floats) -> float:
    steps = (10.0**-places for places in range(7))
    return next((s for s in steps if np.abs(values / s - np.round(values / s)).max() < 1e-4), 1e-6)


def _is_derived(scores: Floats, index: int) -> bool:
    """Whether it is a mean or a sum of others, to within rounding."""
    target, others = scores[:, index], np.delete(scores, index, axis=1)
    if len(target) < LEAST_MODELS or others.shape[1] < 2 or not np.ptp(target):
        return False
    room = min(0.6 * max(map(_rounding, (target, others))), 0.02 * target.std())
    if any(
        np.sqrt(np.mean((own - target) ** 2)) <= room for own in (others.mean(1), others.sum(1))
    ):
        return True
    if len(target) < others.shape[1] + LEAST_MODELS:
        return False
    weights = np.linalg.lstsq(others, target)[0]
    error = np.sqrt(((others @ weights - target) ** 2).sum() / (len(target) - others.shape[1]))
    # A part also follows from the whole and the other parts, but with negative weights.
    return bool(error <= room and weights.min() > -0.05 and (weights > 0.01).sum() > 1)


def _opposed(board: Board, filled: Floats) -> Iterator[str]:
    centred = ranks(filled.T) - (len(filled) + 1) / 2
    for task, own in zip(board.tasks, centred, strict=True):
        rest = centred.sum(axis=0) - own
        agreement = own @ rest / (np.linalg.norm(own) * np.linalg.norm(rest) or 1)
        named = _COST.search(task.replace("_", " ")) and task not in board.lower
        if agreement < (0 if named else OPPOSED if len(filled) > LEAST_MODELS else -2):
            yield task
