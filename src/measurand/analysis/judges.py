"""What stands against a judge's verdicts, wherever a judge is used."""

from collections import Counter
from collections.abc import Iterator, Sequence

from measurand.analysis.estimates import By
from measurand.analysis.obstacles import incomplete
from measurand.core.phrases import counted, listed
from measurand.core.records import Finding, Reading, Status
from measurand.runs.judge_prompts import JudgePrompt
from measurand.runs.runner import Trial


def missing_verdicts(
    readings: Sequence[Reading], prompt: JudgePrompt, asked: Sequence[Trial]
) -> Iterator[Finding]:
    if errors := [reading.error or "" for reading in readings if reading.status == Status.FAILED]:
        yield incomplete(
            f"The judge gave no reply to {counted(len(errors), 'prompt')}", errors[0], {}
        )
    causes = Counter(
        "too long for its window"
        if reading.truncated
        else "with too little probability on the labels"
        if reading.status == Status.ANSWERED
        else reading.status.replace("_", " ")
        for trial, reading in zip(asked, readings, strict=True)
        if reading.status != Status.FAILED and prompt.value(trial, reading) is None
    )
    if causes:
        parts = listed([f"{count:,} {cause}" for cause, count in causes.items()])
        message = (
            f"Of the judge's {len(readings):,} replies, these give no verdict: {parts}. They are "
            "left out, and count as no tie or loss."
        )
        yield Finding("no-verdict", "warn", {}, message)


def judges_itself(by: By, models: list[str]) -> Iterator[Finding]:
    def bare(name: str) -> str:
        last = name.partition(" (")[0].partition("@")[0].rstrip("/").rpartition("/")[2]
        return last.casefold().removeprefix("openai:").removeprefix("anthropic:")

    if same := [model for model in models if bare(model) == bare(by["judge"])]:
        message = (
            f"The judge is a model under test, {listed(same)}, and judges tend to favour their own "
            "responses. Use another."
        )
        yield Finding("judge-is-contestant", "warn", dict(by), message)
