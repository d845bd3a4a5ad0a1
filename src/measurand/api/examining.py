"""health: flaws in a benchmark's items and keys, and signs that models have seen it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from measurand.analysis.choices import of_replies
from measurand.analysis.estimates import estimate
from measurand.analysis.obstacles import incomplete
from measurand.api.collecting import few_collections
from measurand.api.comparing import load_sides
from measurand.session.session import Interview, interview
from measurand.session.planning import TaskLike, load_tasks
from measurand.session.reach import lack_for
from measurand.api.saving import paths_of
from measurand.api.tabular import finished, new_csv
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.options import HealthOptions, parse_settings
from measurand.core.phrases import counted
from measurand.core.records import Finding, Item, Result
from measurand.core.storage import Location
from measurand.report.progress import announce
from measurand.report.spreadsheet import write_csv
from measurand.runs import folder
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import bounded_mean
from measurand.studies.health import contamination, listing, probes
from measurand.studies.health.difficulty import of_runs
from measurand.studies.health.duplicates import duplicates
from measurand.studies.health.options import option_flaws
from measurand.studies.health.responses import line_up
from measurand.studies.health.review import Review
from measurand.tasks.task import Task

USUAL_SAMPLE = 100


@few_collections()
def health(
    task: TaskLike,
    model: Location | Backend | None = None,
    *,
    runs: Location | Sequence[Location] = (),
    corpus: Location | Sequence[Location] = (),
    other_split: TaskLike | None = None,
    error_rate: float = 0.05,
    readout: str | None = None,
    write: Location | None = None,
    out: Location | None = None,
    **options: Unpack[HealthOptions],
) -> Result:
    """Check the items of `task`. A `model`, its `runs` and a training `corpus` each add checks.

    `write` names a CSV file of the items, with the likeliest wrong keys first, to be corrected.
    """
    settings = parse_settings(options, HealthOptions)
    if not 0 <= error_rate < 1:
        raise UsageError(f"--error-rate {error_rate} must be a share, such as 0.05.")
    if model is None and settings.sample:
        raise UsageError("--sample is for the checks that ask a model. The others take every item.")
    copy = new_csv(write, "--write") if write else None
    if model or out:
        folder.prepare(Path(out or "runs"))
    (whole,) = load_tasks(task, settings)
    items, ids = whole.items, {item.id for item in whole.items}
    others = [shot for s in whole.subtasks for shot in s.pool if shot.id not in ids]
    others = (
        load_tasks(other_split, settings)[0].items
        if other_split
        else list({o.id: o for o in others}.values())
    )
    review, scores = duplicates(items, others), dict[str, Floats]()
    review.findings += whole.notes
    if choices := [item for item in items if item.options]:
        review.add(option_flaws(choices))
    how = [counted(len(items), "item")]
    if runs:
        sides, _ = load_sides(paths_of(runs, "run"), readout, "accuracy")
        answers = line_up(whole.name, items, sides)
        review.add(of_runs(items, answers, error_rate, settings.seed))
        scores |= {run.name: run.scores for run in answers}
        how.append(counted(len(answers), "run"))
    if corpus:
        review.add(
            contamination.scan(items, paths_of(corpus, "corpus"), settings.encoding, announce)
        )
    talk = None
    if model is not None:
        with interview(model, settings) as talk:
            talk.choose_readout(readout, ["text"])
            chosen = probes.blocks(whole, settings.sample or USUAL_SAMPLE, settings.seed)
            scores = _probe(talk, whole, chosen, others, review) | scores
        how.append(f"{sum(map(len, chosen)):,} of them put to the model")
    review.estimates += [
        estimate("accuracy", {"run": run}, bounded_mean(own[~np.isnan(own)]))
        for run, own in scores.items()
    ]
    if corpus:
        review.add(contamination.by_overlap(items, review.columns["overlap"], scores))
    table = listing.table(items, review)
    found = Result(
        "health",
        tuple(review.estimates),
        tuple(review.findings),
        {"items": listing.lists(items, review)},
    )
    given: dict[str, Any] = {
        "task": {"name": whole.name, **whole.source, "data_hash": whole.data_hash()}
    }
    given["given"] = {
        **{
            name: list(map(str, paths_of(own, name)))
            for name, own in (("runs", runs), ("corpus", corpus))
            if own
        },
        "error_rate": error_rate,
        "flagged": {flaw: len(own) for flaw, own in review.flags.items()},
    }
    if talk and talk.tables:
        result = talk.saved(found, whole.name, ", ".join(how), given, out, {folder.ITEMS: table})
    else:
        found = replace(found, findings=(*found.findings, *(talk.notes if talk else ())))
        result = finished(
            found, f"The health of {whole.name}", ", ".join(how), None, table, given, out
        )
    if copy:
        write_csv(table.with_columns(correction=pl.lit(None, pl.String)), copy)
    return result


def _probe(
    talk: Interview,
    task: Task,
    chosen: Sequence[Sequence[Item]],
    others: Sequence[Item],
    review: Review,
) -> dict[str, Floats]:
    """Adds to `review`, and gives the model's scores with the question in view."""
    by, seed, scores = {"model": talk.model}, talk.settings.seed, {}
    sample = [item for block in chosen for item in block]
    if trials := list(probes.choice_trials(sample, talk.asking(), seed)):
        table = talk.ask(trials)
        review.add(probes.options_only(table, by))
        review.add(Review(*of_replies(table, by, "Use --readout text.")))
        known = dict(table.filter(task=probes.SHOWN).select("item", "score").iter_rows())
        scores[f"{talk.model} (sample)"] = np.array(
            [known.get(item.id) for item in task.items], float
        )
    trials = list(probes.text_trials(chosen, others, seed))
    if lack := lack_for(trials[0], talk.runner.backend):
        message = f"{talk.model} offers no {lack.what}, which the order tests and Min-K% need."
        talk.notes.append(Finding("order-memorised", "undetermined", by, message))
        return scores
    table = talk.ask(trials)
    review.add(probes.order_preference(table, by, seed))
    review.add(probes.min_k(table, by))
    for error in (errors := table["error"].drop_nulls()).head(1):
        review.findings.append(
            incomplete(f"{counted(len(errors), 'text')} got no score", error, by)
        )
    return scores
