"""Let the model write, and read the answer from what it wrote."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from measurand.answers.grading import declined, read_answer
from measurand.answers.stated import Stated, nothing
from measurand.answers.tool_calls import calls_in
from measurand.backends.protocol import DECLINED, AnyReply, Generate, Generated, Request, Sampling
from measurand.core.records import Prompt, Reading, Role, Status
from measurand.core.settings import Settings
from measurand.core.tools import ToolCall
from measurand.prompts.render import Form, leads
from measurand.prompts.turns import may_go_on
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
                prompt.context,
                self.max_tokens,
                prompt.stop,
                self.sampling,
                tools=prompt.tools,
                goes_on=may_go_on(prompt),
            )
        ]

    def stated(self, prompt: Prompt, reply: Generated) -> Stated:
        if reply.finish_reason in DECLINED:
            return declined(prompt, reply.finish_reason)
        return read_answer(prompt, reply.text, cut_off=reply.finish_reason == "length")

    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        (reply,) = narrow(replies, Generated)
        stated, (calls, beside_calls) = self.stated(prompt, reply), _calls(prompt, reply)
        if calls and reply.finish_reason == "length":
            # The last call may be incomplete, and more may have been to come.
            stated, beside_calls = nothing("unfinished-call", cut_off=True), None
        elif calls and prompt.item.right_answer is None:
            stated = Stated(Status.ANSWERED, "tool-call", value=reply.text.strip())
        elif beside_calls is not None:
            # A call's arguments are no answer.
            stated = replace(self.stated(prompt, replace(reply, text=beside_calls)), span=None)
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


def _calls(prompt: Prompt, reply: Generated) -> tuple[tuple[ToolCall, ...], str | None]:
    """The calls, and the text beside them if they await their results."""
    if reply.tool_calls:
        awaits = reply.finish_reason == "tool_call" or not reply.text.strip()
        return reply.tool_calls, reply.text if awaits else None
    if not prompt.item.tools or reply.finish_reason in DECLINED:
        return (), None
    schemas = {tool.name: tool.parameters for tool in prompt.item.tools}
    # A variant may offer a tool that the item lacks.
    schemas |= {x.name: json.loads(x.parameters) for x in prompt.tools if x.name not in schemas}
    calls, beside = calls_in(prompt.prefill + reply.text, schemas)
    return calls, beside if calls else None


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
