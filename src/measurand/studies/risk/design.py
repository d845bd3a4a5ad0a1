"""Choose a table's rows, ask a model about them, and keep what the analysis needs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from measurand.core.errors import UsageError
from measurand.core.hashes import context_as_pairs, digest
from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.files.sources import path_of, source_of
from measurand.report.spreadsheet import write_csv
from measurand.runs.folder import new_csv
from measurand.session.session import Session
from measurand.stats.factors import Indices
from measurand.studies.calibration.reading import as_written, check_threshold
from measurand.studies.risk import prompts
from measurand.studies.risk.baselines import training_rows
from measurand.studies.risk.loading import PredictionOptions
from measurand.studies.risk.problem import Problem

USUAL_SAMPLE = 1000


def score_table(
    session: Session,
    options: PredictionOptions,
    table: object,
    states: Sequence[str],
    model: object,
    readout: str | None,
    orders: int,
    threshold: float,
    write: object,
) -> Result:
    check_threshold(threshold)
    copy = new_csv(path_of(write), "--write") if write else None
    source = source_of(as_written(table))
    problem = options.load(source, states, session.settings)
    count = len(problem.labels)
    if copy and not (session.settings.limit or session.settings.sample):
        session.settle(sample=count)
    settings = session.settings
    rows, shots = choose_rows(
        problem, settings.limit, settings.sample or USUAL_SAMPLE, settings.shots or 0, settings.seed
    )
    opened, examples = session.open(model), prompts.solved(problem, shots)
    trials = list(prompts.trials(opened, problem, rows.tolist(), examples, readout, orders))

    outcomes = _outcomes(problem, rows)
    session.keep("outcomes", outcomes)
    session.keep("training", training_rows(problem, rows, settings.seed))
    contexts = [context_as_pairs(trial.prompt.context) for trial in trials]
    given = {"table": str(source), "state": states, "orders": orders, "threshold": threshold}
    session.record(
        given=options.recorded() | given,
        data_hash=digest(contexts, outcomes["label"].to_list()),
        labelled_rows=int((~np.isnan(problem.labels)).sum()),
    )
    session.note(*problem.notes)
    how = [f"{len(rows):,} of {counted(count, 'row')}", f"decided at {threshold:g}"]
    if orders == 2 and opened.readout == "first-token":
        how.append("in both orders")
    session.describe(problem.name, *how)

    session.ask(opened, trials)
    result = session.finish()
    if copy and result.record:
        write_csv(result.record.tables["scores"], copy)
    return result


def choose_rows(
    problem: Problem, limit: int | None, sample: int, shots: int, seed: int
) -> tuple[Indices, list[int]]:
    """The rows to score, and other rows as shots. A larger sample holds a smaller one."""
    count, known = len(problem.labels), ~np.isnan(problem.labels)
    if shots > known.sum() or shots >= count:
        raise UsageError(
            f"--shots {shots} needs more rows with an outcome than the {known.sum():,} here."
        )
    shuffled = np.random.default_rng(seed).permutation(count)
    order = np.arange(count) if limit else shuffled
    wanted = np.isin(shuffled, order[: limit or sample])
    # From the rows that are not wanted, as far as those go.
    spare = np.append(shuffled[~wanted & known[shuffled]][::-1], shuffled[wanted & known[shuffled]])
    return np.sort(order[~np.isin(order, spare[:shots])][: limit or sample]), spare[:shots].tolist()


def _outcomes(problem: Problem, rows: Indices) -> pl.DataFrame:
    ids = {} if problem.ids is None else {"id": problem.ids[rows]}
    groups = None if problem.groups is None else problem.groups[rows]
    columns = {**ids, "row": problem.rows[rows], "label": problem.labels[rows], "group": groups}
    return pl.DataFrame(columns, nan_to_null=True)
