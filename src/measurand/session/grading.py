"""What follows the reading of responses: extractor, grading, matcher, any judge, then checks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from measurand.analysis.obstacles import RETRY
from measurand.answers.sandbox import Sandbox, open_sandbox
from measurand.backends.protocol import Backend
from measurand.backends.served.line import Allowance
from measurand.checks.registry import turns_of
from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import BASELINE, KEYED, Finding, Kind, Level, Reading, Status
from measurand.core.settings import Settings, as_given
from measurand.readouts.first_token import THOUGHT_FIRST
from measurand.runs.extractor import extract
from measurand.runs.grading import OWN_GRADER, grade
from measurand.runs.matcher import CONTROLS, match_doubtful, misjudged_controls
from measurand.runs.runner import Trial
from measurand.runs.turns import graded_by_turn
from measurand.session.checker import Checker
from measurand.session.judge_grader import AskedJudge, JudgeGrader
from measurand.session.models import open_helper, running_helper
from measurand.tasks.task import Grader, Task

UNCONTAINED = (
    "bubblewrap is missing or cannot run here, so the model's code could reach your files and the "
    "network. Install it, or use a disposable machine."
)

# What the result counts of the matcher's work.
MATCHER_COUNTS = (
    *("asked", "correct", "incorrect", "not_attempted", "made_right", "made_wrong"),
    *("unreadable", "cut_off", "failed", "controls_misjudged"),
)


@dataclass
class Grading:
    """`findings` and `details` gather what the result must say about the grading."""

    settings: Settings
    graders: Mapping[str, Grader]
    judges: Sequence[JudgeGrader]
    sandbox: Sandbox | None
    extractor: Backend | None
    matcher: Backend | None
    checker: Checker
    findings: list[Finding] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def grade(
        self, trials: Sequence[Trial], readings: Sequence[Reading], model: str = ""
    ) -> list[Reading]:
        return graded_by_turn(trials, readings, partial(self._grade, model=model))

    def _grade(
        self, trials: Sequence[Trial], readings: Sequence[Reading], model: str
    ) -> list[Reading]:
        if self.extractor is not None:
            readings = self._extract(self.extractor, trials, readings)
        if self.sandbox is not None and "sandbox" not in self.details:
            self.details["sandbox"] = "bubblewrap" if self.sandbox.wrapper else "process"
            if not self.sandbox.wrapper:
                self.findings.append(Finding("uncontained-code", "warn", {}, UNCONTAINED))
        graded = grade(trials, readings, graders=self.graders, sandbox=self.sandbox)
        if self.matcher is not None:
            graded = self._match(self.matcher, trials, graded)
        for judge in self.judges:
            graded, findings = judge.grade(trials, graded, model)
            self.findings += findings
        graded, findings = self.checker.check(trials, graded, model, self._with_own_grading)
        self.findings += [finding for finding in findings if finding not in self.findings]
        if judges := [*(x.asked for x in self.judges), *filter(None, [self.checker.judge])]:
            self.details["judges"] = [judge.described() for judge in judges]
        return graded

    @property
    def _with_own_grading(self) -> set[str]:
        return {*self.graders, *(judge.task for judge in self.judges)}

    def ungraded(self, trials: Sequence[Trial], readings: Sequence[Reading]) -> list[Reading]:
        """For when grading has failed: our rules must not score what a task's own grader should."""
        tasks = self._with_own_grading
        error = "the command stopped before the task's grader or checks had scored them"
        return [
            replace(reading, status=Status.FAILED, rule=OWN_GRADER, certainty=None, error=error)
            if reading.response is not None
            and (trial.task in tasks or any(x.checks for x in turns_of(trial.prompt.item)))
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

    def _match(
        self, model: Backend, trials: Sequence[Trial], readings: Sequence[Reading]
    ) -> list[Reading]:
        earlier = self.details.get("matcher", {})
        judged = {judge.task for judge in self.judges}
        ours = [index for index, trial in enumerate(trials) if trial.task not in judged]
        with running_helper(model, self.settings) as runner:
            decided, counts = match_doubtful(
                [trials[index] for index in ours], [readings[index] for index in ours], runner
            )
            if counts["asked"] and not earlier.get("asked"):
                counts["controls_misjudged"] = misjudged_controls(runner)
        if counts["failed"]:
            message = f"The matcher failed on {counts['failed']:,}.{RETRY}"
            self.findings.append(Finding("incomplete", "fail", {}, message))
        totals = {name: counts[name] + earlier.get(name, 0) for name in MATCHER_COUNTS}
        work = {"work": model.activity()} if model.metered else {}
        self.details["matcher"] = {"model": model.name, **totals, **work}
        self.findings[:] = [finding for finding in self.findings if finding.code != "matcher"]
        self.findings.append(_matcher_finding(model.name, totals))
        by_index = dict(zip(ours, decided, strict=True))
        return [by_index.get(index, reading) for index, reading in enumerate(readings)]


def _matcher_finding(model: str, counts: Mapping[str, int]) -> Finding:
    if not counts["asked"]:
        return Finding("matcher", "pass", {}, f"No reading was in doubt, so {model} was not asked.")
    decided = counts["correct"] + counts["incorrect"] + counts["not_attempted"]
    message = (
        f"{model} decided {decided:,} of {counted(counts['asked'], 'response')} that the rules "
        "were unsure of."
    )
    if decided:
        message += (
            f" It found {counts['correct']:,} correct, {counts['incorrect']:,} incorrect and "
            f"{counts['not_attempted']:,} not attempted, which gains {counts['made_right']:,} "
            f"right answers and loses {counts['made_wrong']:,}. A model can misjudge: check its "
            "verdicts in the report."
        )
    if decided < counts["asked"]:
        message += (
            f" The rules' reading stands where its reply was unreadable ({counts['unreadable']:,}),"
            f" ran out of tokens ({counts['cut_off']:,}) or failed ({counts['failed']:,})."
        )
    if misjudged := counts["controls_misjudged"]:
        message = (
            f"The matcher misjudged {misjudged} of {len(CONTROLS)} plain cases whose verdicts are "
            f"known. Do not quote this accuracy: choose a stronger model. {message}"
        )
    return Finding("matcher", "fail" if misjudged else "warn", {}, message)


def open_grading(
    settings: Settings,
    kinds: Collection[Kind],
    tasks: Sequence[Task],
    model: object,
    allowance: Allowance,
    *,
    may_import: Callable[[object], bool] = lambda name: True,
    check_early: bool = True,
) -> Grading:
    """Check now what would otherwise fail only after the model has run.

    `kinds` are those that our rules will grade, and `may_import` says whether a name in the
    settings may cause an import. Without `check_early`, a check is prepared only when it is made.
    """
    if settings.matcher and kinds and not set(kinds) & set(KEYED):
        raise UsageError(
            f"--matcher holds an answer against a key, and items of the kind {min(kinds)!r} are "
            "graded otherwise. Leave it out."
        )
    if settings.matcher and tasks and all(task.grader or task.judge for task in tasks):
        raise UsageError(
            f"--matcher decides what our rules are unsure of, and {tasks[0].name} has its own "
            "grader or judge. Leave it out."
        )
    sandbox = None
    if "code" in kinds:
        if not settings.allow_code:
            raise UsageError(
                "Grading this task runs code that the model wrote. "
                "Read what is contained in docs/tasks.md, then pass --allow-code."
            )
        sandbox = open_sandbox()

    def open_judge(name: object, *, trusted: bool = False) -> AskedJudge:
        backend = open_helper(
            name, model, settings, allowance.for_role("judge"), may_import=trusted
        )
        return AskedJudge(backend, settings)

    judges = [
        JudgeGrader(task.name, judge, open_judge(judge.model))
        for task in tasks
        if (judge := task.judge)
    ]
    named = partial(open_judge, as_given(settings.judge), trusted=may_import(settings.judge))
    own_judges = {judge.task: judge.asked for judge in judges}
    checker = Checker(settings, named if settings.judge else None, own_judges, may_import)
    for task in tasks if check_early else ():
        checker.check_early(task.name, task.items)
    extractor, matcher = (
        open_helper(
            as_given(name),
            model,
            settings,
            allowance.for_role(role),
            may_import=may_import(name),
        )
        if name
        else None
        for role, name in (("extractor", settings.extractor), ("matcher", settings.matcher))
    )
    graders = {task.name: task.grader for task in tasks if task.grader}
    return Grading(settings, graders, judges, sandbox, extractor, matcher, checker)
