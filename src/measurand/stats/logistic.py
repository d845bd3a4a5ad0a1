"""Logistic regression on soft labels, and the length-controlled win rate."""

from typing import Any

import numpy as np

from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, percentile

MOST_STEPS = 60
RESAMPLES = 400


def sigmoid(x: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def newton(design: Any, wins: Floats, n: Floats, penalty: Floats) -> tuple[Floats, Floats] | None:
    """The weights and the Hessian, for a dense or sparse design. None where a weight runs away."""
    weights, dense = np.zeros(design.shape[1]), isinstance(design, np.ndarray)
    for _ in range(MOST_STEPS):
        p = sigmoid(design @ weights)
        curvature = (n * p * (1 - p))[:, None]
        hessian = design.T @ (design * curvature if dense else design.multiply(curvature))
        hessian = (hessian if dense else hessian.toarray()) + penalty
        if np.linalg.cond(hessian) > 1e12:
            return None
        step = np.linalg.solve(hessian, design.T @ (wins - n * p) - penalty @ weights)
        # A long step can overshoot into the flat part of the curve.
        weights += step / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-9:
            # Probabilities that round to 0 and 1 stop the steps too.
            return (weights, hessian) if np.linalg.eigvalsh(hessian)[0] > 1e-8 else None
    return None


def length_controlled(
    y: Floats, gaps: Floats, difficulty: Floats | None, *, rng: np.random.Generator
) -> Interval:
    """The mean win at no gap in length, from logit y = a + b tanh(gap / sd) + c difficulty.

    After Dubois et al. (2024), with no penalty or anchors. The interval resamples the whole fit.
    """
    n, spread = len(y), gaps.std(ddof=1) if len(y) > 1 else 0
    columns = [np.ones(n)]
    if difficulty is not None and np.ptp(difficulty):
        columns.append(difficulty)
    # The term for length is fitted, and then left out of the prediction.
    kept = len(columns)
    if spread:
        columns.append(np.tanh(gaps / spread))
    design = np.column_stack(columns)

    def rate(counts: Floats) -> float:
        fit = newton(design, counts * y, counts, np.zeros((design.shape[1],) * 2))
        if fit is None:
            return np.nan
        return float(counts @ sigmoid(design[:, :kept] @ fit[0][:kept]) / n)

    if (gaps.any() and not spread) or np.isnan(value := rate(np.ones(n))):
        return Interval(None, None, None, n)
    draws = [rate(rng.multinomial(n, np.full(n, 1 / n)).astype(float)) for _ in range(RESAMPLES)]
    return percentile(value, draws, n)
