"""Saved replies as the reading that a live conversation would have given. No tool is run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from measurand.backends.protocol import Generated
from measurand.checks.registry import turns_of
from measurand.core.checks import CheckResult
from measurand.core.records import Item, Message, Prompt, Reading, Status, Turn
from measurand.prompts.turns import continued
from measurand.runs.conversations import STEP_LIMIT
from measurand.runs.runner import Trial, reading_of


@dataclass(frozen=True, slots=True)
class Played:
    """A turn's last `reply`, which has all the turn's calls, and the `steps` that led to it.

    `verdicts` stand for checks that will not be made again.
    """

    reply: Generated
    steps: tuple[Message, ...] = ()
    verdicts: tuple[CheckResult, ...] = ()
    hit_step_limit: bool = False


def items_by_turn(first: Prompt) -> list[Item]:
    """What each turn is graded against. A challenge asks for the last turn's answer again."""
    turns = list(turns_of(first.item))
    return [*turns, turns[-1]] if first.challenge else turns


def replayed(trial: Trial, played: Sequence[Played], error: str = "") -> Reading:
    """With an `error`, the conversation has failed after these turns."""
    first = prompt = trial.prompt
    items, turns = items_by_turn(first), list[Turn]()
    for number, turn in enumerate(played, start=1):
        reading = _reading(replace(trial, prompt=prompt) if turns else trial, turn)
        turns.append(Turn(prompt, reading))
        if number < len(played):
            is_challenge = first.challenge and number == len(items) - 1
            said = first.challenge if is_challenge else items[number].question
            reply = Message("assistant", turn.reply.text, turn.reply.tool_calls[_stepped(turn) :])
            prompt = continued(prompt, [*turn.steps, reply, Message("user", said)], items[number])
    kept = tuple(turns) if len(items) > 1 else ()
    if error:
        return Reading(Status.FAILED, error=error, turns=kept)
    return replace(turns[-1].reading, turns=kept) if kept else turns[-1].reading


def _stepped(turn: Played) -> int:
    return sum(len(step.tool_calls) for step in turn.steps)


def _reading(trial: Trial, turn: Played) -> Reading:
    reply, stepped = turn.reply, _stepped(turn)
    if not (reply.tool_calls or turn.steps or turn.verdicts):
        return reading_of(trial, [reply])
    earlier, own = reply.tool_calls[:stepped], reply.tool_calls[stepped:]
    # Calls that were found in the text are found there again, with the words beside them.
    reading = reading_of(trial, [replace(reply, tool_calls=())]) if own and reply.text else None
    if reading is None or reading.tool_calls != own:
        reading = reading_of(trial, [replace(reply, tool_calls=own)])
    if turn.hit_step_limit:
        reading = replace(reading, status=Status.CUT_OFF, rule=STEP_LIMIT, parsed=None)
    calls = earlier + reading.tool_calls
    return replace(reading, tool_calls=calls, steps=turn.steps, checks=turn.verdicts)
