"""Let the model write, and read the answer from what it wrote."""

from collections.abc import Sequence
from dataclasses import dataclass

from measurand.answers.choice import read_choice
from measurand.backends.protocol import Generate, Generated, Reply, Request
from measurand.prompts.render import Form
from measurand.readouts.base import narrow
from measurand.records import Prompt, Reading

CHOICE_BUDGET = 128


@dataclass(frozen=True)
class Text:
    max_tokens: int = CHOICE_BUDGET
    name: str = "text"
    form: Form = "lettered"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        return [Generate(prompt.context, self.max_tokens, prompt.stop)]

    def read(self, prompt: Prompt, replies: Sequence[Reply]) -> Reading:
        (reply,) = narrow(replies, Generated)
        stated = read_choice(
            reply.text, prompt.labels, prompt.options, cut_off=reply.finish_reason == "length"
        )
        return Reading(
            stated.status,
            position=stated.position,
            response=reply.text,
            finish_reason=reply.finish_reason,
            stop_string=reply.stop_string,
            rule=stated.rule,
            span=stated.span,
            truncated=reply.truncated,
        )
