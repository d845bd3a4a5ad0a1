"""The files of --junit and --summary. None is written over unless it is empty or as we wrote it."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from measurand.analysis.failures import item_outcomes
from measurand.analysis.verdicts import verdicts_of
from measurand.core.cases import Case, CaseItem, Outcome
from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.files.sources import path_of
from measurand.report.build_summary import as_markdown
from measurand.report.junit import as_junit
from measurand.runs import folder
from measurand.session.study import Study

JUNIT, SUMMARY, ENDS = "--junit", "--summary", "the command ends"
# A comment, in XML and in Markdown alike. Its hash tells our file from one that was edited.
_SEAL = "\n<!-- measurand verdicts, format 1, {} -->\n"
_SEALED = re.compile("(.*)" + _SEAL.format(r"(\w+)") + r"?\s*", re.DOTALL)


@dataclass(frozen=True)
class BuildFiles:
    """`paths` go by their flags."""

    command: str
    paths: dict[str, Path]

    @classmethod
    def named(cls, command: str, junit: object, summary: object) -> Self:
        given = {JUNIT: junit, SUMMARY: summary}
        return cls(command, {flag: path_of(x) for flag, x in given.items() if x is not None})

    def begin(self) -> None:
        """A process that is killed writes nothing more, and an earlier pass must not outlive it."""
        self._stop("It was started, and has not ended.", only_earlier=True)

    def check(self) -> None:
        if len({path.resolve() for path in self.paths.values()}) < len(self.paths):
            raise UsageError(f"{JUNIT} and {SUMMARY} name the same file. Give each its own.")
        for flag, path in self.paths.items():
            _check(flag, path)

    def stop(self, cause: str) -> None:
        self._stop(cause, only_earlier=False)

    def finish(self, result: Result, runs: Sequence[Result]) -> None:
        """The files are checked again, since the command itself may have written one there."""
        cases, headlines = verdicts_of(result), list[str]()
        if SUMMARY in self.paths and isinstance(result.study, Study):
            answer = result.study.shown(result).answer
            headlines += answer.headlines if answer else ()
        for flag in self.paths:
            self._write(flag, cases, (x for run in runs for x in item_outcomes(run)), headlines)

    def _stop(self, cause: str, *, only_earlier: bool) -> None:
        """A file that cannot be written must hide neither the cause nor the other file."""
        for flag, path in self.paths.items():
            if not only_earlier or (path.is_file() and not _is_step_summary(flag, path)):
                with suppress(UsageError, OSError):
                    self._write(flag, [Case(self.command, ENDS, "error", cause)])

    def _write(
        self,
        flag: str,
        cases: Sequence[Case],
        items: Iterable[tuple[CaseItem, Outcome]] = (),
        headlines: Sequence[str] = (),
    ) -> None:
        _check(flag, path := self.paths[flag])
        if flag == JUNIT:
            # Jenkins fails a build whose report has no case.
            text = as_junit(cases or [Case(self.command, ENDS, "passed", "")], items)
        else:
            text = as_markdown(self.command, cases, headlines)
        text = text.encode(errors="backslashreplace").decode()
        is_shared = _is_step_summary(flag, path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a" if is_shared else "w", encoding="utf-8") as file:
            file.write(f"\n{text}" if is_shared else text + _SEAL.format(_hash(text)))


def _is_step_summary(flag: str, path: Path) -> bool:
    """GitHub shows all that a step's commands add to this file."""
    named = os.environ.get("GITHUB_STEP_SUMMARY")
    return bool(flag == SUMMARY and named and Path(named).resolve() == path.resolve())


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _check(flag: str, path: Path) -> None:
    if path.is_dir():
        raise UsageError(f"{flag} needs a file, and {path} is a folder. Name a file in it.")
    if not path.exists():
        folder.prepare(path.parent, flag=flag)
    elif not os.access(path, os.W_OK):
        raise UsageError(f"Cannot write to {path}. Name another file with {flag}.")
    elif path.is_file() and not _is_step_summary(flag, path):
        text = path.read_text(encoding="utf-8", errors="replace")
        sealed = _SEALED.fullmatch(text)
        if text.strip() and not (sealed and _hash(sealed[1]) == sealed[2]):
            raise UsageError(
                f"{path} is already there, and is not as {flag} wrote it. Remove it, or name "
                "another file."
            )
