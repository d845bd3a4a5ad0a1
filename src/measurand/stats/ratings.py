"""Bradley-Terry strengths, with sandwich errors. A tie is half a win. Strengths are in logits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from measurand.stats.debiasing import Floats
from measurand.stats.logistic import newton, sigmoid

Indices = NDArray[Any]


@dataclass(frozen=True)
class Strengths:
    """The models' strengths, which sum to zero, and then the features' weights."""

    values: Floats
    covariance: Floats

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))


def pair_totals(a: Indices, b: Indices, values: Floats | None, models: int) -> Floats:
    """[a, b]: the sum of `values` over the votes, or with none their number."""
    totals = np.bincount(a.astype(np.int64) * models + b, values, models * models)
    return totals.reshape(models, models).astype(float)


def groups(a: Indices, b: Indices, y: Floats, models: int) -> Indices:
    """Each model's group. Only within one has each model beaten or tied each, by some chain."""
    beats = pair_totals(a, b, y, models) + pair_totals(a, b, 1 - y, models).T
    return np.asarray(connected_components(beats > 0, connection="strong")[1])


def bradley_terry(
    a: Indices,
    b: Indices,
    y: Floats,
    models: int,
    *,
    features: Floats | None = None,
    clusters: Indices | None = None,
) -> Strengths | None:
    """`y` is a's share of the win, and the models form one group. None if no finite fit exists."""
    n, wins, squares, rows = np.ones(len(y)), y, y * y, (a, b)
    if features is None:
        # Votes on one pair are alike to the fit, so its cost does not grow with their number.
        totals = [pair_totals(a, b, values, models) for values in (None, y, squares)]
        first, second = totals[0].nonzero()
        rows, (n, wins, squares) = (first, second), (total[first, second] for total in totals)
    design = _design(*rows, models, features)
    # Strengths are known only up to a constant. This term fixes their sum at zero.
    centring = np.zeros((design.shape[1],) * 2)
    centring[:models, :models] = 1 / models
    if (fit := newton(design, wins, n, centring)) is None:
        return None
    values, hessian = fit
    if clusters is None:
        p = sigmoid(design @ values)
        residuals = np.maximum(squares - 2 * p * wins + n * p * p, 0)
        spread = design.T @ design.multiply(residuals[:, None])
    else:
        design = _design(a, b, models, features)
        summing = sparse.csr_array((y - sigmoid(design @ values), (clusters, np.arange(len(y)))))
        scores = summing @ design
        spread = scores.T @ scores
    inverse = np.linalg.inv(hessian)
    return Strengths(values, inverse @ spread.toarray() @ inverse)


def _design(a: Indices, b: Indices, models: int, features: Floats | None) -> Any:
    signs, columns = np.tile([1.0, -1.0], len(a)), np.column_stack([a, b]).ravel()
    design = sparse.csr_array((signs, columns, np.arange(0, len(signs) + 1, 2)), (len(a), models))
    return design if features is None else sparse.hstack([design, features], format="csr")


def rank_ranges(values: Floats, covariance: Floats, z: float) -> tuple[Indices, Indices, Indices]:
    """Each rank, and the best and worst left open by the pairwise differences at `z`."""
    gaps, variance = values[None, :] - values[:, None], np.diag(covariance)
    clear = z * np.sqrt(np.maximum(variance[:, None] + variance - 2 * covariance, 0)) + 1e-9
    ahead, behind = (gaps > clear).sum(axis=1), (-gaps > clear).sum(axis=1)
    return 1 + (gaps > 1e-9).sum(axis=1), 1 + ahead, len(values) - behind
