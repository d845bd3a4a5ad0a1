"""Rank the options by the probability of their whole text, raw and under each normalisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from measurand.backends.protocol import AnyReply, Request, Score, Scored
from measurand.core.records import Prompt, Reading, Status
from measurand.prompts.render import Form
from measurand.readouts.base import Readout, best, narrow


@dataclass(frozen=True)
class Likelihood(Readout):
    """`unconditional` also scores each option after an empty prompt, to rank by the difference."""

    unconditional: bool = False
    name: str = "likelihood"
    form: Form = "cloze"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        requests = [Score(context, lead + text) for context, lead, text in prompt.candidates]
        if self.unconditional and prompt.item.options:
            requests += [Score("", f" {candidate.text}") for candidate in prompt.candidates]
        return requests

    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        texts = [candidate.text for candidate in prompt.candidates]
        everything = narrow(replies, Scored)
        scored, alone = everything[: len(texts)], everything[len(texts) :]
        logprobs, counts = tuple(r.logprob for r in scored), tuple(r.n_tokens for r in scored)
        lengths = {"norm": [len(t) for t in texts], "bytes": [len(t.encode()) for t in texts]}
        # Replies saved by other tools have no token counts.
        lengths |= {"tokens": list(counts)} if all(counts) else {}
        rankings = {
            name: best([lp / n if n else -math.inf for lp, n in zip(logprobs, ns, strict=True)])
            for name, ns in lengths.items()
        }
        if alone:
            gains = [cued.logprob - bare.logprob for cued, bare in zip(scored, alone, strict=True)]
            rankings["unconditional"] = best(gains)
        # With nothing to rank against, a text is right if greedy decoding would write it.
        ranked = bool(prompt.item.options)
        return Reading(
            Status.ANSWERED,
            position=best(logprobs) if ranked else None,
            rankings=rankings if ranked else {},
            scores={} if ranked else {"score": float(scored[0].greedy)},
            logprobs=logprobs,
            logprobs_unconditional=tuple(reply.logprob for reply in alone) or None,
            n_tokens=counts if all(counts) else None,
            truncated=max(reply.truncated for reply in scored),
            straddled=any(reply.straddled for reply in scored),
        )
