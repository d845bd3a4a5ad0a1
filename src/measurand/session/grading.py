"""What follows the reading of responses: the model extractor, then grading, then any judge."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from measurand.analysis.obstacles import RETRY
from measurand.answers.sandbox import Sandbox, open_sandbox
from measurand.backends.protocol import Backend
from measurand.backends.served.line import Allowance
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import BASELINE, Finding, Kind, Level, Reading, Status
from measurand.core.settings import Settings, as_given
from measurand.readouts.first_token import THOUGHT_FIRST
from measurand.runs.extractor import extract
from measurand.runs.grading import OWN_GRADER, grade
from measurand.runs.runner import Trial
from measurand.session.judge_grader import JudgeGrader
from measurand.session.models import open_helper, running_helper
from measurand.tasks.task import Grader, Task

UNCONTAINED = (
    "bubblewrap is missing or cannot run here, so the model's code could reach your files and the "
    "network. Install it, or use a disposable machine."
)


@dataclass
class Grading:
    """`findings` and `details` gather what the result must say about the grading."""

    settings: Settings
    graders: Mapping[str, Grader]
    judges: Sequence[JudgeGrader]
    sandbox: Sandbox | None
    extractor: Backend | None
    findings: list[Finding] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def grade(
        self, trials: Sequence[Trial], readings: Sequence[Reading], model: str = ""
    ) -> list[Reading]:
        if self.extractor is not None:
            readings = self._extract(self.extractor, trials, readings)
        if self.sandbox is not None and "sandbox" not in self.details:
            self.details["sandbox"] = "bubblewrap" if self.sandbox.wrapper else "process"
            if not self.sandbox.wrapper:
                self.findings.append(Finding("uncontained-code", "warn", {}, UNCONTAINED))
        graded = grade(trials, readings, graders=self.graders, sandbox=self.sandbox)
        for judge in self.judges:
            graded, findings = judge.grade(trials, graded, model)
            self.findings += findings
        return graded

    def ungraded(self, trials: Sequence[Trial], readings: Sequence[Reading]) -> list[Reading]:
        """For when grading has failed: our rules must not score what a task's own grader should."""
        tasks = {*self.graders, *(judge.task for judge in self.judges)}
        error = "the command stopped before the task's grader had scored them"
        return [
            replace(reading, status=Status.FAILED, rule=OWN_GRADER, error=error)
            if trial.task in tasks and reading.response is not None
            else reading
            for trial, reading in zip(trials, readings, strict=True)
        ]

    def without_unmeasured(self, table: pl.DataFrame) -> pl.DataFrame:
        """A model may think on the questions and not on the probe, and then has no first token."""
        measured = table.filter(pl.col("rule").ne_missing(THOUGHT_FIRST))
        if measured.height == table.height:
            return table
        message = (
            f"The model thought first on {counted(table.height - measured.height, 'prompt')}, "
            "which have no first token and are left out of that readout. Use --readout text."
        )
        if BASELINE in table["variant"] and BASELINE not in measured["variant"]:
            raise UsageError(message)
        self.findings.append(
            Finding("readout-dropped", "warn", {"readout": "first-token"}, message)
        )
        return measured

    def _extract(
        self, model: Backend, trials: Sequence[Trial], readings: Sequence[Reading]
    ) -> list[Reading]:
        with running_helper(model, self.settings) as runner:
            done = extract(trials, readings, runner)
        earlier = self.details.get("extractor", {})
        counts = {"asked": done.asked, "read": done.read, "failed": done.failed}
        counts = {name: count + earlier.get(name, 0) for name, count in counts.items()}
        work = {"work": model.activity()} if model.metered else {}
        self.details["extractor"] = {"model": model.name, **counts, **work}
        if earlier and not done.asked:
            return done.readings
        message = (
            f"{model.name} read {done.read:,} of {counted(done.asked, 'unreadable response')}."
        )
        if done.read:
            message += " A model can misread: check those readings in the report."
        if done.cut_off:
            message += f" On {done.cut_off:,} it ran out of tokens: choose one that does not think."
        level: Level = "warn" if done.read or done.cut_off else "pass"
        self.findings.append(Finding("extractor", level, {}, message))
        if done.failed:
            message = f"The extractor failed on {done.failed:,}.{RETRY}"
            self.findings.append(Finding("incomplete", "fail", {}, message))
        return done.readings


def open_grading(
    settings: Settings,
    kinds: Collection[Kind],
    tasks: Sequence[Task],
    model: object,
    allowance: Allowance,
    *,
    may_import: bool = True,
) -> Grading:
    """Check now what would otherwise fail only after the model has run.

    `kinds` are those that our rules will grade, and `may_import` is about the extractor's name.
    """
    sandbox = extractor = None
    if "code" in kinds:
        if not settings.allow_code:
            raise UsageError(
                "Grading this task runs code that the model wrote. "
                "Read what is contained in docs/tasks.md, then pass --allow-code."
            )
        sandbox = open_sandbox()
    judges = [
        JudgeGrader(
            task.name, judge, open_helper(judge.model, model, settings, allowance), settings
        )
        for task in tasks
        if (judge := task.judge)
    ]
    if settings.extractor:
        given = as_given(settings.extractor)
        extractor = open_helper(given, model, settings, allowance, may_import=may_import)
    graders = {task.name: task.grader for task in tasks if task.grader}
    return Grading(settings, graders, judges, sandbox, extractor)
