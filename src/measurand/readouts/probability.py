"""Let the model write a probability, at once or after reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass

from measurand.answers.probability import read_decimals, read_probability
from measurand.answers.stated import Stated
from measurand.backends.protocol import DECLINED, Generated, Reply
from measurand.readouts.base import narrow
from measurand.readouts.text import Text
from measurand.records import Prompt, Reading, Status

# Put in the model's mouth, it leaves only the digits to write.
OPENING = "0."


@dataclass(frozen=True)
class Probability(Text):
    name: str = "number"

    def read(self, prompt: Prompt, replies: Sequence[Reply]) -> Reading:
        (reply,) = narrow(replies, Generated)
        if reply.finish_reason in DECLINED:
            stated = Stated(Status.REFUSED, reply.finish_reason)
        elif prompt.prefill == OPENING:
            stated = read_decimals(reply.text)
        else:
            stated = read_probability(reply.text, cut_off=reply.finish_reason == "length")
        return Reading(
            stated.status,
            parsed=stated.value,
            response=reply.text,
            reasoning=reply.reasoning,
            finish_reason=reply.finish_reason,
            rule=stated.rule,
            span=stated.span,
            truncated=reply.truncated,
        )
