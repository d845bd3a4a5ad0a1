"""Take a layer's output at the prompt's last token, for a probe to read."""

from collections.abc import Sequence
from dataclasses import dataclass

from measurand.backends.protocol import AnyReply, Hidden, Request, State
from measurand.core.records import Prompt, Reading, Status
from measurand.prompts.render import Form
from measurand.readouts.base import Readout, narrow


@dataclass(frozen=True)
class HiddenState(Readout):
    depth: float
    name: str = "probe"
    form: Form = "asked"
    role = "state"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        return [Hidden(prompt.context, self.depth)]

    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        (reply,) = narrow(replies, State)
        return Reading(Status.ANSWERED, state=reply.vector, truncated=reply.truncated)
