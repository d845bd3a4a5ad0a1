"""What ordinary classifiers make of the same table."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from measurand.stats.factors import Indices
from measurand.stats.risk import Mask, folds
from measurand.studies.calibration.analysis import LEAST_EACH
from measurand.studies.risk.problem import Problem

MOST_ROWS, MOST_CATEGORIES = 100_000, 500


def training_rows(problem: Problem, asked: Indices, seed: int) -> pl.DataFrame:
    """Of the rows with a label, those `asked` and up to `MOST_ROWS` others.

    `position` is a row's place among all that have a label. A feature is a float, or the integer
    that stands for a category.
    """
    labelled = np.flatnonzero(~np.isnan(problem.labels))
    others = np.random.default_rng(seed).permutation(np.setdiff1d(labelled, asked))[:MOST_ROWS]
    positions = np.flatnonzero(np.isin(labelled, np.append(asked, others)))
    kept = labelled[positions]
    features = {
        f"feature_{number}": column.rank("dense") if column.dtype == pl.String else column
        for number, column in enumerate(problem.inputs[kept])
    }
    keys = {"row": problem.rows[kept], "position": positions, "label": problem.labels[kept]}
    return pl.DataFrame(keys | features)


def baseline_scores(
    training: pl.DataFrame, rows: pl.Series, labelled_rows: int, seed: int
) -> tuple[pl.DataFrame, str]:
    """A column of scores for each baseline, from fits that did not see `rows`, and how they came.

    There are none if a fit would have too few rows of either outcome.
    """
    if rows.is_empty():
        return rows.to_frame(), ""
    rng, training = np.random.default_rng(seed), training.sort("row")
    labels, positions = training["label"].to_numpy(), training["position"].to_numpy()
    scored = np.flatnonzero(training["row"].is_in(rows.implode()))
    # Drawn from the whole table, so that a seed gives one fit, however many rows were kept.
    drawn = rng.permutation(np.setdiff1d(np.arange(labelled_rows), positions[scored]))
    others = np.searchsorted(positions, drawn[np.isin(drawn, positions)][:MOST_ROWS])
    if len(others) >= len(scored):
        splits = [(others, np.ones(len(scored), bool))]
        how = f"fitted on {len(others):,} other rows"
    else:
        splits = [(np.append(others, scored[~held]), held) for held in folds(labels[scored], rng)]
        how = "cross-validated"
    for seen, _ in splits:
        if np.bincount(labels[seen].astype(int), minlength=2).min() < LEAST_EACH:
            return rows.to_frame(), ""
    scores = {name: np.zeros(len(scored)) for name in ("logistic", "boosted")}
    features = training.drop("row", "position", "label")
    is_text = np.array([dtype.is_integer() for dtype in features.dtypes])
    x = features.cast(pl.Float64).to_numpy(order="c")
    with warnings.catch_warnings():
        # Of categories that only the scored rows have, and of columns that are blank in a fit.
        warnings.simplefilter("ignore", UserWarning)
        for seen, held in splits:
            for name, model in _models(is_text, len(seen), int(rng.integers(2**31))).items():
                model.fit(x[seen], labels[seen])
                scores[name][held] = model.predict_proba(x[scored[held]])[:, 1]
    return pl.DataFrame({"row": training["row"][scored], **scores}), how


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
