"""From what a user names to a table to predict, and from an interview to the way to ask it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from measurand.analysis.choices import Asking
from measurand.session.session import Interview
from measurand.session.reach import lack_for
from measurand.core.errors import UsageError
from measurand.core.records import Item
from measurand.core.settings import Settings, flag
from measurand.core.storage import Location
from measurand.files.frames import Frame, read_frame
from measurand.files.sources import path_of, stem_of
from measurand.readouts.probability import Probability
from measurand.studies.risk import acs, census
from measurand.studies.risk.asking import WRITTEN, opened
from measurand.studies.risk.dictionary import read_dictionaries
from measurand.studies.risk.problem import LABEL, Problem, Wording, own_problem

# That of the published figures.
USUAL_YEAR = 2018


@dataclass(frozen=True)
class Asked:
    """What is to be predicted, as the user put it."""

    task: str | None
    question: str | None
    context: str | None
    label: str | None
    positive: str | None
    features: Sequence[str]
    by: str | None
    dictionaries: Sequence[Path]
    year: int | None

    def load(self, table: Location, states: Sequence[str], settings: Settings) -> Problem:
        """`table` is a file, or a built-in task, whose records are then downloaded."""
        path = path_of(table)
        if not path.is_file() and (task := acs.task_named(str(table))):
            if self.task or self.question:
                raise UsageError(f"{task} is a task already, so leave --task and --question out.")
            records = census.person_records(self.year or USUAL_YEAR, states)
            return replace(self, task=task).of(records, None)
        if states:
            raise UsageError("--state is for a task that is downloaded, such as acs-income.")
        expected = filter(None, [*acs.COLUMNS, *LABEL, self.label, self.by, *self.features])
        frame = read_frame(
            path, expected, sheet=settings.sheet, encoding=settings.encoding, only=bool(self.task)
        )
        return self.of(frame, path, settings.encoding)

    def of(
        self, frame: Frame, path: Path | None, encoding: str = "utf-8", *, labelled: bool = True
    ) -> Problem:
        if self.question:
            if self.task or self.year:
                raise UsageError(
                    "--task and --year are for the Census tasks, and --question for yours."
                )
            return own_problem(
                frame,
                stem_of(frame.header.path),
                Wording(self.question.strip(), self.context or ""),
                read_dictionaries(self.dictionaries, encoding),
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
        for name in (name for name in ("label", "positive", "context") if getattr(self, name)):
            if name != "label" or frame.find(self.label or "") != frame.find(*LABEL):
                raise UsageError(f"{task} has its own {name}. {flag(name)} goes with --question.")
        named = re.search(r"(?<!\d)20[0-4]\d(?!\d)", path.name) if path else None
        year = self.year or (int(named[0]) if named else USUAL_YEAR)
        codes = read_dictionaries(self.dictionaries or [census.dictionary_for(year, path)])
        return acs.acs_problem(
            frame, task, year, codes, features=self.features, by=self.by, labelled=labelled
        )


def risk_asking(talk: Interview, readout: str | None, orders: int) -> Asking:
    if orders not in (1, 2):
        raise UsageError("--orders is 1 or 2: the outcome has two options.")
    name, budget = talk.choose_readout(readout, list(WRITTEN)), talk.settings.max_tokens
    asking = talk.asking(lambda drawn, n: Probability(budget or WRITTEN[name], drawn, n, name))
    if name != "number" or budget:
        return asking
    # Where a server cannot open the reply for the model, it writes the whole number.
    trial, *_ = opened(asking).trials("", Item("", ""), "?", ())
    return asking if lack_for(trial, talk.runner.backend) else opened(asking)
