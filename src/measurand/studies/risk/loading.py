"""Make a `Problem` of a table and of what the user wants predicted, or of a Census task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.settings import Settings, flag
from measurand.files.frames import Frame, read_frame
from measurand.files.sources import Source, sources_of, stem_of
from measurand.studies.risk import acs, census
from measurand.studies.risk.dictionary import read_dictionaries
from measurand.studies.risk.problem import LABEL, Problem, Wording, table_problem

# That of the published figures.
USUAL_YEAR = 2018


@dataclass(frozen=True)
class PredictionOptions:
    """What is to be predicted. The fields are parameters of `risk`."""

    task: str | None = None
    question: str | None = None
    context: str | None = None
    label: str | None = None
    positive: str | float | None = None
    features: Sequence[str] = ()
    by: str | None = None
    dictionaries: Sequence[object] = ()
    year: int | None = None

    def recorded(self) -> dict[str, Any]:
        return vars(self) | {"dictionaries": list(map(str, self._dictionary_sources()))}

    def _dictionary_sources(self) -> list[Source]:
        return sources_of(self.dictionaries, "dictionary") if self.dictionaries else []

    def load(self, source: Source, states: Sequence[str], settings: Settings) -> Problem:
        """A path that is no file may name a Census task, whose records are then downloaded."""
        path = source if isinstance(source, Path) else None
        if path and not path.is_file() and (task := acs.task_named(str(path))):
            if self.task or self.question:
                raise UsageError(f"{task} is a task already, so leave --task and --question out.")
            records = census.person_records(self.year or USUAL_YEAR, states)
            return replace(self, task=task).problem(records, None)
        if states:
            raise UsageError("--state is for a task that is downloaded, such as acs-income.")
        expected = filter(None, [*acs.COLUMNS, *LABEL, self.label, self.by, *self.features])
        frame = read_frame(
            source, expected, sheet=settings.sheet, encoding=settings.encoding, only=bool(self.task)
        )
        return self.problem(frame, path, settings.encoding)

    def problem(
        self, frame: Frame, path: Path | None, encoding: str = "utf-8", *, labelled: bool = True
    ) -> Problem:
        """`path` is the frame's file, if it has one. Without `labelled`, no outcome is read."""
        dictionaries = self._dictionary_sources()
        if self.question:
            if self.task or self.year:
                raise UsageError(
                    "--task and --year are for the Census tasks, and --question for yours."
                )
            return table_problem(
                frame,
                stem_of(frame.header.path),
                Wording(self.question.strip(), self.context or ""),
                read_dictionaries(dictionaries, encoding),
                label=self.label or (frame.find(*LABEL) if labelled else None),
                positive=self.positive,
                features=self.features,
                by=self.by,
            )
        if not (task := acs.require_task(self.task) if self.task else acs.task_of(frame)):
            raise UsageError(
                'Say what to predict, as in --question "Will this customer leave?" --label left. '
                f"For Census records, name a --task: {', '.join(acs.TASKS)}."
            )
        label = self.label if self.label and frame.find(self.label) != frame.find(*LABEL) else None
        for name, value in (
            ("label", label),
            ("positive", self.positive),
            ("context", self.context),
        ):
            if value not in (None, ""):
                raise UsageError(f"{task} has its own {name}. {flag(name)} goes with --question.")
        named = re.search(r"(?<!\d)20[0-4]\d(?!\d)", path.name) if path else None
        year = self.year or (int(named[0]) if named else USUAL_YEAR)
        codes = read_dictionaries(dictionaries or [census.dictionary_for(year, path)])
        return acs.acs_problem(
            frame, task, year, codes, features=self.features, by=self.by, labelled=labelled
        )
