"""Fit a plan's readouts to what the back end offers."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from measurand.api.planning import Plan
from measurand.backends.protocol import Backend, Lack
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, listed
from measurand.core.records import BASELINE, Finding
from measurand.readouts import USUAL, check_needs, choose_readouts
from measurand.readouts.base import Readout
from measurand.readouts.first_token import THOUGHT_FIRST
from measurand.runs.runner import Trial
from measurand.studies.design import cross
from measurand.tasks.task import Task

log = logging.getLogger(__name__)


def lack_for(trial: Trial, backend: Backend) -> Lack | None:
    return next(filter(None, map(backend.lacks, trial.readout.requests(trial.prompt))), None)


def require_readout(trial: Trial, backend: Backend) -> None:
    if lack := lack_for(trial, backend):
        raise UsageError(f"{backend.name} offers no {lack.what}. Read the judge by text.")


def within_reach(plan: Plan, backend: Backend, *, chat: bool) -> tuple[Plan, list[Finding]]:
    """Drop each default readout that cannot work, with a finding. A named one is an error."""
    readouts, notes = {}, list[Finding]()
    for task in plan.tasks:
        reach = _Reach(plan, task, backend, chat)
        usual = plan.readouts[task.name]
        lacks = {readout.name: lack for readout in usual if (lack := reach.lack(readout))}
        kept = [readout for readout in usual if readout.name not in lacks]
        for name, lack in lacks.items():
            if plan.settings.readout or reach.flag_behind(lack):
                raise reach.error(name, lack)
        kept = kept or reach.working(USUAL)
        for name, lack in lacks.items():
            if not kept:
                raise reach.error(name, lack)
            message = (
                f"{backend.name} offers no {lack.what}, so {task.name} is read by "
                f"{listed(_names(kept))}, and not by {name}. Compare only scores of one readout."
                f"{reach.without_chat(name)}"
            )
            log.warning("%s", message)
            by = {"task": task.name, "readout": name}
            notes.append(Finding("readout-dropped", "undetermined", by, message))
        readouts[task.name] = kept
    check_needs({readout.name for own in readouts.values() for readout in own}, plan.settings)
    return replace(plan, readouts=readouts), notes


def without_unmeasured(table: pl.DataFrame) -> tuple[pl.DataFrame, list[Finding]]:
    """A model may think on the questions and not on the probe, and then has no first token."""
    measured = table.filter(pl.col("rule").ne_missing(THOUGHT_FIRST))
    if measured.height == table.height:
        return table, []
    message = (
        f"The model thought first on {counted(table.height - measured.height, 'prompt')}, which "
        "have no first token and are left out of that readout. Use --readout text."
    )
    if not (measured["variant"] == BASELINE).any():
        raise UsageError(message)
    return measured, [Finding("readout-dropped", "warn", {"readout": "first-token"}, message)]


def _names(readouts: Iterable[Readout]) -> list[str]:
    return list(dict.fromkeys(readout.name for readout in readouts))


@dataclass(frozen=True)
class _Reach:
    plan: Plan
    task: Task
    backend: Backend
    chat: bool

    def lack(self, readout: Readout) -> Lack | None:
        """One prompt stands for the task: a back end lacks kinds of request, not questions."""
        baseline = self.plan.baseline(self.task, chat=self.chat)
        trials = cross(self.task, [baseline], [readout], self.plan.settings)
        return lack_for(next(trials), self.backend)

    def working(self, names: Sequence[str]) -> list[Readout]:
        found: list[Readout] = []
        for name in names:
            settings = self.plan.settings.model_copy(update={"readout": [name]})
            try:
                own = choose_readouts(self.task, settings)
            except UsageError:
                continue
            found += [] if self.lack(own[0]) else own
        return found

    def flag_behind(self, lack: Lack) -> str:
        """The flag to leave out. Running text is plain whatever the flags say."""
        plain = self.plan.is_plain(self.task) or self.plan.settings.chat is not False
        return "" if lack.flag == "--no-chat" and plain else lack.flag

    def without_chat(self, name: str) -> str:
        works = self.chat and replace(self, chat=False).working([name])
        return f" With --no-chat, {name} works." if works else ""

    def error(self, name: str, lack: Lack) -> UsageError:
        opening = f"{self.backend.name} offers no {lack.what}"
        if flag := self.flag_behind(lack):
            advice = f"{opening}. Leave {flag} out, or use a local model."
        else:
            others = [f"--readout {other}" for other in _names(self.working(USUAL))]
            advice = (
                f"{opening}, which the {name} readout of {self.task.name} needs. "
                f"Use {' or '.join([*others, 'a local model'])}.{self.without_chat(name)}"
            )
        return UsageError(f"{advice} If the server has changed, give a new --model-version.")
