"""The table of models by tasks, and the curves of checkpoints, for whatever was named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurand.analysis.checkpoints import curves_of
from measurand.analysis.model_table import model_table
from measurand.analysis.sides import Side, load_sides
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Estimate
from measurand.core.settings import Settings
from measurand.runs.experiments import listed_runs
from measurand.runs.folder import is_ours


@dataclass(frozen=True)
class Choices:
    readout: str | None
    metric: str
    only: Sequence[str]
    curve: bool
    settings: Settings

    @property
    def are_made(self) -> bool:
        given = self.readout, self.only, self.curve, self.settings.cluster
        return any(given) or self.metric != "accuracy"


@dataclass(frozen=True)
class Scores:
    """`table` and `curves` are JSON, if there are any. `notes` say what is left out."""

    table: dict[str, Any] | None = None
    curves: dict[str, Any] | None = None
    sides: Sequence[Side] = ()
    estimates: Sequence[Estimate] = ()
    notes: Sequence[str] = ()


def scores_of(paths: Sequence[Path], choices: Choices, *, needed: bool) -> Scores:
    """Unless the table is `needed`, our folders that hold no scores are left out of it."""
    notes = []
    try:
        sides = _sides(paths, choices)
    except UsageError:
        if needed:
            raise
        refusals = {path: _refusal(path, choices) for path in paths if is_ours(path)}
        sides = _sides([path for path in paths if not refusals.get(path)], choices)
        notes = [f"Not in the table: {refusal}" for refusal in refusals.values() if refusal]
    if not sides:
        return Scores()
    failures = {x["label"]: x["error"] for path in paths for x in listed_runs(path) if x["error"]}
    if choices.only:
        names = [side.name for side in sides]
        for name in (name for name in choices.only if name not in (*names, *failures)):
            raise unknown("model", name, names)
        sides = [
            side for name in dict.fromkeys(choices.only) for side in sides if side.name == name
        ]
        failures = {name: error for name, error in failures.items() if name in choices.only}
    table = model_table(sides, metric=choices.metric, failures=failures)
    if needed and not any(row.scored for row in table.rows):
        reasons = [x.error for x in table.rows if x.error] + [x["reason"] for x in table.left_out]
        raise UsageError(f"No run has a score to put in a table: {reasons[0].rstrip('.')}.")
    curves = curves_of(table, as_given=choices.curve)
    if choices.curve and not curves:
        raise UsageError("--curve needs two models or more that have scores.")
    shown = _by_step(table.as_json(), curves) if curves else table.as_json()
    return Scores(shown, curves, sides, table.estimates, notes)


def _sides(paths: Sequence[Path], choices: Choices) -> list[Side]:
    readout, metric, settings = choices.readout, choices.metric, choices.settings
    return load_sides(paths, readout, metric, merged=True, unscored=True, settings=settings)


def _refusal(path: Path, choices: Choices) -> str:
    try:
        _sides([path], choices)
    except UsageError as error:
        return str(error)
    return ""


def _by_step(table: Mapping[str, Any], curves: Mapping[str, Any]) -> dict[str, Any]:
    """A shell puts step1000 before step200."""
    steps = {x["model"]: x["step"] for series in curves["series"] for x in series["points"]}
    rows = {row["model"]: row for row in table["rows"]}
    checkpoints = [{**rows.pop(model), "step": step} for model, step in steps.items()]
    return {**table, "rows": [*checkpoints, *rows.values()]}
