"""What follows the reading of responses: the model extractor, then grading."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from measurand.analysis.obstacles import RETRY
from measurand.answers.sandbox import Sandbox, open_sandbox
from measurand.api.judged import JudgeGrader
from measurand.backends.protocol import Backend
from measurand.backends.served.line import Allowance
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Finding, Kind, Level, Reading
from measurand.core.settings import Settings
from measurand.runs.extractor import extract
from measurand.runs.grading import grade
from measurand.runs.runner import Trial
from measurand.session.models import check_flags, open_helper, running
from measurand.tasks.task import Grader, Judge


@dataclass
class Marker:
    """`findings` and `details` gather what the result must say about the marking."""

    settings: Settings
    sandbox: Sandbox | None
    extractor: Backend | None
    judges: Sequence[JudgeGrader] = ()
    findings: list[Finding] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def mark(
        self,
        trials: Sequence[Trial],
        readings: Sequence[Reading],
        graders: Mapping[str, Grader],
        model: str = "",
    ) -> list[Reading]:
        if self.extractor is not None:
            readings = self._extract(self.extractor, trials, readings)
        if self.sandbox is not None:
            self.details["sandbox"] = "bubblewrap" if self.sandbox.wrapper else "process"
            if not self.sandbox.wrapper:
                message = (
                    "bubblewrap is missing or cannot run here, so the model's code could reach "
                    "your files and the network. Install it, or use a disposable machine."
                )
                self.findings.append(Finding("uncontained-code", "warn", {}, message))
        graded = grade(trials, readings, graders=graders, sandbox=self.sandbox)
        for judge in self.judges:
            graded, findings = judge.grade(trials, graded, model)
            self.findings += findings
        return graded

    def _extract(
        self, model: Backend, trials: Sequence[Trial], readings: Sequence[Reading]
    ) -> list[Reading]:
        with running(model, self.settings) as runner:
            done = extract(trials, readings, runner)
        counts = {"asked": done.asked, "read": done.read, "failed": done.failed}
        work = {"work": model.activity()} if model.metered else {}
        self.details["extractor"] = {"model": model.name, **counts, **work}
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


def open_marker(
    settings: Settings,
    written_kinds: Collection[Kind],
    model: object = None,
    allowance: Allowance | None = None,
    judges: Mapping[str, Judge] | None = None,
) -> Marker:
    """Checks now what would otherwise fail only after the model has run."""
    sandbox = None
    if "code" in written_kinds:
        if not settings.allow_code:
            raise UsageError(
                "Grading this task runs code that the model wrote. "
                "Read what is contained in docs/tasks.md, then pass --allow-code."
            )
        sandbox = open_sandbox()
    allowance, judges = allowance or Allowance(settings.max_requests), judges or {}
    check_flags(model, settings, [judge.model for judge in judges.values()])
    opened = partial(open_helper, model=model, settings=settings, allowance=allowance)
    graders = [JudgeGrader(task, own, opened(own.model), settings) for task, own in judges.items()]
    return Marker(
        settings, sandbox, opened(settings.extractor) if settings.extractor else None, graders
    )
