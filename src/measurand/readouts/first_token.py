"""Rank the labels by their probability at the first position of the reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from measurand.backends.protocol import Distribution, NextToken, Reply, Request
from measurand.prompts.render import Form, leads
from measurand.readouts.base import Readout, best, narrow
from measurand.records import Prompt, Reading, Status


@dataclass(frozen=True)
class FirstToken(Readout):
    repeat: int = 0
    name: str = "first-token"
    form: Form = "asked"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        return [NextToken(prompt.context, prompt.labels, leads(prompt.context))]

    def read(self, prompt: Prompt, replies: Sequence[Reply]) -> Reading:
        (reply,) = narrow(replies, Distribution)
        return Reading(
            Status.ANSWERED,
            position=best(reply.logprobs),
            logprobs=reply.logprobs,
            # A clear ranking means little when the labels together hold almost no probability.
            label_mass=min(1.0, sum(map(math.exp, reply.logprobs))),
            top_token=reply.top_token,
            shared_prefix=reply.shared_prefix,
            truncated=reply.truncated,
        )
