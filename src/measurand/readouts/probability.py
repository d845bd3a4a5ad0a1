"""Let the model write a probability, at once or after reasoning."""

from dataclasses import dataclass

from measurand.answers.probability import read_decimals, read_probability
from measurand.answers.stated import Stated
from measurand.backends.protocol import DECLINED, Generated
from measurand.core.records import Prompt, Status
from measurand.readouts.text import Text

# Put in the model's mouth, it leaves only the digits to write.
OPENING = "0."


@dataclass(frozen=True)
class Probability(Text):
    name: str = "number"

    def stated(self, prompt: Prompt, reply: Generated) -> Stated:
        if reply.finish_reason in DECLINED:
            return Stated(Status.REFUSED, reply.finish_reason)
        if prompt.prefill == OPENING:
            return read_decimals(reply.text)
        return read_probability(reply.text, cut_off=reply.finish_reason == "length")
