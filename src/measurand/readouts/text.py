"""Let the model write, and read the answer from what it wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from measurand.answers.grading import declined, read_answer
from measurand.answers.stated import Stated
from measurand.backends.protocol import DECLINED, AnyReply, Generate, Generated, Request, Sampling
from measurand.core.records import Prompt, Reading, Role, Status
from measurand.core.settings import Settings
from measurand.prompts.render import Form, leads
from measurand.readouts.base import Readout, narrow
from measurand.tasks.task import Task

BUDGETS = {
    **dict.fromkeys(("choice", "selection", "text", "refusal"), 128),
    **dict.fromkeys(("number", "reference"), 256),
}
LONG_BUDGET = 512


@dataclass(frozen=True)
class Text(Readout):
    max_tokens: int = 128
    sampling: Sampling | None = None
    repeat: int = 0
    name: str = "text"
    form: Form = "asked"
    role: ClassVar[Role] = "response"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        return [
            Generate(
                prompt.context, self.max_tokens, prompt.stop, self.sampling, tools=prompt.tools
            )
        ]

    def stated(self, prompt: Prompt, reply: Generated) -> Stated:
        if reply.finish_reason in DECLINED:
            return declined(prompt, reply.finish_reason)
        return read_answer(prompt, reply.text, cut_off=reply.finish_reason == "length")

    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        (reply,) = narrow(replies, Generated)
        stated, calls, beside_calls = self.stated(prompt, reply), reply.tool_calls, None
        if calls and (reply.finish_reason == "tool_call" or not reply.text.strip()):
            beside_calls = reply.text
        if calls and prompt.item.right_answer is None and reply.finish_reason != "length":
            stated = Stated(Status.ANSWERED, "tool-call", value=reply.text.strip())
        return Reading(
            stated.status,
            position=stated.position,
            parsed=stated.value,
            response=reply.text,
            reasoning=reply.reasoning,
            finish_reason=reply.finish_reason,
            stop_string=reply.stop_string,
            rule=stated.rule,
            certainty=stated.certainty,
            span=stated.span,
            truncated=reply.truncated,
            metadata=reply.metadata,
            tool_calls=calls,
            beside_calls=beside_calls,
            retrieved=reply.retrieved,
        )


@dataclass(frozen=True)
class Constrained(Text):
    """The model may write nothing but a label."""

    max_tokens: int = 8
    name: str = "constrained"
    role = "choice"

    def requests(self, prompt: Prompt) -> Sequence[Request]:
        allowed = tuple(lead + label for lead in leads(prompt.context) for label in prompt.labels)
        return [Generate(prompt.context, self.max_tokens, (), self.sampling, allowed)]

    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        # The label stands alone, whatever the prefill said.
        return super().read(replace(prompt, prefill=""), replies)


def samples(settings: Settings) -> list[tuple[int, Sampling | None]]:
    """Each repeat, and how it is drawn. A function's differ in nothing but their number."""
    drawn = settings.temperature, settings.top_p, settings.seed
    return [
        (repeat, Sampling(*drawn, repeat) if settings.temperature or repeat else None)
        for repeat in range(settings.repeats)
    ]


def texts(task: Task, settings: Settings) -> list[Text]:
    usual = max(BUDGETS.get(kind, LONG_BUDGET) for kind in task.kinds)
    budget = settings.max_tokens or task.max_tokens
    budget = budget or (LONG_BUDGET if settings.chain_of_thought else usual)
    return [Text(budget, sampling, repeat) for repeat, sampling in samples(settings)]
