"""Carry trials through their tool calls and later turns, all of them a step at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from measurand.backends.tool_turns import call_id
from measurand.core.records import Finding, Item, Message, Prompt, Reading, Status, Turn
from measurand.prompts.turns import continued, has_results, may_go_on
from measurand.runs.runner import Pending, Trial
from measurand.runs.tool_results import ToolResults

STEP_LIMIT = "step-limit"
NOT_RUN = "No result is available."
STOPPED = "the command stopped before the conversation ended"


class Conversations:
    """`readings` are those of each trial's first reply. One that ends there is left as it is."""

    def __init__(self, trials: Sequence[Trial], readings: Sequence[Reading], steps: int) -> None:
        self._readings, self._results = list(readings), ToolResults()
        self._going = {
            index: _Conversation(trial, trial.prompt, trial.prompt, steps, self._results, reading)
            for index, (trial, reading) in enumerate(zip(trials, readings, strict=True))
            if trial.readout.role == "response" and may_go_on(trial.prompt)
        }

    def carry_on(
        self,
        prepare: Callable[[Sequence[Trial]], Pending],
        read: Callable[[Pending], Sequence[Reading]],
    ) -> list[Finding]:
        """To the end of every conversation. An error leaves each with the replies that it got."""
        waiting = list(self._going.values())
        while waiting := [conversation for conversation in waiting if conversation.advance()]:
            pending = prepare([replace(x.trial, prompt=x.prompt) for x in waiting])
            readings: Sequence[Reading] = ()
            try:
                readings = read(pending)
            finally:
                for x, reading in zip(waiting, readings or pending.salvaged(), strict=True):
                    x.latest = reading
        return self._results.findings()

    def readings(self) -> list[Reading]:
        """One for each trial, at any time. A conversation that has not ended has failed."""
        readings = list(self._readings)
        for index, conversation in self._going.items():
            readings[index] = conversation.reading()
        return readings


@dataclass
class _Conversation:
    """`opening` began the turn under way, `prompt` was asked last, and `latest` is its reading."""

    trial: Trial
    opening: Prompt
    prompt: Prompt
    most_steps: int
    results: ToolResults
    latest: Reading | None
    turns: list[Turn] = field(default_factory=list)
    # Of the turn under way: the replies that only called tools, and what those added.
    calling: list[Reading] = field(default_factory=list)
    steps: list[Message] = field(default_factory=list)
    has_ended: bool = False

    def advance(self) -> bool:
        """Take in the latest reading, and say whether there is a new prompt to ask."""
        reading = self.latest
        assert reading is not None
        awaits = _awaits_results(reading)
        if awaits and has_results(self.prompt.item):
            if len(self.calling) < self.most_steps:
                messages = self._with_results(reading)
                self.calling.append(reading)
                self.latest = None
                self.steps += messages
                self.prompt = continued(self.prompt, messages)
                return True
            reading = replace(reading, status=Status.CUT_OFF, rule=STEP_LIMIT, parsed=None)
        reply = [Message("assistant", reading.response or "")]
        self.turns.append(Turn(self.opening, _whole_turn(self.calling, reading, self.steps)))
        self.latest, self.calling, self.steps = None, [], []
        following = None if reading.status == Status.FAILED else self._following()
        if following is None:
            self.has_ended = True
            return False
        if awaits:
            # An interface refuses a call that has no result.
            reply = self._with_results(reading, run=False)
        item, said = following
        self.opening = self.prompt = continued(self.prompt, [*reply, Message("user", said)], item)
        return True

    def _following(self) -> tuple[Item, str] | None:
        """The next turn's item and words. A challenge asks for the last turn's answer again."""
        first, asked = self.trial.prompt, len(self.turns)
        if asked <= len(first.item.follow_ups):
            turn = first.item.follow_ups[asked - 1]
            tools, fields = turn.tools or first.item.tools, {**first.item.fields, **turn.fields}
            return replace(turn, id=first.item.id, tools=tools, fields=fields), turn.question
        if first.challenge and asked == len(first.item.follow_ups) + 1:
            return self.prompt.item, first.challenge
        return None

    def _with_results(self, reading: Reading, *, run: bool = True) -> list[Message]:
        """Ids are our own: a server's are random, and later prompts would miss the cache."""
        number = sum(message.role == "tool" for message in self.prompt.messages)
        calls = tuple(
            replace(call, id=call_id(index))
            for index, call in enumerate(reading.tool_calls, start=number + 1)
        )
        tools = self.prompt.item.tools
        results = (self.results.of(call, tools) if run else NOT_RUN for call in calls)
        return [
            Message("assistant", reading.beside_calls or "", calls),
            *(
                Message("tool", text, (), call.id)
                for call, text in zip(calls, results, strict=True)
            ),
        ]

    def reading(self) -> Reading:
        turns = list(self.turns)
        if not self.has_ended:
            said = self.latest or Reading(Status.FAILED)
            stopped = Reading(
                Status.FAILED,
                response=said.response,
                error=said.error or STOPPED,
                usage=said.usage,
                tool_calls=said.tool_calls,
            )
            turns.append(Turn(self.opening, _whole_turn(self.calling, stopped, self.steps)))
        last = turns[-1].reading
        has_turns = self.trial.prompt.item.follow_ups or self.trial.prompt.challenge
        return replace(last, turns=tuple(turns)) if has_turns else last


def _awaits_results(reading: Reading) -> bool:
    """A service that runs its own tools reports its calls beside its final answer."""
    return bool(reading.tool_calls) and reading.beside_calls is not None


def _whole_turn(calling: Sequence[Reading], last: Reading, steps: Sequence[Message]) -> Reading:
    """The last reply, with all the calls and the work that led to it."""
    if not calling:
        return last
    replies = [*calling, last]
    return replace(
        with_work_of(last, replies),
        tool_calls=tuple(call for reply in replies for call in reply.tool_calls),
        retrieved=tuple(text for reply in replies for text in reply.retrieved),
        steps=tuple(steps),
    )


def with_work_of(reading: Reading, parts: Sequence[Reading]) -> Reading:
    """With the tokens and the latencies of all the parts."""
    used = [part.usage for part in parts if part.usage]
    written = [part.response_tokens for part in parts if part.response_tokens is not None]
    return replace(
        reading,
        usage=sum(used[1:], used[0]) if used else None,
        response_tokens=sum(written) if written else None,
        seconds=tuple(latency for part in parts for latency in part.seconds),
        truncated=max(part.truncated for part in parts),
    )
