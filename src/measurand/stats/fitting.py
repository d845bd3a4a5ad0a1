"""Isotonic and ridge regression, which map a model's readout to the quantity it should track."""

import numpy as np

from measurand.stats.debiasing import Floats

# Tried for the ridge, as shares of the standardised features' total variance.
PENALTIES = 10.0 ** np.arange(-6, 1.5, 0.5)


def isotonic(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The knots of the rising function nearest to `y`, for `numpy.interp`."""
    from scipy.optimize import isotonic_regression

    knots, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    return knots, isotonic_regression(np.bincount(which, y) / counts, weights=counts).x


def ridge(x: Floats, y: Floats, groups: Floats) -> tuple[Floats, float, float]:
    """Weights, an intercept, and the penalty that did best with each group left out in turn."""
    spread = x.std(axis=0)
    spread[spread < 1e-9] = 1
    z, penalties = x / spread, PENALTIES * x.size
    errors = np.zeros(len(penalties))
    for group in np.unique(groups):
        held = groups == group
        weights, intercepts = _ridges(z[~held], y[~held], penalties)
        errors += ((z[held] @ weights + intercepts - y[held, None]) ** 2).sum(axis=0)
    best = penalties[[errors.argmin()]]
    weights, intercepts = _ridges(z, y, best)
    return weights[:, 0] / spread, float(intercepts[0]), float(best[0])


def _ridges(x: Floats, y: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """One column of weights for each penalty, from one decomposition."""
    centre = x.mean(axis=0)
    left, singular, right = np.linalg.svd(x - centre, full_matrices=False)
    shrunk = singular[:, None] / (singular[:, None] ** 2 + penalties)
    weights = right.T @ (shrunk * (left.T @ (y - y.mean()))[:, None])
    return weights, y.mean() - centre @ weights
