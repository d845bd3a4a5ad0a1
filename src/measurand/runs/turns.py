"""A conversation is graded turn by turn, and is then one reading: it passes if every turn does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from measurand.core.records import Certainty, Item, Prompt, Reading, Status, Turn, as_dicts
from measurand.runs.conversations import with_work_of
from measurand.runs.runner import Trial

Grade = Callable[[Sequence[Trial], Sequence[Reading]], list[Reading]]


def graded_by_turn(
    trials: Sequence[Trial], readings: Sequence[Reading], grade: Grade
) -> list[Reading]:
    """`grade` sees each turn as a trial of its own."""
    if not any(reading.turns for reading in readings):
        return grade(trials, readings)
    turns = [x.turns or (Turn(trial.prompt, x),) for trial, x in zip(trials, readings, strict=True)]
    flat = [
        (replace(trial, prompt=x.prompt), x.reading)
        for trial, own in zip(trials, turns, strict=True)
        for x in own
    ]
    graded = iter(grade([trial for trial, _ in flat], [reading for _, reading in flat]))
    results = []
    for trial, reading, own in zip(trials, readings, turns, strict=True):
        done = [Turn(turn.prompt, next(graded)) for turn in own]
        results.append(_as_one(trial.prompt, reading, done) if reading.turns else done[0].reading)
    return results


def score_of(prompt: Prompt, reading: Reading) -> float | None:
    """Of a graded reading. A choice's follows from its position, unless it was given one."""
    if "score" in reading.scores:
        return float(reading.scores["score"])
    if prompt.item.target is None or reading.status == Status.FAILED or reading.window is not None:
        return None
    if any(result.passed is None for result in reading.checks):
        return None
    chosen = None if reading.position is None else prompt.order[reading.position]
    return float(reading.status == Status.ANSWERED and chosen == prompt.item.target)


def _as_one(first: Prompt, ungraded: Reading, turns: Sequence[Turn]) -> Reading:
    whole = with_work_of(turns[-1].reading, [turn.reading for turn in turns])
    whole = replace(whole, turns=tuple(turns))
    if ungraded.status == Status.FAILED:
        return replace(
            whole, status=Status.FAILED, error=ungraded.error, scores={}, position=None, checks=()
        )
    # After a challenge, the answer that counts is the second.
    counted = [*turns[:-2], turns[-1]] if first.challenge else list(turns)
    checks = tuple(
        replace(result, turn=number)
        for number, turn in enumerate(counted, start=1)
        for result in turn.reading.checks
    )
    if len(counted) == 1:
        return replace(whole, checks=checks)
    scores = [score_of(*turn) for turn in counted]
    is_unknown = any(
        x is None and _is_graded(turn) for x, turn in zip(scores, counted, strict=True)
    )
    least = min((score for score in scores if score is not None), default=None)
    # The first turn that went wrong speaks for the conversation.
    telling = next((x for x, score in zip(counted, scores, strict=True) if score == 0), counted[-1])
    is_doubtful = any(turn.reading.certainty == Certainty.DOUBTFUL for turn in counted)
    return replace(
        whole,
        status=telling.reading.status,
        certainty=Certainty.DOUBTFUL if is_doubtful and least else telling.reading.certainty,
        position=None,
        scores={} if least is None or (is_unknown and least) else {"score": least},
        checks=checks,
    )


def _is_graded(turn: Turn) -> bool:
    return bool(turn.prompt.item.checks) or is_keyed(turn.prompt.item)


def is_keyed(item: Item) -> bool:
    """A reference is no key: it gives no score."""
    return item.kind == "code" or (item.right_answer is not None and item.kind != "reference")


def turns_as_objects(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """As the observations hold them. docs/reference/formats.md describes the keys."""
    return [
        {
            "user": [x.content for x in prompt.messages if x.role == "user"][-1],
            "steps": as_dicts(reading.steps),
            "tool_calls": [call.as_openai() for call in reading.tool_calls],
            "answers": prompt.item.answers,
            "score": score_of(prompt, reading),
            **{name: getattr(reading, name) for name in _OF_A_TURN},
        }
        for prompt, reading in turns
    ]


_OF_A_TURN = (
    *("response", "reasoning", "finish_reason", "retrieved"),
    *("status", "certainty", "parsed", "rule", "outcome", "error"),
)
