"""A judge as a task's grader."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

from measurand.analysis.judges import judges_itself, missing_verdicts, with_verdicts
from measurand.answers.thinking import without_thinking
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.records import Finding, Prompt, Reading, Status
from measurand.core.settings import Settings
from measurand.runs.grading import OWN_GRADER
from measurand.runs.judge_prompts import JudgePrompt
from measurand.runs.observations import tabulate
from measurand.runs.runner import Trial
from measurand.session.asked_model import lack_for
from measurand.session.models import running_helper
from measurand.tasks.task import Judge


def require_readout(trial: Trial, judge: Backend) -> None:
    if lack := lack_for(trial, judge):
        raise UsageError(f"{judge.name} offers no {lack.what}. Read the judge by text.")


@dataclass
class AskedJudge:
    """A judge, and what it has been asked in all rounds."""

    backend: Backend
    settings: Settings
    counts: Counter[str] = field(default_factory=Counter)

    def read(self, trials: Sequence[Trial]) -> list[Reading]:
        with running_helper(self.backend, self.settings) as runner:
            try:
                return runner.read(trials)
            finally:
                self.counts.update(
                    asked=len(trials), requests=runner.requests, cache_hits=runner.cache_hits
                )

    def described(self) -> dict[str, Any]:
        """For the result's details."""
        work = {name: self.counts[name] for name in ("requests", "cache_hits")}
        about = {"model": self.backend.name, "asked": self.counts["asked"]}
        return {**about, "work": {**work, **self.backend.activity()}}


class JudgeGrader:
    """Making one checks the judge, so that a fault shows before the model under test has run."""

    def __init__(self, task: str, judge: Judge, asked: AskedJudge) -> None:
        self.task, self.asked, self.backend = task, asked, (backend := asked.backend)
        self.prompt = JudgePrompt(
            judge.mode, backend.has_chat_template, judge.readout, judge.rubric, judge.prompt
        )
        self.prompt.check()
        texts = dict.fromkeys(("question", "reference", "response"), "text")
        require_readout(self.prompt.trial(task, "", texts), backend)

    def grade(
        self, trials: Sequence[Trial], readings: Sequence[Reading], model: str
    ) -> tuple[list[Reading], list[Finding]]:
        """A response with no verdict has no score. One with no text scores 0."""
        graded, asked = list(readings), {}
        for index, (trial, reading) in enumerate(zip(trials, readings, strict=True)):
            if trial.task != self.task or reading.response is None:
                continue
            item = trial.prompt.item
            graded[index] = replace(
                reading, rule=OWN_GRADER, certainty=None, outcome=None, scores={"score": 0}
            )
            if text := without_thinking(reading.response):
                texts = {"question": _question_shown(trial.prompt), "response": text}
                if self.prompt.mode == "reference":
                    texts["reference"] = " or ".join(item.answers)
                asked[index] = self.prompt.trial(self.task, item.id, texts)
        questions = list(asked.values())
        verdicts = self.asked.read(questions)
        replies = tabulate(repeat(self.backend.name), questions, verdicts)
        replies = with_verdicts(replies, self.prompt.mode)
        for index, verdict, value in zip(asked, verdicts, replies["value"], strict=True):
            response = graded[index]
            graded[index] = replace(
                response,
                # Our rules need not find an answer that the judge can.
                status=Status.ANSWERED
                if value or response.status == Status.UNREADABLE
                else response.status,
                scores={} if value is None else {"score": value},
                outcome=verdict.response or verdict.error,
            )
        scaled = ""
        if self.prompt.mode == "rubric":
            scaled = ", with {} to {} scaled to 0 to 1".format(*self.prompt.score_scale)
        by = {"task": self.task, "judge": self.backend.name}
        message = (
            f"The accuracy is the mean of {self.backend.name}'s verdicts{scaled}. Check it against "
            "human labels with 'measurand judge' before you rely on it."
        )
        return graded, [
            *(replace(finding, by=by) for finding in missing_verdicts(replies)),
            *judges_itself(by, [model]),
            Finding("judged", "undetermined", by, message),
        ]


def _question_shown(prompt: Prompt) -> str:
    """A task's own prompt may add a passage from another column."""
    if isinstance(context := prompt.context, str):
        return context if prompt.item.fields else prompt.item.question
    return [turn.content for turn in context if turn.role == "user"][-1]
