"""Read stored responses by today's rules, and hand them to the study that they belong to."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.corrections import items_of
from measurand.analysis.obstacles import RETRY
from measurand.core.errors import UsageError
from measurand.core.records import Analysis, Finding, Result, Run
from measurand.core.settings import flag
from measurand.files.sources import Source, hash_of, is_folder, path_of, source_of, stem_of
from measurand.files.tables import read_table
from measurand.runs import folder
from measurand.runs.extractor import EXTRACTOR
from measurand.runs.grading import OWN_GRADER
from measurand.runs.observations import READERS, SCORES, tabulate, written_trial
from measurand.runs.responses import OWN_COLUMNS, Responses, read_responses
from measurand.runs.runner import reading_of
from measurand.runs.samples import is_samples_file, read_samples
from measurand.session.benchmark import keep_corrections
from measurand.session.grading import open_grading
from measurand.session.models import check_flags
from measurand.session.session import Session
from measurand.session.study import Study
from measurand.studies import find_study
from measurand.studies.score.writing import Records, as_records, check_destination, write_rows
from measurand.tasks.columns import expected_names

# The columns that reading and grading decide.
READ = ("status", "answer", "label", "parsed", "rule", "span", "outcome", *SCORES)
# Findings about an earlier grading, which this one makes anew if they still hold.
REDONE = ("uncontained-code", "not-rescored")


def rescore(session: Session, given: object, write: object, response_column: str | None) -> Result:
    source, settings = source_of(given), session.settings
    copy = path_of(write) if write else None
    if copy:
        check_destination(copy, source)
    if isinstance(source, Path) and not source.exists():
        raise UsageError(f"There is no run folder or file {source}.")
    check_flags(None, settings)
    if is_folder(source):
        study, table = _of_run(session, source)
        records = as_records(table) if copy else {}
    else:
        study = find_study("run")
        table, records = _of_responses(session, source, response_column)
    if settings.corrections:
        keep_corrections(session, items_of(table), strict=False)
    session.study = replace(study, analyse=partial(_without_retry, study))
    session.record(study=study.name, scored_with=settings.model_dump(exclude_defaults=True))
    session.name_folder(stem_of(source.resolve() if isinstance(source, Path) else source))
    result = session.finish(table)
    if copy:
        write_rows(copy, table, records)
    return result


def _without_retry(study: Study, run: Run) -> Analysis:
    analysis = study.analyse(run)
    return replace(analysis, findings=[_as_missing(finding) for finding in analysis.findings])


def _as_missing(finding: Finding) -> Finding:
    """Scoring asks no model, so a missing response is no failure of this command."""
    if finding.code != "incomplete":
        return finding
    message = finding.message.removesuffix(RETRY)
    return replace(finding, code="missing", level="warn", message=message)


def _graded(session: Session, responses: Responses) -> pl.DataFrame:
    kinds = {trial.prompt.item.kind for trial in responses.trials}
    grading = open_grading(session.settings, kinds, [], None, session.allowance)
    session.grade_with(grading)
    readings = grading.grade(responses.trials, responses.readings)
    return tabulate(responses.models, responses.trials, readings)


def _of_responses(
    session: Session, source: Source, response_column: str | None
) -> tuple[pl.DataFrame, Records]:
    settings = session.settings
    expected = [*expected_names(settings), *OWN_COLUMNS, response_column or "response"]
    rows = read_table(
        source, expected=expected, sheet=settings.sheet, encoding=settings.encoding, originals=True
    )
    if is_samples_file(rows) and response_column is None:
        responses = read_samples(rows, settings)
    else:
        responses = read_responses(rows, settings, response_column)
    task, models = responses.trials[0].task, ", ".join(dict.fromkeys(responses.models))
    session.record(
        tasks=[{"name": task, "file": str(source), "data_hash": hash_of(source)}],
        setup={"model": models, "tasks": [task], "file": str(source), "chat": None},
        readers={"text": "text"},
        response_column=response_column,
    )
    return _graded(session, responses), responses.records


def _of_run(session: Session, path: Path) -> tuple[Study, pl.DataFrame]:
    run = folder.read_run(path)
    manifest = run.manifest if "readers" in run.manifest else _unlisted_readers(path)
    is_benchmark = "setup" in manifest
    for name in ("extractor", "corrections"):
        if getattr(session.settings, name) and not is_benchmark:
            raise UsageError(f"{flag(name)} is for a task's scores, and {path} has none.")
    stored = run.observations.sort("trial", maintain_order=True).with_row_index("_row")
    written = stored.filter(pl.col("response").is_not_null(), role="response")
    # Only our rules can be applied again: other readouts, graders and extractors are not at hand.
    by_rules = written.filter(
        pl.col("readout").is_in(list(manifest["readers"])),
        ~pl.col("rule").is_in([EXTRACTOR, OWN_GRADER]).fill_null(False),
    )
    responses = Responses()
    for row in by_rules.iter_rows(named=True):
        trial, reply = written_trial(row, READERS[manifest["readers"][row["readout"]]])
        responses.add(row["model"], trial, reading_of(trial, [reply]))
    if is_benchmark:
        fresh = _graded(session, responses)
    else:
        fresh = tabulate(responses.models, responses.trials, responses.readings)
    if kept := written.height - by_rules.height:
        message = (
            f"{kept:,} readings by an extractor, a task's own grader or another package's readout "
            "are kept as stored."
        )
        session.note(Finding("not-rescored", "undetermined", {}, message))
    notes = [Finding(**note) for note in manifest["notes"] if note["code"] not in REDONE]
    session.record(**{name: x for name, x in manifest.items() if name not in folder.STAMPS})
    session.record(
        command="score", scored_from=manifest["id"], notes=[asdict(_as_missing(x)) for x in notes]
    )
    for name, table in run.tables.items():
        session.keep(name, table)
    fresh = fresh.select(READ).with_columns(by_rules["_row"])
    table = stored.update(fresh, on="_row", include_nulls=True).sort("_row").drop("_row")
    return find_study(manifest["study"]), table


def _unlisted_readers(path: Path) -> Mapping[str, Any]:
    """A folder with no "readers" can be scored only if it is a gate's, or has a task's scores."""
    manifest = folder.read_run(path).manifest
    if "protocol" in manifest:
        return {"notes": [], **manifest, "readers": {}}
    if "setup" not in manifest and manifest.keys() & {"model", "models"}:
        raise UsageError(
            f"{path} lacks the inputs that '{manifest['command']}' needs to analyse it again. "
            "Repeat that command: the cache has its replies."
        )
    return {**folder.read_scores(path).manifest, "readers": {"text": "text"}}
