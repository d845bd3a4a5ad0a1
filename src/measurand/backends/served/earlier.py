"""Which of the replies that the first edition of this back end cached are still right."""

from dataclasses import replace

from measurand.backends.protocol import (
    AnyReply,
    Distribution,
    Generate,
    Generated,
    NextToken,
    Request,
)
from measurand.backends.served.dialects import Dialect
from measurand.backends.served.scores import SPACE_MARKS
from measurand.backends.served.thoughts import opens_thought, separated
from measurand.backends.served.wire import Completion
from measurand.core.records import Usage


def still_right(request: Request, reply: AnyReply, dialect: Dialect) -> AnyReply | None:
    """The reply as it would be stored today, or None if it must be asked again."""
    if dialect["opened_by_default"]:
        # A thought that nothing marked was taken for the answer.
        return None
    if isinstance(request, NextToken) and isinstance(reply, Distribution):
        unseen = reply.censored and all(reply.censored) and "" not in request.leads
        lost_space = unseen and not reply.top_token.startswith(" ")
        is_misspelled = lost_space or reply.top_token.startswith(SPACE_MARKS)
        return None if is_misspelled or opens_thought(reply.top_token) else reply
    if not isinstance(reply, Generated):
        return reply
    usage, ran_out = reply.usage or Usage(), reply.finish_reason == "length"
    if ran_out and not reply.text and usage == Usage():
        # An error. A real reply has some text, or counts tokens, or names its model.
        return None
    written = Completion(reply.text, reply.finish_reason, usage, reasoning=reply.reasoning)
    split = separated(written, thinks=dialect["thinks"] or not reply.text)
    if split.reasoning is not None and dialect["thinking_off"]:
        # It may have been asked with no switch.
        return None
    if not isinstance(request, Generate):
        return reply
    # It had less room. To keep the short samples and draw the others again would favour the short.
    if request.thought_budget and (
        ran_out or request.sampling or "temperature" in dialect["refused"]
    ):
        return None
    return replace(
        reply,
        text=split.text,
        reasoning=split.reasoning or None,
        unfinished_thought=split.unfinished_thought,
    )
