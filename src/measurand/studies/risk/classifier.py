"""A language model as a scikit-learn classifier."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, cast

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from measurand.core.errors import BackendError, UsageError, unknown
from measurand.core.phrases import counted
from measurand.core.settings import FILE_SETTINGS, RESPONDENT_SETTINGS, Settings, checked
from measurand.files.frames import MISSING, ROW, Frame, plain_code
from measurand.files.sources import ROWS_ACCEPTED, Rows, as_list, is_rows, source_of
from measurand.files.tables import Table
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.command import Command
from measurand.session.parameters import Flag, ModelLike
from measurand.session.session import Session
from measurand.session.study import Study
from measurand.stats.debiasing import Floats
from measurand.stats.risk import apply_platt, fit_platt
from measurand.studies.calibration.reading import OUTCOMES, as_written, check_threshold
from measurand.studies.risk import prompts
from measurand.studies.risk.analysis import analyse, scores_by_order
from measurand.studies.risk.design import choose_rows
from measurand.studies.risk.loading import PredictionOptions
from measurand.studies.risk.problem import Problem


def _ask(session: Session, model: ModelLike, trials: Annotated[Any, Flag(python_only=True)]) -> Any:
    """`trials` makes them for the opened model."""
    opened = session.open(model)
    return session.ask(opened, trials(opened))


_ASK = Command(
    _ask,
    Study("risk", analyse),
    "risk",
    setting_names=RESPONDENT_SETTINGS,
    asks=True,
    saves="never",
)


class RiskClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Asks `model` the yes-or-no `question`, or a Census `task`'s, about each row of a data frame.

    `fit` trains no weights: it draws the shots and fits the recalibration. `question`, `context`,
    `task`, `dictionary`, `year`, `readout`, `orders` and `threshold` are those of `risk`.

    Args:
        model: Any that `risk` takes.
        positive: The class that is yes. Default: 1, true or yes.
        shots: How many solved rows each prompt shows.
        calibrate: The most rows, other than the shots, that the scores are recalibrated on.
        options: The model's settings by name, such as `base_url`, `seed` or `tokenizer`.
    """

    def __init__(
        self,
        model: object,
        *,
        question: str | None = None,
        positive: object = None,
        context: str | None = None,
        task: str | None = None,
        dictionary: object = (),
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
        cells = _cells(X)
        problem, outcomes = self._problem(cells), np.asarray(y).ravel()
        codes = {plain_code(str(outcome)) for outcome in outcomes}
        if len(codes) != 2 or codes & {*MISSING, "<na>"} or len(outcomes) != len(problem.labels):
            raise UsageError("y must have one of two classes for each row of X, and none missing.")
        classes = np.unique(outcomes)
        is_yes = classes == self.positive
        if self.positive is None:
            is_yes = np.array([OUTCOMES.get(plain_code(str(x))) == 1 for x in classes])
        if is_yes.sum() != 1 or (self.positive is None and not codes <= OUTCOMES.keys()):
            raise UsageError(f"Say with positive= which of {classes.tolist()} is yes.")
        self.yes_ = int(is_yes.argmax())
        labels = outcomes == classes[self.yes_]
        if min(self.shots, self.calibrate) < 0:
            raise UsageError("shots and calibrate are counts of rows.")
        problem = replace(problem, labels=labels.astype(float))
        seed = checked(
            Settings, {k: v for k, v in self._options().items() if k != "tokenizer"}
        ).seed
        rows, shots = choose_rows(problem, None, self.calibrate, self.shots, seed)
        self.examples_, self.recalibration_ = prompts.solved(problem, shots), None
        if self.calibrate:
            scores = self._scores(problem, rows.tolist())
            known = ~np.isnan(scores)
            if len(np.unique(seen := problem.labels[rows][known])) < 2:
                raise UsageError("The rows that got a score have one class. Raise calibrate.")
            self.recalibration_ = fit_platt(scores[known], seen)
        self.classes_, self.feature_names_in_ = classes, np.array(cells.columns, object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A row for which the model states no probability is NaN."""
        check_is_fitted(self, "classes_")
        cells = _cells(X)
        for name in self.feature_names_in_:
            if name not in cells:
                raise UsageError(f"X lacks the column {name!r}, which it had in fit.")
        problem = self._problem(pl.DataFrame([cells[name] for name in self.feature_names_in_]))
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

    def _problem(self, cells: pl.DataFrame) -> Problem:
        texts = pl.DataFrame([column.cast(pl.String).fill_null("") for column in cells])
        frame = Frame(Table(Path("X"), tuple(cells.columns), {}), texts.with_row_index(ROW))
        request = PredictionOptions(
            self.task,
            self.question,
            self.context,
            features=cells.columns if self.question else (),
            dictionaries=[] if self.dictionary is None else as_list(self.dictionary),
            year=self.year,
        )
        return request.problem(frame, None, labelled=False)

    def _options(self) -> Mapping[str, Any]:
        options, known = self.options or {}, [*RESPONDENT_SETTINGS, *FILE_SETTINGS, "tokenizer"]
        if extra := options.keys() - known:
            raise unknown("setting", min(extra), known)
        return options

    def _scores(self, problem: Problem, rows: Sequence[int]) -> Floats:
        def trials(model: Model) -> Iterator[Trial]:
            return prompts.trials(model, problem, rows, self.examples_, self.readout, self.orders)

        given = {"model": self.model, "trials": trials, **self._options()}
        table = _ASK.call_once(given, quiet=True)
        if errors := table["error"].drop_nulls().to_list():
            raise BackendError(f"{counted(len(errors), 'prompt')} got no reply: {errors[0]}")
        return np.asarray(scores_by_order(table, problem.rows[list(rows)]).mean(axis=1))


def _cells(X: Any) -> pl.DataFrame:
    if hasattr(X, "isna"):
        # Pandas has kinds of column that Polars lacks, and a prompt needs only their text.
        X = as_written(X).rename(columns=str).to_dict("list")
    elif is_rows(X) and not isinstance(X, pl.DataFrame):
        X = cast(Rows, source_of(X)).records
    elif isinstance(X, np.ndarray | str | PathLike) or (isinstance(X, list | tuple) and X):
        raise UsageError(f"A prompt needs the features' names. Give X as {ROWS_ACCEPTED}.")
    if not (cells := pl.DataFrame(X, infer_schema_length=None)).height:
        raise UsageError("X has no rows.")
    return cells.fill_nan(None)
