"""One result of an experiment's runs: their table, and their estimates under their labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.checkpoints import curves_of
from measurand.analysis.model_table import model_table
from measurand.analysis.sides import load_sides
from measurand.analysis.verdicts import verdicts_of
from measurand.core.cases import Case, with_cases
from measurand.core.records import BASELINE, Finding, Result, Run
from measurand.runs.imported import joined_tables
from measurand.session.experiment import STUDY
from measurand.session.study import Study


def summed_up(
    command: str, out: Path, manifest: Mapping[str, Any], results: Sequence[Result]
) -> Result:
    """`results` are those of the manifest's runs that have no error."""
    finished = [run for run in manifest["runs"] if not run["error"]]
    labels = [run["label"] for run in finished]
    records = [result.record for result in results if result.record]
    failures = {run["label"]: run["error"] for run in manifest["runs"] if run["error"]}
    table = model_table(
        load_sides([out], None, "accuracy", merged=True, unscored=True), failures=failures
    )
    estimates = [row.mean for row in table.rows if row.mean]
    findings = [
        Finding("incomplete", "fail", {"model": label}, f"{label} failed: {error}")
        for label, error in failures.items()
    ]
    cases, answers = list[Case](), {}
    for run, result in zip(finished, results, strict=True):
        label = run["label"]
        estimates += (replace(x, by={**x.by, "model": label}) for x in result.estimates)
        findings += (replace(x, by={**x.by, "model": label}) for x in result.findings)
        cases += _audit_cases(result, label)
        answers[run["folder"]] = _headlines(result)
    runs = [{**run, "answer": answers.get(run["folder"], [])} for run in manifest["runs"]]
    details: dict[str, Any] = {"table": table.as_json(), "runs": runs}
    if curves := curves_of(table):
        details["curves"] = curves
    rows = [
        record.observations.filter(variant=BASELINE).with_columns(model=pl.lit(label))
        for label, record in zip(labels, records, strict=True)
    ]
    frames = {x: run.manifest.get("frames", {}) for x, run in zip(labels, records, strict=True)}
    return Result(
        command,
        tuple(estimates),
        tuple(findings),
        with_cases(details, cases) if cases else details,
        out,
        study=STUDY,
        record=Run({**manifest, "frames": frames}, joined_tables(rows), {}),
    )


def _headlines(result: Result) -> list[str]:
    answer = result.study.shown(result).answer if isinstance(result.study, Study) else None
    return list(answer.headlines) if answer else []


def _audit_cases(result: Result, label: str) -> Iterator[Case]:
    for case in verdicts_of(result):
        if case.suite == "audit" and case.outcome != "error":
            yield replace(case, name=f"{case.name} (model={label})")
