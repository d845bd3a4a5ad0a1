"""risk: a model's probability of an outcome for each row of a table, and how good those are."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from measurand.analysis.choices import of_replies
from measurand.api.calibrating import check_threshold
from measurand.api.collecting import few_collections
from measurand.session.session import interview
from measurand.api.problems import Asked, risk_asking
from measurand.api.saving import paths_of
from measurand.api.tabular import new_csv
from measurand.backends.protocol import Backend
from measurand.core.hashes import context_as_pairs, digest
from measurand.core.options import RiskOptions, parse_settings
from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.core.settings import names_in
from measurand.core.storage import Location
from measurand.report.spreadsheet import write_csv
from measurand.runs import folder
from measurand.studies.risk import asking
from measurand.studies.risk.analysis import analyse
from measurand.studies.risk.baselines import baselines

USUAL_SAMPLE = 1000


@few_collections()
def risk(
    table: Location,
    model: Location | Backend,
    *,
    question: str | None = None,
    label: str | None = None,
    positive: str | None = None,
    context: str | None = None,
    features: str | Sequence[str] = (),
    by: str | None = None,
    task: str | None = None,
    dictionary: Location | Sequence[Location] = (),
    year: int | None = None,
    state: str | Sequence[str] = (),
    readout: str | None = None,
    orders: int = 2,
    threshold: float = 0.5,
    write: Location | None = None,
    dry_run: bool = False,
    out: Location | None = None,
    **options: Unpack[RiskOptions],
) -> Result:
    """Ask `model` the yes-or-no `question` of each row, and hold its answers against `label`.

    For Census records, `task` names a built-in question. As `table`, it also downloads them.
    """
    settings = parse_settings(options, RiskOptions)
    check_threshold(threshold)
    folder.prepare(Path(out or "runs"))
    copy = new_csv(write, "--write") if write else None
    codes = paths_of(dictionary, "dictionary") if dictionary else []
    asked = Asked(task, question, context, label, positive, names_in(features), by, codes, year)
    problem = asked.load(table, names_in(state), settings)
    usual = None if copy else USUAL_SAMPLE
    rows, shots = asking.choose_rows(
        problem, settings.limit, settings.sample or usual, settings.shots or 0, settings.seed
    )
    with interview(model, settings, dry_run=dry_run) as talk:
        how = risk_asking(talk, readout, orders)
        trials = list(
            asking.trials(problem, rows.tolist(), asking.solved(problem, shots), how, orders)
        )
        if dry_run:
            return talk.preview("risk", trials)
        observed = talk.ask(trials)
    labels, by_order, about = (
        problem.labels[rows],
        asking.scores_by_order(observed),
        {"model": talk.model},
    )
    # One order alone would keep the bias that two cancel.
    scores, groups = by_order.mean(axis=1), None if problem.groups is None else problem.groups[rows]
    both = ~np.isnan(scores + labels)
    rng = np.random.default_rng(settings.seed)
    others, fitted = baselines(problem, rows[both], rng) if both.any() else ({}, "")
    found = analyse(
        "risk",
        scores,
        labels,
        groups,
        about,
        threshold=threshold,
        seed=settings.seed,
        others=others,
    )
    estimates, findings = of_replies(observed, about, "Check them against --readout number.")
    more, said = asking.order_effect(by_order, about)
    found = replace(
        found,
        estimates=(*found.estimates, *estimates, *more),
        findings=(*found.findings, *said, *findings, *problem.notes),
    )
    columns: dict[str, Any] = {} if problem.ids is None else {"id": problem.ids[rows]}
    columns |= {"row": problem.rows[rows], "score": scores, "label": labels, "group": groups}
    columns |= (
        dict(zip(("score_no_first", "score_yes_first"), by_order.T, strict=False)) if more else {}
    )
    for name, own in others.items():
        columns[name] = np.full(len(rows), np.nan)
        columns[name][both] = own
    scored = pl.DataFrame(columns, nan_to_null=True)
    subtitle = [
        f"{len(rows):,} of {counted(len(problem.labels), 'row')}",
        f"decided at {threshold:g}",
    ]
    subtitle += [f"baselines {fitted}"] * bool(fitted) + ["in both orders"] * bool(more)
    given = {
        "given": asdict(asked)
        | {"table": str(table), "dictionaries": list(map(str, codes))}
        | {"state": names_in(state), "orders": orders, "threshold": threshold},
        "data_hash": digest(
            [context_as_pairs(t.prompt.context) for t in trials], scored["label"].to_list()
        ),
    }
    result = talk.saved(
        found, problem.name, ", ".join(subtitle), given, out, {folder.SCORES: scored}
    )
    if copy:
        write_csv(scored, copy)
    return result
