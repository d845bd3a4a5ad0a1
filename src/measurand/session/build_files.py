"""The files of --junit and --summary. None is written over unless it is empty or our own."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from measurand.analysis.failures import item_outcomes
from measurand.core.cases import Case
from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.files.sources import path_of
from measurand.report.junit import JUNIT_START, as_junit
from measurand.report.verdicts import SUMMARY_END, SUMMARY_START, as_markdown
from measurand.runs import folder
from measurand.session.study import Study


@dataclass(frozen=True)
class BuildFiles:
    junit: Path | None
    summary: Path | None

    @classmethod
    def checked(cls, junit: object, summary: object) -> Self:
        files = cls(*(None if given is None else path_of(given) for given in (junit, summary)))
        if files.junit and files.summary and files.junit.resolve() == files.summary.resolve():
            raise UsageError(f"--junit and --summary both name {files.junit}. Give each its own.")
        if files.junit:
            _check(files.junit, "--junit", JUNIT_START, "</testsuites>")
        if files.summary and not _is_step_summary(files.summary):
            _check(files.summary, "--summary", SUMMARY_START, SUMMARY_END)
        return files

    def write(
        self,
        command: str,
        cases: Sequence[Case],
        result: Result | None = None,
        runs: Sequence[Result] = (),
    ) -> None:
        if self.junit:
            items = (outcome for run in runs for outcome in item_outcomes(run))
            # Jenkins fails a build whose report has no case.
            ended = [Case(command, "the command ends", "passed", "")]
            _write(self.junit, as_junit(cases or ended, items), "w")
        if self.summary:
            answer = None
            if result and isinstance(result.study, Study):
                answer = result.study.shown(result).answer
            text = as_markdown(command, cases, answer.headlines if answer else ())
            if _is_step_summary(self.summary):
                _write(self.summary, f"\n{text}", "a")
            else:
                _write(self.summary, text, "w")


def _is_step_summary(path: Path) -> bool:
    """GitHub shows all that a step's commands add to this file."""
    named = os.environ.get("GITHUB_STEP_SUMMARY")
    return bool(named and Path(named).resolve() == path.resolve())


def _check(path: Path, flag: str, start: str, end: str) -> None:
    if path.is_dir():
        raise UsageError(f"{flag} needs a file, and {path} is a folder. Name a file in it.")
    if not path.exists():
        folder.prepare(path.parent, flag=flag)
    elif not os.access(path, os.W_OK):
        raise UsageError(f"Cannot write to {path}. Name another file with {flag}.")
    elif path.is_file():
        text = path.read_text(encoding="utf-8", errors="replace").strip()
        if text and not (text.startswith(start) and text.endswith(end)):
            raise UsageError(
                f"{path} is already there, and is not as {flag} wrote it. Remove it, or name "
                "another file."
            )


def _write(path: Path, text: str, mode: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8", errors="backslashreplace") as file:
        file.write(text)
