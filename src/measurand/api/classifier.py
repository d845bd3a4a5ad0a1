"""A language model as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from measurand.api.calibrating import check_threshold
from measurand.session.session import interview
from measurand.api.problems import Asked, risk_asking
from measurand.api.saving import paths_of
from measurand.backends.protocol import Backend
from measurand.core.errors import BackendError, UsageError
from measurand.core.options import RespondentOptions, parse_settings
from measurand.core.storage import Location
from measurand.files.frames import MISSING, ROW, Frame, plain_code
from measurand.files.tables import Table
from measurand.stats.debiasing import Floats
from measurand.stats.risk import apply_platt, fit_platt
from measurand.studies.risk import asking
from measurand.studies.risk.problem import OUTCOMES, Problem


class RiskClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Asks `model` the yes-or-no `question`, or a Census `task`'s, about each row of a data frame.

    `fit` trains no weights. It draws `shots` solved rows, and recalibrates on up to `calibrate`
    others. `positive` is the class that is yes, if not 1, true or yes. `options` are the model's.
    """

    def __init__(
        self,
        model: Location | Backend,
        *,
        question: str | None = None,
        positive: object = None,
        context: str | None = None,
        task: str | None = None,
        dictionary: Location | Sequence[Location] = (),
        year: int | None = None,
        readout: str | None = None,
        orders: int = 2,
        shots: int = 0,
        calibrate: int = 0,
        threshold: float = 0.5,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model, self.options = model, options
        self.question, self.positive, self.context = question, positive, context
        self.task, self.dictionary, self.year = task, dictionary, year
        self.readout, self.orders, self.shots = readout, orders, shots
        self.calibrate, self.threshold = calibrate, threshold

    def fit(self, X: Any, y: Any) -> Self:
        check_threshold(self.threshold)
        problem, outcomes = self._problem(X, None), np.asarray(y).ravel()
        codes = {plain_code(str(outcome)) for outcome in outcomes}
        if len(codes) != 2 or codes & {*MISSING, "<na>"} or len(outcomes) != len(problem.labels):
            raise UsageError("y must have one of two classes for each row of X, and none missing.")
        classes = np.unique(outcomes)
        is_yes = classes == self.positive
        if self.positive is None:
            is_yes = np.array([OUTCOMES.get(plain_code(str(own))) == 1 for own in classes])
        if is_yes.sum() != 1 or (self.positive is None and not codes <= OUTCOMES.keys()):
            raise UsageError(f"Say with positive= which of {classes.tolist()} is yes.")
        self.yes_ = int(is_yes.argmax())
        labels = outcomes == classes[self.yes_]
        if min(self.shots, self.calibrate) < 0:
            raise UsageError("shots and calibrate are counts of rows.")
        problem = replace(problem, labels=labels.astype(float))
        seed = parse_settings(self.options or {}, RespondentOptions).seed
        rows, shots = asking.choose_rows(problem, None, self.calibrate, self.shots, seed)
        self.examples_, self.recalibration_ = asking.solved(problem, shots), None
        if self.calibrate:
            scores = self._scores(problem, rows.tolist())
            known = ~np.isnan(scores)
            if len(np.unique(seen := problem.labels[rows][known])) < 2:
                raise UsageError("The rows that got a score have one class. Raise calibrate.")
            self.recalibration_ = fit_platt(scores[known], seen)
        self.classes_, self.feature_names_in_ = classes, np.array(_frame(X).columns, object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A row for which the model states no probability is NaN."""
        check_is_fitted(self, "classes_")
        problem = self._problem(X, self.feature_names_in_.tolist())
        scores = self._scores(problem, range(len(problem.labels)))
        scores = apply_platt(scores, *self.recalibration_) if self.recalibration_ else scores
        return np.column_stack([1 - scores, scores] if self.yes_ else [scores, 1 - scores])

    def predict(self, X: Any) -> Any:
        scores = self.predict_proba(X)[:, self.yes_]
        if missing := int(np.isnan(scores).sum()):
            raise UsageError(
                f"{missing:,} rows got no probability. predict_proba has NaN for them."
            )
        return self.classes_[np.where(scores >= self.threshold, self.yes_, 1 - self.yes_)]

    def _problem(self, X: Any, columns: Sequence[str] | None) -> Problem:
        table = _frame(X)
        for name in (name for name in columns or () if name not in table):
            raise UsageError(f"X lacks the column {name!r}, which it had in fit.")
        columns = columns or table.columns
        cells = pl.DataFrame([table[c].cast(pl.String).fill_null("") for c in columns])
        frame = Frame(Table(Path("X"), tuple(columns), {}), cells.with_row_index(ROW))
        codes = paths_of(self.dictionary, "dictionary") if self.dictionary else []
        features = columns if self.question else ()
        asked = Asked(
            self.task, self.question, self.context, None, None, features, None, codes, self.year
        )
        return asked.of(frame, None, labelled=False)

    def _scores(self, problem: Problem, rows: Sequence[int]) -> Floats:
        with interview(self.model, parse_settings(self.options or {}, RespondentOptions)) as talk:
            how = risk_asking(talk, self.readout, self.orders)
            table = talk.ask(list(asking.trials(problem, rows, self.examples_, how, self.orders)))
        for error in table["error"].drop_nulls().head(1):
            raise BackendError(f"{error.rstrip('.')}. The replies so far are cached.")
        return np.asarray(asking.scores_by_order(table).mean(axis=1))


def _frame(X: Any) -> pl.DataFrame:
    if isinstance(X, np.ndarray) or (isinstance(X, list) and X and not isinstance(X[0], Mapping)):
        raise UsageError("A prompt needs the features' names. Give X as a data frame or as dicts.")
    if hasattr(X, "isna"):
        # Pandas has kinds of column that Polars lacks, and a prompt needs only their text.
        X = X.astype(str).mask(X.isna(), "").rename(columns=str).to_dict("list")
    if not (table := pl.DataFrame(X, infer_schema_length=None)).height:
        raise UsageError("X has no rows.")
    return table
