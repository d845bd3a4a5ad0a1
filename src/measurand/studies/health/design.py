"""Keep the items, the runs' answers and the corpus's overlap, and then probe the model."""

from collections.abc import Sequence

import polars as pl

from measurand.analysis.sides import load_sides
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Finding, Item, Result
from measurand.core.settings import Settings
from measurand.files.sources import path_of, paths_of, sources_of
from measurand.report.spreadsheet import write_csv
from measurand.runs.folder import new_csv
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.planning import load_tasks
from measurand.session.session import Session
from measurand.studies.health import contamination, probes, tables
from measurand.studies.health.answers import line_up
from measurand.studies.health.corpus import corpus_files
from measurand.tasks.task import Task

DEFAULT_SAMPLE = 100


def examine(
    session: Session,
    given_task: object,
    given_model: object,
    runs: Sequence[object],
    corpus: Sequence[object],
    other_split: object,
    error_rate: float,
    readout: str | None,
    write: object,
) -> Result:
    settings, has_model = session.settings, given_model is not None or session.dry_run
    if settings.sample and not has_model:
        raise UsageError("--sample is for the checks that ask a model. The others take every item.")
    review_file = new_csv(path_of(write), "--write") if write else None
    folders = paths_of(runs, "run") if runs else []
    corpora = sources_of(corpus, "corpus") if corpus else []
    named = {name: list(map(str, x)) for name, x in (("runs", folders), ("corpus", corpora)) if x}
    files, skipped = corpus_files(corpora)
    task = _one_task(given_task, settings)
    others = _shots(task) if other_split is None else _one_task(other_split, settings).items
    items, how = tables.of_items(task.items), [counted(len(task.items), "item")]
    session.keep(tables.TASK_ITEMS, items)
    if others:
        session.keep(tables.OTHER_SPLIT, tables.of_items(others))
    session.note(*task.notes)
    session.record(
        task={"name": task.name, **task.source, "data_hash": task.data_hash()},
        given={**named, "error_rate": error_rate},
        seed=settings.seed,
    )
    if runs:
        sides = load_sides(folders, readout, "accuracy")
        session.keep(tables.RUN_ANSWERS, line_up(task, items, sides))
        session.record(runs=[side.name for side in sides])
        how.append(counted(len(sides), "run"))
    batches = []
    if has_model:
        model = session.open(given_model)
        model.choose_readout(readout)
        blocks = probes.blocks(task, settings.sample or DEFAULT_SAMPLE, settings.seed)
        batches = [(model, trials) for trials in _probes(model, blocks, others) if trials]
        how.append(f"{sum(map(len, blocks)):,} of them put to the model")
    if files and not session.dry_run:
        contamination.scan(session, task.items, files, skipped)
    session.describe(task.name, *how, title="" if batches else f"The health of {task.name}")
    if batches:
        session.tasks_share_items = True
        session.ask_each(batches)
    result = session.finish(None if batches else items)
    if review_file:
        assert result.record is not None
        listing = result.record.tables.get(tables.LISTING, result.observations())
        write_csv(listing.with_columns(correction=pl.lit(None, pl.String)), review_file)
    return result


def _one_task(given: object, settings: Settings) -> Task:
    task, *more = load_tasks(given, settings)
    if more:
        raise UsageError(f"health checks one task at a time, and got {1 + len(more)}.")
    if scripted := next((item for item in task.items if item.needs_chat), None):
        raise UsageError(
            f"health checks single questions, and item {scripted.id!r} of {task.name} has several "
            "messages, or tools. 'run' and 'audit' take those, and 'run' reports repeated ones."
        )
    return task


def _shots(task: Task) -> list[Item]:
    """Those that are not items of the task too, each once."""
    ids = {item.id for item in task.items}
    shots = {shot.id: shot for subtask in task.subtasks for shot in subtask.pool}
    return [shot for shot in shots.values() if shot.id not in ids]


def _probes(
    model: Model, blocks: Sequence[Sequence[Item]], other_split: Sequence[Item]
) -> list[list[Trial]]:
    """The choices, and then the texts if the model can score them."""
    seed, sample = model.settings.seed, [item for block in blocks for item in block]
    choices = list(probes.choice_trials(sample, model.questioner(), seed))
    texts = list(probes.text_trials(blocks, other_split, seed))
    if lack := model.lack(texts[0]):
        message = f"{model.name} offers no {lack.what}, which the order tests and Min-K% need."
        model.notes.append(
            Finding("order-memorised", "undetermined", {"model": model.name}, message)
        )
        return [choices]
    return [choices, texts]
