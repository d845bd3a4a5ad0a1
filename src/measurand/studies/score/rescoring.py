"""Read stored responses by today's rules, and hand them to the study that they belong to."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.clusters import group_column, with_clusters
from measurand.analysis.corrections import items_of
from measurand.analysis.obstacles import RETRY
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Analysis, Finding, Result, Run, Status
from measurand.core.settings import Settings, flag
from measurand.files.frames import read_frame
from measurand.files.sources import Source, hash_of, is_folder, path_of, source_of, stem_of
from measurand.files.tables import Table, read_table
from measurand.report.progress import announce
from measurand.runs import folder
from measurand.runs.observations import READ, tabulate
from measurand.runs.responses import OWN_COLUMNS, Responses
from measurand.runs.sample_columns import GRADE, PREDICTION, RESPONSE, SampleColumns
from measurand.runs.samples import is_samples_file
from measurand.runs.score_columns import EXPECTED, score_columns
from measurand.session.benchmark import keep_corrections, keep_grader_check
from measurand.session.grader_check import CODES, check_responses
from measurand.session.grading import open_grading
from measurand.session.mark_sheet import MARK, check_new_sheet, draw_sheet, write_sheet
from measurand.session.models import check_flags
from measurand.session.session import Session
from measurand.session.study import Study
from measurand.studies import find_study
from measurand.studies.score import saved_rows
from measurand.studies.score.against_task import grade_against
from measurand.studies.score.other_tools import GIVEN_GRADES, Reread, Rereading
from measurand.studies.score.own_items import has_checks
from measurand.studies.score.stored import STORED_VERDICTS, read_again
from measurand.studies.score.stored_turns import NOT_OURS, can_be_read_again
from measurand.studies.score.tables import observations_of
from measurand.studies.score.writing import (
    Line,
    Records,
    as_lines,
    as_records,
    check_destination,
    write_rows,
)
from measurand.tasks.columns import expected_names
from measurand.tasks.scripted.columns import NAMES

# Findings about an earlier grading, which this one makes anew if they still hold.
REDONE = ("uncontained-code", "not-rescored", STORED_VERDICTS)


def rescore(
    session: Session,
    given: object,
    write: object,
    named: SampleColumns,
    *,
    task: object,
    exact: bool,
    metric: str,
    draw: int | None,
) -> Result:
    source, settings = source_of(given), session.settings
    sheet_path = _sheet_path(draw, write)
    copy = path_of(write) if write and not sheet_path else None
    if copy:
        check_destination(copy, source)
    if isinstance(source, Path) and not source.exists():
        raise UsageError(f"There is no run folder or file {source}.")
    check_flags(None, settings)
    others = Rereading(settings, metric, partial(_noted_and_graded, session))
    is_ours = is_folder(source) and folder.is_ours(source)
    if isinstance(source, Path) and not is_ours and (logs := others.of_logs(source)):
        _refuse_table_flags(named, source, exact=exact)
        if task is not None:
            raise UsageError(f"{source} has its own items. Leave --task out.")
        study, table = find_study("run"), _of_other_tool(session, source, logs)
        lines = as_lines(logs.rows_to_write()) if copy else []
    elif is_folder(source):
        _refuse_metric(metric, source)
        _refuse_table_flags(named, source, exact=exact)
        if task is not None:
            raise UsageError(
                f"{source} is a run folder, which has its own items. To grade its responses by "
                "another task, give --task the file that 'score --write' makes of it."
            )
        study, table = _of_run(session, source)
        lines = as_lines(as_records(table)) if copy else []
    else:
        study = find_study("run")
        table, lines = _of_file(session, source, task, named, others, exact=exact)
        if copy and not lines:
            raise UsageError(f"{source} holds scores, and no response for --write to add to.")
    if settings.corrections:
        keep_corrections(session, items_of(table), strict=False)
    if not session.is_repeat:
        session.study = replace(study, analyse=partial(_without_retry, study))
    session.record(study=study.name, scored_with=settings.model_dump(exclude_defaults=True))
    session.name_folder(stem_of(source.resolve() if isinstance(source, Path) else source))
    sheet = draw_sheet(table, draw, settings.seed) if draw and sheet_path else None
    result = session.finish(table)
    if sheet is not None and sheet_path:
        write_sheet(sheet, sheet_path)
        announce(
            f"Wrote {counted(sheet.height, 'response')} to {sheet_path}. From the top, write yes "
            f"or no under {MARK!r}. Then run:\n  "
            + shlex.join(["measurand", "debias", str(result.run), "--marks", str(sheet_path)])
        )
    if copy:
        write_rows(copy, table, lines)
    return result


def _sheet_path(draw: int | None, write: object) -> Path | None:
    if draw is None:
        return None
    if draw < 1 or not write:
        raise UsageError("--draw N needs --write FILE.xlsx or FILE.csv, and N is 1 or more.")
    check_new_sheet(path := path_of(write))
    return path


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
    keep_grader_check(session, check_responses(responses, session.settings.seed))
    readings = grading.grade(responses.trials, responses.readings)
    return tabulate(responses.models, responses.trials, readings)


def _refuse_table_flags(named: SampleColumns, source: Source, *, exact: bool) -> None:
    given = {"grade_column": named.grade, "tokens_column": named.tokens, "task_column": named.task}
    for name, value in (given | {"exact": exact}).items():
        if value:
            raise UsageError(f"{flag(name)} is for a table of samples, and {source} is none.")


def _refuse_metric(metric: str, source: Source) -> None:
    if metric != "accuracy":
        raise UsageError(f"--metric picks among another tool's scorers, and {source} has none.")


def _of_file(
    session: Session,
    source: Source,
    task: object,
    named: SampleColumns,
    others: Rereading,
    *,
    exact: bool,
) -> tuple[pl.DataFrame, list[Line]]:
    settings = session.settings
    names = filter(None, (named.response, named.grade, named.tokens, named.task))
    expected = [*expected_names(settings), *OWN_COLUMNS, *names, *saved_rows.EXPECTED, *NAMES]
    rows = read_table(
        source, expected=expected, sheet=settings.sheet, encoding=settings.encoding, originals=True
    )
    is_plain = task is None and not has_checks(rows, named, settings)
    if is_plain and named.response is None and is_samples_file(rows):
        _refuse_table_flags(named, source, exact=exact)
        samples = others.of_samples(rows)
        return _of_other_tool(session, source, samples), as_lines(samples.rows_to_write())
    _refuse_metric(others.metric, source)
    if is_plain and not exact and _has_a_column_a_model(rows, named, settings):
        scores = others.of_scores(rows)
        return _of_other_tool(session, source, scores), []
    if is_plain:
        table, records = _of_responses(session, rows, named, exact=exact)
        return table, as_lines(records)
    given = {"grade_column": named.grade, "task_column": named.task, "exact": exact}
    if name := next((name for name, value in given.items() if value), None):
        grader = "the checks decide" if task is None else "--task decides"
        raise UsageError(f"Here {grader} how to grade. Leave {flag(name)} out.")
    return grade_against(session, rows, task, named)


def _has_a_column_a_model(rows: Table, named: SampleColumns, settings: Settings) -> bool:
    if named != SampleColumns() or rows.find((*RESPONSE, *PREDICTION, *GRADE, "answer")):
        return False
    frame = read_frame(rows.path, EXPECTED, sheet=settings.sheet, encoding=settings.encoding)
    return score_columns(frame, settings) is not None


def _of_other_tool(session: Session, source: Source, read: Reread) -> pl.DataFrame:
    session.note(*read.notes)
    (table,) = with_clusters([read.table], session.settings.cluster, [None])
    _record_file(session, source, table, read.setup or {})
    return table


def _noted_and_graded(session: Session, responses: Responses) -> pl.DataFrame:
    session.note(*responses.findings)
    return _graded(session, responses)


def _of_responses(
    session: Session, rows: Table, named: SampleColumns, *, exact: bool
) -> tuple[pl.DataFrame, Records]:
    graded = partial(_noted_and_graded, session)
    table, records, of_table = observations_of(rows, named, session.settings, graded, exact=exact)
    if column := of_table.get("grade_column"):
        message = (
            f"The grades are the file's, from its column {column!r}. No response was read or "
            "checked here, and only a grade of 1 counts as a pass."
        )
        session.note(Finding(GIVEN_GRADES, "undetermined", {}, message))
    _record_file(session, rows.path, table, of_table, named.response)
    return table, records


def _record_file(
    session: Session,
    source: Source,
    table: pl.DataFrame,
    of_table: Mapping[str, str],
    response_column: str | None = None,
) -> None:
    tasks, models = (
        table[name].unique(maintain_order=True).to_list() for name in ("task", "model")
    )
    file = {"file": str(source), "data_hash": None if is_folder(source) else hash_of(source)}
    setup = {"model": ", ".join(models), "tasks": tasks, "file": str(source), "chat": None}
    session.record(
        tasks=[{"name": task, **file} for task in tasks],
        setup={**setup, **of_table},
        readers={"text": "text"},
        response_column=response_column,
    )


def _of_run(session: Session, path: Path) -> tuple[Study, pl.DataFrame]:
    run = folder.read_run(path)
    manifest = run.manifest if "readers" in run.manifest else _unlisted_readers(path)
    is_benchmark = "setup" in manifest
    if session.settings.tools:
        raise UsageError(f"{path} has the tools that the model was offered. Leave --tools out.")
    for name in ("extractor", "matcher", "corrections", "check", "cluster"):
        if getattr(session.settings, name) and not is_benchmark:
            raise UsageError(f"{flag(name)} is for a task's scores, and {path} has none.")
    stored = run.observations.sort("trial", maintain_order=True).with_row_index("_row")
    (stored,) = with_clusters([stored], session.settings.cluster, [group_column(manifest)])
    written = stored.filter(pl.col("response").is_not_null(), role="response")
    by_rules = _by_our_rules(written, manifest)
    others = written.join(by_rules, on="_row", how="anti")
    kept = others.filter(pl.col("script").is_null() | (pl.col("status") != Status.FAILED)).height
    if session.settings.check and (kept or by_rules.is_empty()):
        raise UsageError(
            f"--check needs written responses that our rules grade, and {path} has other readings. "
            "Give it the file that 'score --write' makes of this folder."
        )
    responses = read_again(by_rules, stored, manifest, session.settings)
    session.note(*responses.findings)
    if is_benchmark:
        fresh = _graded(session, responses)
    else:
        fresh = tabulate(responses.models, responses.trials, responses.readings)
    if kept:
        message = (
            f"{kept:,} readings by an extractor, a matcher, a task's own grader, another "
            "package's readout, --exact or a file's grades are kept as stored."
        )
        session.note(Finding("not-rescored", "undetermined", {}, message))
    redone = {*REDONE, *(finding.code for finding in responses.findings)}
    if session.settings.judge:
        redone |= {"judged", "judge-is-contestant"}
    notes = [Finding(**note) for note in manifest["notes"] if note["code"] not in redone]
    checked = {entry["task"] for entry in session.details.get("grader_check", ())}
    notes = [x for x in notes if not (x.code in CODES and x.by["task"] in checked)]
    session.record(**{name: x for name, x in manifest.items() if name not in folder.STAMPS})
    session.record(
        command="score", scored_from=manifest["id"], notes=[asdict(_as_missing(x)) for x in notes]
    )
    for name, table in run.tables.items():
        session.keep(name, table)
    of_items = ("script", "kind") if session.settings.check else ()
    fresh = fresh.select(*READ, *of_items).with_columns(by_rules["_row"])
    table = stored.update(fresh, on="_row", include_nulls=True).sort("_row").drop("_row")
    return find_study(manifest["study"]), table


def _by_our_rules(written: pl.DataFrame, manifest: Mapping[str, Any]) -> pl.DataFrame:
    """Only those can be applied again: other readouts, graders and extractors are not at hand."""
    own_graders = [task["name"] for task in manifest.get("tasks", ()) if task.get("own_grader")]
    read = written.filter(pl.col("readout").is_in(list(manifest["readers"])))
    is_plain = pl.col("script").is_null() & pl.col("turns").is_null()
    scripted = read.filter(~is_plain, ~pl.col("task").is_in(own_graders))
    again = [row["_row"] for row in scripted.iter_rows(named=True) if can_be_read_again(row)]
    is_ours = ~pl.col("rule").is_in(NOT_OURS).fill_null(False)
    return read.filter((is_plain & is_ours) | pl.col("_row").is_in(again))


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
