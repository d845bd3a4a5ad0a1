"""Reliability and factor structure, from the covariances of keyed items. NaN is undefined."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from measurand.stats.debiasing import Floats
from measurand.stats.intervals import ALPHA

Indices = NDArray[np.int64]
# Variances under this are rounding error.
NO_VARIANCE = 1e-12
# Keeps a fit from explaining more than all of an item (a Heywood case).
LEAST_UNIQUENESS = 1e-4


def cronbach_alpha(covariance: Floats) -> float:
    k, total = len(covariance), covariance.sum()
    if k > 1 and total > NO_VARIANCE:
        return float(k / (k - 1) * (1 - np.trace(covariance) / total))
    return math.nan


def correlations(covariance: Floats) -> Floats | None:
    """None if an item is constant, or is a sum of others."""
    if not (np.diag(covariance) > NO_VARIANCE).all():
        return None
    spread = np.sqrt(np.diag(covariance))
    matrix: Floats = covariance / np.outer(spread, spread)
    return matrix if np.linalg.eigvalsh(matrix)[0] > 1e-8 else None


@dataclass(frozen=True)
class Factors:
    """`misfit` is the maximum-likelihood discrepancy."""

    loadings: Floats
    uniquenesses: Floats
    misfit: float


def fit_factors(observed: Floats, scales: Indices) -> Factors | None:
    """Correlated factors, with each item loading on its own scale's alone. None with no optimum."""
    from scipy.optimize import minimize

    p, m = len(scales), scales.max() + 1
    pattern, constant = np.eye(m)[scales], np.linalg.slogdet(observed)[1] + p

    def misfit(x: Floats) -> tuple[float, Floats]:
        loadings, roots = pattern * x[:p, None], x[2 * p :].reshape(m, m)
        # Rows of unit length make any values a valid matrix of correlations.
        lengths = np.linalg.norm(roots, axis=1, keepdims=True)
        unit = roots / lengths
        shared = loadings @ unit @ unit.T
        implied = shared @ loadings.T + np.diag(x[p : 2 * p])
        inverse = np.linalg.inv(implied)
        slope = inverse - inverse @ observed @ inverse
        by_unit = 2 * loadings.T @ slope @ loadings @ unit
        by_roots = (by_unit - unit * (by_unit * unit).sum(axis=1, keepdims=True)) / lengths
        gradient = [2 * (slope @ shared * pattern).sum(axis=1), np.diag(slope), by_roots.ravel()]
        value = np.linalg.slogdet(implied)[1] + (observed * inverse).sum() - constant
        return value, np.concatenate(gradient)

    leading = np.zeros(p)
    for in_scale in pattern.T.astype(bool):
        values, vectors = np.linalg.eigh(observed[np.ix_(in_scale, in_scale)])
        leading[in_scale] = 0.9 * math.sqrt(values[-1]) * vectors[:, -1]
    start = np.concatenate([leading, 1 - leading**2, np.eye(m).ravel()])
    bounds = [(None, None)] * p + [(LEAST_UNIQUENESS, None)] * p + [(None, None)] * m**2
    options = {"ftol": 1e-12, "gtol": 1e-6, "maxiter": 2000}
    fit = minimize(misfit, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    # Status 1 is the limit on steps. A line search that ends at the optimum reports 2.
    settled = fit.status != 1 and np.isfinite(fit.fun)
    return Factors(fit.x[:p], fit.x[p : 2 * p], max(0.0, fit.fun)) if settled else None


def omega(covariance: Floats) -> float:
    """McDonald's, from one factor fitted to the standardised items."""
    observed = correlations(covariance) if len(covariance) > 2 else None
    if observed is None or not (fit := fit_factors(observed, np.zeros(len(observed), int))):
        return math.nan
    common = fit.loadings.sum() ** 2
    return float(common / (common + fit.uniquenesses.sum()))


def fit_indices(observed: Floats, scales: Indices, n: int) -> dict[str, float]:
    """Chi-square is n times the discrepancy."""
    p, m = len(scales), scales.max() + 1
    null_df = p * (p - 1) / 2
    df = null_df - p - m * (m - 1) / 2
    if df <= 0 or np.bincount(scales).min() < 2 or not (fit := fit_factors(observed, scales)):
        return {}
    chi2, null = n * fit.misfit, -n * np.linalg.slogdet(observed)[1]
    indices = {"chi_square": chi2, "df": df, "rmsea": math.sqrt(max(chi2 - df, 0) / (df * (n - 1)))}
    # Items that do not correlate leave nothing to explain, and would fit any model.
    if null > null_df:
        indices["cfi"] = 1 - max(chi2 - df, 0) / max(null - null_df, chi2 - df)
        indices["tli"] = (null / null_df - chi2 / df) / (null / null_df - 1)
    return indices


def rmsea_bounds(chi2: float, df: float, n: int) -> tuple[float, float]:
    from scipy.special import chndtr, chndtrinc

    low, high = (
        math.sqrt(chndtrinc(chi2, df, q) / (df * (n - 1))) if chndtr(chi2, df, 0) > q else 0.0
        for q in (1 - ALPHA / 2, ALPHA / 2)
    )
    return low, high


def rotated_components(observed: Floats, scales: Indices) -> Floats:
    """[items, scales]: principal components after varimax with Kaiser's normalisation.

    Each column is given to the scale that loads on it most, and points that scale's way.
    """
    m, (values, vectors) = scales.max() + 1, np.linalg.eigh(observed)
    loadings = vectors[:, -m:] * np.sqrt(values[-m:])
    lengths = np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), NO_VARIANCE)
    unit, turn, before = loadings / lengths, np.eye(m), 0.0
    for _ in range(1000):
        turned = unit @ turn
        left, gains, right = np.linalg.svd(unit.T @ (turned**3 - turned * (turned**2).mean(axis=0)))
        turn = left @ right
        if gains.sum() <= before * (1 + 1e-10):
            break
        before = gains.sum()
    return _matched(loadings @ turn, np.eye(m)[scales])


def _cosines(a: Floats, b: Floats) -> Floats:
    return np.asarray(a.T @ b / np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0)))


def _matched(loadings: Floats, target: Floats) -> Floats:
    from scipy.optimize import linear_sum_assignment

    cosines = _cosines(target, loadings)
    rows, columns = linear_sum_assignment(-np.abs(cosines))
    return np.asarray(loadings[:, columns] * np.where(cosines[rows, columns] < 0, -1, 1))


def congruence(loadings: Floats, target: Floats) -> Floats:
    """Tucker's coefficient for each column of `target`, after matching order and sign."""
    return np.diag(_cosines(target, _matched(loadings, target)))
