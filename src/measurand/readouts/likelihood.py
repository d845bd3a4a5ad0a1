"""Rank the options by the probability of their whole text, raw and per character."""

from collections.abc import Sequence

from measurand.backends.protocol import Reply, Request, Score, Scored
from measurand.prompts.render import Form
from measurand.readouts.base import best, narrow
from measurand.records import Prompt, Reading, Status


class Likelihood:
    name = "likelihood"
    form: Form = "cloze"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        return [Score(context, lead + text) for context, lead, text in prompt.candidates]

    def read(self, prompt: Prompt, replies: Sequence[Reply]) -> Reading:
        scored = narrow(replies, Scored)
        logprobs = tuple(reply.logprob for reply in scored)
        per_character = [
            logprob / len(candidate.text) if candidate.text else -float("inf")
            for logprob, candidate in zip(logprobs, prompt.candidates, strict=True)
        ]
        return Reading(
            Status.ANSWERED,
            position=best(logprobs),
            position_norm=best(per_character),
            logprobs=logprobs,
            truncated=max(reply.truncated for reply in scored),
            straddled=any(reply.straddled for reply in scored),
        )
