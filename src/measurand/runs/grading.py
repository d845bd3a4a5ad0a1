"""Grade written answers, once they have been read."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import SupportsFloat

from measurand.answers.comparing import match
from measurand.answers.grading import strictly_right
from measurand.answers.sandbox import PASSED, Sandbox
from measurand.answers.stated import Match
from measurand.answers.thinking import without_thinking
from measurand.backends.protocol import DECLINED
from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Certainty, Item, Reading, Status
from measurand.runs.runner import Trial
from measurand.tasks.task import Grader

OWN_GRADER = "grader"
# The outcome of a comparison with the key that did not end. Its row has no score.
TIMED_OUT = "comparison timed out"
# The rules of readings that come with their score: a file's own, or by equal strings.
FILE_GRADE, EXACT = ALREADY_GRADED = ("file", "exact")


def grade(
    trials: Sequence[Trial],
    readings: Sequence[Reading],
    *,
    graders: Mapping[str, Grader],
    sandbox: Sandbox | None,
) -> list[Reading]:
    """`graders` holds the tasks that have one of their own. Code needs the `sandbox`."""
    graded, programs = list(readings), {}
    for index, (trial, reading) in enumerate(zip(trials, readings, strict=True)):
        item = trial.prompt.item
        if trial.readout.role != "response" or reading.status == Status.FAILED:
            continue
        if reading.rule in ALREADY_GRADED:
            continue
        if trial.task in graders:
            graded[index] = _by_grader(graders[trial.task], item, reading)
        elif item.kind == "code" and reading.parsed is not None:
            programs[index] = _program(item, reading)
        else:
            graded[index] = _against_key(trial, reading)
    if programs:
        assert sandbox is not None
        distinct = list(dict.fromkeys(programs.values()))
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            outcomes = dict(zip(distinct, pool.map(sandbox.run, distinct), strict=True))
        for index, program in programs.items():
            graded[index] = _with_outcome(readings[index], outcomes[program])
    return graded


def _program(item: Item, reading: Reading) -> str:
    # Reading drops the line break before the code, which a prompt that ends in mid-line needs.
    skipped = (reading.response or "")[: reading.span[0] if reading.span else 0]
    gap = "\n" if "\n" in skipped and not item.question.endswith("\n") else ""
    return f"{item.question}{gap}{reading.parsed}\n{item.fields['test']}"


def _against_key(trial: Trial, reading: Reading) -> Reading:
    item = trial.prompt.item
    if item.kind == "code":
        return replace(reading, scores={"score": 0.0})
    if item.right_answer is None or item.kind == "reference":
        return replace(reading, scores={})
    scores, response = {}, reading.response or ""
    if item.kind != "refusal":
        # An answer that the budget or a filter may have cut short is none, however it is read.
        stated = reading.status != Status.CUT_OFF and reading.finish_reason not in DECLINED
        scores["score_strict"] = float(stated and strictly_right(trial.prompt, response))
    if item.kind == "choice":
        return replace(reading, scores=scores)
    right, doubtful = (
        Match(False) if reading.parsed is None else match(item, reading.parsed, response)
    )
    if right is None:
        return replace(reading, certainty=Certainty.DOUBTFUL, outcome=TIMED_OUT, scores=scores)
    certainty = Certainty.DOUBTFUL if doubtful else reading.certainty
    return replace(reading, certainty=certainty, scores={**scores, "score": float(right)})


def _with_outcome(reading: Reading, outcome: str) -> Reading:
    unfinished = outcome != PASSED and reading.finish_reason == "length"
    status = Status.CUT_OFF if unfinished else reading.status
    return replace(reading, status=status, outcome=outcome, scores={"score": outcome == PASSED})


def _by_grader(grader: Grader, item: Item, reading: Reading) -> Reading:
    text = without_thinking(reading.response or "")
    # A server can withhold the text, or spend the whole budget on reasoning kept apart from it.
    withheld = reading.finish_reason in DECLINED or (not text and reading.status == Status.CUT_OFF)
    score = None if text is None or withheld else grader(item, text)
    if score is None:
        status: Status = Status.UNREADABLE if reading.status == Status.ANSWERED else reading.status
    elif isinstance(score, SupportsFloat) and 0 <= float(score) <= 1:
        status = Status.ANSWERED
    else:
        raise UsageError(
            f"The grader gave {shortened(repr(score))} to item {item.id}. "
            "It must give a number from 0 to 1, True or False, or None if it cannot tell."
        )
    scores = {"score": float(score or 0)}
    return replace(reading, status=status, rule=OWN_GRADER, certainty=None, scores=scores)
