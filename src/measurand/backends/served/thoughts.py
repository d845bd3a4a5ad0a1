"""Keep a completion's thought apart from its answer, however the server passed it on."""

from dataclasses import replace

from measurand.answers.thinking import split_thought
from measurand.backends.protocol import DECLINED
from measurand.backends.served.wire import Completion


def separated(reply: Completion, *, thinks: bool = False, opened: bool = False) -> Completion:
    """With the answer alone in `text`. `reasoning` is None only if there was no thought.

    `thinks` says that the model is known to, and `opened` that its template opens the thought, so
    that nothing marks one that is cut off.
    """
    if reply.finish in DECLINED:
        return reply
    ran_out = reply.finish == "length"
    inline, answer = split_thought(reply.text, opened=opened and ran_out and not reply.reasoning)
    thoughts = [thought for thought in (reply.reasoning, inline) if thought is not None]
    is_silent = ran_out and not (answer or "").strip() and not reply.tool_calls
    # A reasoning parser leaves no other trace of an empty thought.
    is_hidden = reply.usage.reasoning_tokens or opens_thought(reply.first_token)
    if not (thoughts or is_hidden or (thinks and is_silent)):
        return reply
    unfinished = answer is None or is_silent
    return replace(
        reply,
        text="" if unfinished else answer or "",
        reasoning="\n\n".join(filter(None, thoughts)),
        unfinished_thought=unfinished,
    )


def without_empty_thought(reply: Completion) -> Completion:
    """With no reasoning parser, llama-server repeats the one by which a template stops thinking."""
    thought, answer = split_thought(reply.text)
    return replace(reply, text=answer) if thought == "" and answer is not None else reply


def opens_thought(token: str | None) -> bool:
    return token is not None and split_thought(token).answer is None


def has_thought(reply: Completion) -> bool:
    return separated(reply).reasoning is not None
