"""Items that share a passage, a template or a conversation, and so rise and fall together.

`clusters` is everywhere None, or a label for each value. A label of None is a cluster of one.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The sum of squares that is taken to move with its whole cluster, before any is seen: scores that
# hardly vary are no proof that the items of a cluster are independent.
PRIOR_SQUARES = 0.25


@lru_cache
def normal_quantile(alpha: float) -> float:
    return NormalDist().inv_cdf(1 - alpha / 2)


@dataclass(frozen=True, slots=True)
class Design:
    """What clusters do to a mean: its variance is `effect` times that of independent items.

    `degrees` are the degrees of freedom of that variance. One cluster has none.
    """

    effect: float = 1.0
    degrees: float = math.inf

    def quantile(self, alpha: float) -> float:
        if self.degrees == math.inf:
            return normal_quantile(alpha)
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees, 1 - alpha / 2))


INDEPENDENT = Design()


def numbered(clusters: ArrayLike | None) -> NDArray[np.int64] | None:
    """Each value's cluster, from 0 with no gaps. None if no two values share one."""
    if clusters is None:
        return None
    labels = np.asarray(clusters)
    if labels.dtype == object:
        seen: dict[object, int] = {}
        keys = (object() if label is None else label for label in labels)
        labels = np.array([seen.setdefault(key, len(seen)) for key in keys])
    distinct, numbers = np.unique(labels, return_inverse=True)
    return numbers if len(distinct) < len(labels) else None


def totals(values: ArrayLike, clusters: ArrayLike | None) -> NDArray[Any]:
    """The sum over each cluster, along the first axis."""
    data = np.asarray(values)
    if (numbers := numbered(clusters)) is None:
        return data
    sums = np.zeros((numbers.max() + 1, *data.shape[1:]), np.result_type(data, int))
    np.add.at(sums, numbers, data)
    return sums


def effective_count(sizes: ArrayLike) -> float:
    """How many clusters of one size would weigh as evenly as these do (Kish 1965)."""
    weights = np.asarray(sizes, dtype=float)
    return float(weights.sum() ** 2 / (weights @ weights))


def design(
    values: ArrayLike, clusters: ArrayLike | None, *, prior: float = PRIOR_SQUARES
) -> Design:
    """For the mean of `values`. Those with no natural scale take no `prior`.

    The effect is the mean of two estimates. The jackknife leaves out a cluster at a time, and
    assumes nothing (MacKinnon, Nielsen and Webb 2023), but runs low when no large cluster happens
    to stray. Kish's, from the intraclass correlation, takes what the small ones show to the large.
    """
    if (numbers := numbered(clusters)) is None:
        return INDEPENDENT
    data, sizes = np.asarray(values, dtype=float), np.bincount(numbers)
    n, count = len(data), len(sizes)
    if count < 2:
        return Design(n, 0)
    residuals, typical = data - data.mean(), sizes @ sizes / n
    sums, squares = np.bincount(numbers, residuals), residuals @ residuals + prior
    degrees = min(count - 1, max(1, 2 * (effective_count(sizes) - 1)))
    if not squares:
        return Design(1, degrees)
    left_out = sums / (1 - sizes / n)
    jackknife = (left_out @ left_out * (count - 1) / count + prior * typical) / squares
    # A one-way analysis of variance (Donner 1986).
    explained = sums @ (sums / sizes) + prior
    between, within = explained / (count - 1), (squares - explained) / (n - count)
    usual = (n - typical) / (count - 1)
    correlation = (between - within) / (between + (usual - 1) * within) if between > within else 0
    return Design(float(jackknife + 1 + (typical - 1) * correlation) / 2, degrees)
