"""What ordinary classifiers make of the same table."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from measurand.stats.debiasing import Floats
from measurand.stats.factors import Indices
from measurand.stats.risk import Mask, folds
from measurand.studies.risk.analysis import LEAST_EACH
from measurand.studies.risk.problem import Problem

MOST_ROWS, MOST_CATEGORIES = 100_000, 500


def baselines(
    problem: Problem, scored: Indices, rng: np.random.Generator
) -> tuple[dict[str, Floats], str]:
    """Scores for the rows `scored`, each from a fit that did not see it, and how they came."""
    labels, inputs = problem.labels, problem.inputs
    others = np.setdiff1d(np.flatnonzero(~np.isnan(labels)), scored)
    others = rng.permutation(others)[:MOST_ROWS]
    if len(others) >= len(scored):
        splits, how = (
            [(others, np.ones(len(scored), bool))],
            f"fitted on {len(others):,} other rows",
        )
    else:
        splits = [(np.append(others, scored[~held]), held) for held in folds(labels[scored], rng)]
        how = "cross-validated"
    if any(
        np.bincount(labels[rows].astype(int), minlength=2).min() < LEAST_EACH for rows, _ in splits
    ):
        return {}, ""
    found = {name: np.zeros(len(scored)) for name in ("logistic", "boosted")}
    is_text = np.array([column.dtype == pl.String for column in inputs])
    # Categories as numbers, so that scikit-learn gets a plain array.
    x = np.column_stack(
        [(c.rank("dense") if c.dtype == pl.String else c).cast(float) for c in inputs]
    )
    with warnings.catch_warnings():
        # Of categories that only the scored rows have, and of columns that are blank in a fit.
        warnings.simplefilter("ignore", UserWarning)
        for rows, held in splits:
            for name, model in _models(is_text, len(rows), int(rng.integers(2**31))).items():
                model.fit(x[rows], labels[rows])
                found[name][held] = model.predict_proba(x[scored[held]])[:, 1]
    return found, how


def _models(is_text: Mask, rows: int, seed: int) -> dict[str, Any]:
    from sklearn.compose import make_column_transformer as by_column
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

    texts, numbers = np.flatnonzero(is_text).tolist(), np.flatnonzero(~is_text).tolist()
    scaled = make_pipeline(
        SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler()
    )
    dummies = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MOST_CATEGORIES)
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=250
    )
    trees = HistGradientBoostingClassifier(
        categorical_features=list(range(len(texts))) or None,
        # Without it, a few thousand rows are overfitted.
        early_stopping=rows >= 200,
        random_state=seed,
    )
    return {
        "logistic": make_pipeline(
            by_column((dummies, texts), (scaled, numbers)), LogisticRegression(max_iter=1000)
        ),
        "boosted": make_pipeline(by_column((codes, texts), (scaled, numbers)), trees),
    }
