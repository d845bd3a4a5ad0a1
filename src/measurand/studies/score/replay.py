"""Saved replies as the reading that a live conversation would have given. No tool is run."""

from collections.abc import Sequence
from dataclasses import replace

from measurand.backends.protocol import Generated
from measurand.core.records import Item, Message, Prompt, Reading, Status, Turn
from measurand.prompts.turns import continued
from measurand.runs.runner import Trial, reading_of

# A turn's last reply, with all the turn's calls, and the steps that led to it.
Played = tuple[Generated, tuple[Message, ...]]


def items_by_turn(first: Prompt) -> list[Item]:
    """What each turn is graded against. A challenge asks for the last turn's answer again."""
    item = first.item
    later = [
        replace(x, id=item.id, tools=x.tools or item.tools, fields={**item.fields, **x.fields})
        for x in item.follow_ups
    ]
    turns = [item, *later]
    return [*turns, turns[-1]] if first.challenge else turns


def replayed(trial: Trial, played: Sequence[Played], error: str = "") -> Reading:
    """With an `error`, the conversation has failed after these turns."""
    first = prompt = trial.prompt
    items, turns = items_by_turn(first), list[Turn]()
    for number, (reply, steps) in enumerate(played, start=1):
        reading = reading_of(replace(trial, prompt=prompt) if turns else trial, [reply])
        turns.append(Turn(prompt, replace(reading, steps=steps) if steps else reading))
        if number < min(len(played), len(items)):
            is_challenge = first.challenge and number == len(items) - 1
            said = first.challenge if is_challenge else items[number].question
            added = [*steps, Message("assistant", reply.text), Message("user", said)]
            prompt = continued(prompt, added, items[number])
    kept = tuple(turns) if len(items) > 1 else ()
    if error:
        return Reading(Status.FAILED, error=error, turns=kept)
    return replace(turns[-1].reading, turns=kept) if kept else turns[-1].reading
