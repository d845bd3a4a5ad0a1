"""Rank the labels by their probability at the first position of the reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from measurand.answers.grading import declined
from measurand.answers.stated import nothing
from measurand.backends.protocol import (
    DECLINED,
    AnyReply,
    Distribution,
    Generated,
    NextToken,
    Request,
)
from measurand.core.records import Prompt, Reading, Status
from measurand.prompts.render import Form, leads
from measurand.readouts.base import Readout, best, narrow

# The rule of a reading that has no first token because the reply began with thinking.
THOUGHT_FIRST = "thought-first"


@dataclass(frozen=True)
class FirstToken(Readout):
    repeat: int = 0
    name: str = "first-token"
    form: Form = "asked"
    single: bool = False

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        return [NextToken(prompt.context, prompt.labels, leads(prompt.context), self.single)]

    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        if isinstance(written := replies[0], Generated):
            return _without_a_first_token(prompt, written)
        (reply,) = narrow(replies, Distribution)
        censored = reply.censored or (False,) * len(reply.logprobs)
        seen = [
            -math.inf if hidden else x for x, hidden in zip(reply.logprobs, censored, strict=True)
        ]
        return Reading(
            Status.UNREADABLE if all(censored) else Status.ANSWERED,
            position=None if all(censored) else best(seen),
            logprobs=reply.logprobs,
            censored=reply.censored or None,
            # A clear ranking means little when the labels together hold almost no probability.
            label_mass=min(1.0, sum(map(math.exp, seen))),
            top_token=reply.top_token,
            written_token=reply.written_token,
            shared_prefix=reply.shared_prefix,
            truncated=reply.truncated,
        )


def _without_a_first_token(prompt: Prompt, reply: Generated) -> Reading:
    finish = reply.finish_reason
    if finish in DECLINED:
        stated = declined(prompt, finish)
    else:
        rule = "no-first-token" if reply.reasoning is None else THOUGHT_FIRST
        stated = nothing(rule, cut_off=finish == "length")
    return Reading(stated.status, stated.position, finish_reason=finish, rule=stated.rule)
