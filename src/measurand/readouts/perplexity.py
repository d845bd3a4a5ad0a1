"""Score every token of a document once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from measurand.backends.protocol import AnyReply, Request, Rolled, Rolling
from measurand.core.records import Prompt, Reading, Status
from measurand.prompts.render import Form
from measurand.readouts.base import Readout, narrow


@dataclass(frozen=True)
class Perplexity(Readout):
    """Words and bytes are counted in the item's field `original`, if the text was cleaned."""

    stride: int | None = None
    name: str = "perplexity"
    form: Form = "document"
    role = "document"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        assert isinstance(prompt.context, str)
        return [Rolling(prompt.context, self.stride)]

    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        (reply,) = narrow(replies, Rolled)
        text = str(prompt.context)
        if prompt.item.kind == "document":
            text = prompt.item.fields.get("original", text)
        return Reading(
            Status.ANSWERED,
            logprobs=(reply.logprob,),
            n_tokens=(reply.n_tokens,),
            # As in lm-eval, whitespace at either end adds a word.
            n_words=len(re.split(r"\s+", text)),
            n_bytes=len(text.encode()),
            window=reply.window,
            stride=reply.stride,
            min_k=reply.min_k,
        )
