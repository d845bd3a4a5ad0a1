"""Score saved responses, from a run folder or a file, with no model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from measurand.analysis import benchmark
from measurand.analysis.corrections import items_of, read_corrections, with_corrections
from measurand.analysis.obstacles import RETRY
from measurand.api.marking import Marker, open_marker
from measurand.api.saving import read_measurement, save
from measurand.core.errors import UsageError
from measurand.core.hashes import digest, file_hash
from measurand.core.options import ScoreOptions, parse_settings
from measurand.core.records import Finding, Result
from measurand.core.settings import Settings
from measurand.core.storage import Location
from measurand.files.sources import path_of
from measurand.files.tables import read_table
from measurand.runs import folder
from measurand.runs.extractor import EXTRACTOR
from measurand.runs.grading import OWN_GRADER
from measurand.runs.observations import tabulate, written_trial
from measurand.runs.responses import OWN_COLUMNS, Responses, read_responses
from measurand.runs.runner import reading_of
from measurand.runs.samples import is_samples_file, read_samples
from measurand.studies.audit import analysis
from measurand.tasks.columns import expected_names

Records = Mapping[int, Mapping[str, Any]]
Scored = tuple[pl.DataFrame, Records, Marker, dict[str, Any]]
RECORDED = ("model", "task", "readout", "variant", "order", "repeat", "kind")


def score(
    source: Location,
    *,
    write: Location | None = None,
    response_column: str | None = None,
    out: Location | None = None,
    **options: Unpack[ScoreOptions],
) -> Result:
    """Read and grade the responses in a run folder or a file. The source is left as it is.

    `write` names a JSON Lines file for the rows, with `status`, `parsed` and `correct` added.
    """
    settings, path = parse_settings(options, ScoreOptions), path_of(source)
    folder.prepare(Path(out or "runs"))
    if copy := write and path_of(write):
        _check_destination(copy, path)
    if not path.exists():
        raise UsageError(f"There is no run folder or file {path}.")
    table, records, marker, design = (
        _score_run(path, settings)
        if path.is_dir()
        else _score_file(path, settings, response_column)
    )
    corrections = None
    if settings.corrections:
        corrections = read_corrections(Path(settings.corrections), items_of(table), strict=False)
        design["corrections"] = digest(sorted(corrections.items()))
    manifest = folder.new_manifest(
        design | {"command": "score", "scored_with": settings.model_dump(exclude_defaults=True)}
    )
    is_audit = design["study"] == "audit"
    result = analysis.analyse(table, design["tolerances"]) if is_audit else benchmark.analyse(table)
    result = result if corrections is None else with_corrections(result, table, corrections)
    notes = [Finding(**note) for note in design["notes"]]
    findings = (*map(_without_retry, result.findings), *notes, *marker.findings)
    details = {"setup": design["setup"], **result.details, **marker.details}
    destination = Path(out or folder.default_folder("score", path.resolve().stem, manifest["id"]))
    result = Result("score", result.estimates, findings, details, destination)
    save(manifest, table, result)
    if copy:
        _write_rows(copy, table, records)
    return result


def _check_destination(write: Path, source: Path) -> None:
    if write.suffix.lower() not in (".jsonl", ".ndjson") or write.is_dir():
        raise UsageError(f"--write gives JSON Lines, so name a file that ends in .jsonl: {write}.")
    if write.resolve() == source.resolve() or (write.exists() and not _is_scored(write)):
        raise UsageError(f"--write would replace {write}. Name another file.")
    folder.prepare(write.parent, flag="--write")


def _is_scored(path: Path) -> bool:
    """Whether it is empty or an earlier --write, so that a command can be repeated."""
    with path.open("rb") as stream:
        first = stream.readline()
    return not first or all(
        name in first for name in (b'"status": ', b'"parsed": ', b'"correct": ')
    )


def _without_retry(finding: Finding) -> Finding:
    """Scoring asks no model, so a missing response is no failure of this command."""
    if finding.code != "incomplete":
        return finding
    return replace(
        finding, code="missing", level="warn", message=finding.message.removesuffix(RETRY)
    )


def _marked(responses: Responses, settings: Settings) -> tuple[pl.DataFrame, Marker]:
    marker = open_marker(settings, {trial.prompt.item.kind for trial in responses.trials})
    readings = marker.mark(responses.trials, responses.readings, graders={})
    return tabulate(responses.models, responses.trials, readings), marker


def _score_file(path: Path, settings: Settings, response_column: str | None) -> Scored:
    expected = [*expected_names(settings), *OWN_COLUMNS, response_column or "response"]
    rows = read_table(
        path, expected=expected, sheet=settings.sheet, encoding=settings.encoding, originals=True
    )
    if is_samples_file(rows) and response_column is None:
        responses = read_samples(rows, settings)
    else:
        responses = read_responses(rows, settings, response_column)
    table, marker = _marked(responses, settings)
    task, models = responses.trials[0].task, ", ".join(dict.fromkeys(responses.models))
    design = {
        "study": "run",
        "tasks": [{"name": task, "file": str(path), "data_hash": file_hash(path)}],
        "setup": {"model": models, "tasks": [task], "file": str(path), "chat": None},
        "notes": [],
        "response_column": response_column,
    }
    return table, responses.records, marker, design


def _score_run(path: Path, settings: Settings) -> Scored:
    manifest, stored = read_measurement(path)
    # Only rules can be applied again: a task's own grader is not at hand, nor is an extractor.
    by_rules = pl.col("readout").eq("text") & ~pl.col("rule").is_in([EXTRACTOR, OWN_GRADER])
    numbered = stored.with_row_index("_row")
    written = numbered.filter(by_rules, pl.col("response").is_not_null())
    responses = Responses()
    for row in written.drop("_row").iter_rows(named=True):
        trial, reply = written_trial(row)
        responses.add(row["model"], trial, reading_of(trial, [reply]))
    fresh, marker = _marked(responses, settings)
    if kept := stored.filter(pl.col("rule").is_in([EXTRACTOR, OWN_GRADER])).height:
        message = f"{kept:,} readings by an extractor or the task's own grader are kept as stored."
        marker.findings.append(Finding("not-rescored", "undetermined", {}, message))
    parts = [numbered.join(written, on="_row", how="anti"), fresh.with_columns(written["_row"])]
    table = pl.concat(parts, how="diagonal_relaxed").sort("_row").drop("_row")
    design = {k: v for k, v in manifest.items() if k not in folder.STAMPS}
    return table, _as_records(table), marker, design | {"scored_from": manifest["id"]}


def _as_records(table: pl.DataFrame) -> Records:
    """The written rows of a run, or all if it has none, with the options as they were shown."""
    rows = table.with_row_index("_row")
    rows = rows.filter(readout="text") if (table["readout"] == "text").any() else rows
    return {
        row["_row"]: {
            **{name: row[name] for name in RECORDED},
            "id": row["item"],
            "question": row["question"],
            "options": [row["options"][option] for option in row["shown"]],
            "labels": row["labels"],
            "answer": row["answers"]
            if row["target"] is None
            else (row["labels"] or row["options"])[row["shown"].index(row["target"])],
            "response": row["response"],
            "finish_reason": row["finish_reason"],
        }
        for row in rows.iter_rows(named=True)
    }


def _write_rows(path: Path, table: pl.DataFrame, records: Records) -> None:
    added = table.select("status", "parsed", correct=pl.col("score") == 1).to_dicts()
    lines = []
    for index, record in records.items():
        # The file's own columns of these names are kept beside ours.
        displaced = {
            f"original_{name}": record[name]
            for name, value in added[index].items()
            if record.get(name, value) != value
        }
        lines.append(json.dumps({**displaced, **record, **added[index]}, default=str) + "\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")
