"""Rankings of models by many tasks, after Zhang and Hardt (2024). Scores are [models, tasks]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA

# Neighbours this close are tied.
TIE = 1e-8
# With more models, comparing every pair is slower than sorting.
MOST_PAIRED = 300
RESAMPLES, NEIGHBOURS = 1000, 5


def ranks(scores: Floats) -> Floats:
    """Along the last axis, with 1 for the highest. Ties share their mean rank."""
    order = np.argsort(-scores, axis=-1)
    apart = -np.diff(np.take_along_axis(scores, order, -1), axis=-1) > TIE
    edge, places = np.ones_like(scores[..., :1], bool), np.arange(1, scores.shape[-1] + 1)
    first = np.maximum.accumulate(np.where(np.concatenate([edge, apart], -1), places, 0), -1)
    ends = np.where(np.concatenate([apart, edge], -1), places, len(places))
    last = np.minimum.accumulate(ends[..., ::-1], -1)[..., ::-1]
    ranked = np.empty(scores.shape)
    np.put_along_axis(ranked, order, (first + last) / 2, -1)
    return ranked


def share_reversed(signs: NDArray[Any], before: NDArray[Any]) -> Floats:
    """(1 - tau-b) / 2, from the signs [rankings, pairs]. NaN if just one side is all tied."""
    untied = np.count_nonzero(signs, axis=-1), np.count_nonzero(before)
    with np.errstate(invalid="ignore"):
        tau = (signs @ before) / np.sqrt(untied[0] * float(untied[1]))
    return np.where(untied[0] + untied[1], (1 - tau) / 2, 0)


def reversed_pairs(after: Floats, before: Floats) -> Floats:
    """Between each of the rankings `after` and the one `before`."""
    if len(before) > MOST_PAIRED:
        from scipy.stats import kendalltau

        return np.array([(1 - kendalltau(ranking, before).statistic) / 2 for ranking in after])
    i, j = np.triu_indices(len(before), 1)
    new, old = after.T.astype(np.float32), before.astype(np.float32)
    return share_reversed(np.sign(new[i] - new[j]).T, np.sign(old[i] - old[j]))


def largest_change(after: Floats, before: Floats) -> Floats:
    """As a share of the way from first to last."""
    return np.asarray(np.abs(after - before).max(axis=-1) / (before.shape[-1] - 1))


def win_shares(scores: Floats) -> Floats:
    """[models, models]: how often the row is strictly ahead, of the tasks that both have."""
    known = (~np.isnan(scores)).astype(float)
    ahead = np.array([(row > scores).sum(axis=1) for row in scores])
    return np.asarray(ahead / np.maximum(known @ known.T, 1))


def weighted_wins(scores: Floats, weights: Floats) -> Floats:
    """[weightings, models]: the mean of `win_shares` with each task counted `weights` times."""
    known, total = ~np.isnan(scores), np.zeros((len(weights), len(scores)))
    patterns, which = np.unique(known, axis=0, return_inverse=True)
    # Rivals that have the same tasks are met all at once.
    for number, pattern in enumerate(patterns):
        rivals = np.sort(scores[which == number], axis=0)
        beaten = np.column_stack(list(map(np.searchsorted, rivals.T, scores.T))) * (known & pattern)
        total += weights @ beaten.T / np.maximum(weights @ (patterns & pattern).T, 1)[:, which]
    return total / len(scores)


def resampled_tasks(tasks: int, rng: np.random.Generator) -> Floats:
    return rng.multinomial(tasks, np.full(tasks, 1 / tasks), RESAMPLES).astype(float)


def rank_ranges(draws: Floats) -> Floats:
    return np.asarray(
        np.quantile(ranks(draws), [ALPHA / 2, 1 - ALPHA / 2], axis=0, method="nearest")
    )


def diversity(task_ranks: Floats, *, tie_corrected: bool = False) -> float:
    """One less Kendall's W, from ranks [tasks, models].

    NaN where ties leave nothing to agree on.
    """
    (n, m), totals = task_ranks.shape, task_ranks.sum(axis=0)
    most = n * m * task_ranks.var(axis=1).sum() if tie_corrected else n**2 * (m**3 - m) / 12
    return float(1 - m * totals.var() / most) if most else np.nan


def filled(scores: Floats) -> Floats:
    """A missing cell is the mean of the five nearest models that have it, over the tasks shared."""
    imputed, known = scores.copy(), ~np.isnan(scores)
    for row in np.flatnonzero(~known.all(axis=1)):
        shared = (known & known[row]).sum(axis=1)
        distances = np.nansum((scores - scores[row]) ** 2, axis=1) / np.maximum(shared, 1)
        nearest = np.array([i for i in np.argsort(distances, kind="stable") if shared[i]])
        for task in np.flatnonzero(~known[row]):
            donors = nearest[known[nearest, task]][:NEIGHBOURS]
            imputed[row, task] = scores[donors if len(donors) else known[:, task], task].mean()
    return imputed
