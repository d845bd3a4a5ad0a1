"""An experiment's table, and then what stands against its runs. For a dry run, its cost."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from measurand.core.cases import cases_in
from measurand.core.phrases import counted, some
from measurand.core.records import Finding, Result
from measurand.report.findings import labelled
from measurand.report.model_table import table_answer, table_block
from measurand.report.table_charts import change_table, table_charts
from measurand.report.usage import cost_text
from measurand.report.view import Findings, Lines, TextTable, View

MOST_NAMED = 3


def view(result: Result) -> View:
    if "table" not in result.details:
        return _plan(result)
    table, runs = result.details["table"], result.details["runs"]
    flaws = [x for x in result.findings if x.level in ("warn", "fail")]
    verdicts = Lines(list(_verdicts(result)))
    folders = [[run["label"], run["folder"], run["error"] or ""] for run in runs]
    curves = result.details.get("curves")
    changes = [change_table(table, curves)] if curves else []
    return View(
        f"{counted(len(table['rows']), 'model')} on {counted(len(table['columns']), 'task')}",
        "A repeat of an experiment, with no cache" if result.command == "rerun" else "",
        answer=table_answer(table),
        standings=table_block(table),
        cautions=[verdicts],
        summary=[*changes, Lines(_flaw_lines(flaws))],
        charts=lambda _: table_charts(table, curves),
        tables=[
            *changes,
            TextTable("The runs, in this folder", ["model", "folder", "error"], folders),
            Findings(labelled(flaws, set())),
        ],
    )


def _verdicts(result: Result) -> Iterator[str]:
    """A run's answer is its scores, which the table has. An audit and a repeat say more."""
    if result.command == "audit":
        runs = result.details["runs"]
        yield from (f"{run['label']}: {line}" for run in runs for line in run["answer"])
        audited = (case for case in cases_in(result.details) if case.suite == "audit")
        yield from (f"{case.name}: {case.outcome}." for case in audited)
    repeats = [x for x in result.findings if x.code == "not-reproduced"]
    if repeats and all(finding.level == "pass" for finding in repeats):
        yield "Every run gave the same answers again."
    for finding in (finding for finding in repeats if finding.level != "pass"):
        yield f"{', '.join(finding.by.values())}: {finding.message}"


def _flaw_lines(flaws: Sequence[Finding]) -> list[str]:
    models: dict[str, dict[str, None]] = {}
    for finding in sorted(flaws, key=lambda finding: finding.level != "fail"):
        heading = f"{finding.level.upper()} {finding.code}"
        models.setdefault(heading, {})[finding.by["model"]] = None
    lines = [f"{heading}: {some(list(names), MOST_NAMED)}" for heading, names in models.items()]
    return ["The report explains these findings:", *lines] if lines else []


def _plan(result: Result) -> View:
    runs = result.details["runs"]
    columns = ["model", "requests", "cached", "tokens to read"]
    lines = [f"{counted(len(runs), 'run')}. No model was asked.", cost_text(result.details["cost"])]
    return View(
        f"What '{result.command}' would ask",
        summary=[TextTable("", columns, list(map(_row, runs))), Lines(lines)],
    )


def _row(run: Mapping[str, Any]) -> list[object]:
    return [run["label"], *(run["cost"][x] for x in ("requests", "cached", "tokens_to_read"))]
