"""Give a model that thinks the room to finish, and stop when that room is plainly too small."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from measurand.answers.thinking import answer_start
from measurand.backends.protocol import (
    AnyReply,
    Failure,
    Generate,
    Generated,
    NextToken,
    Request,
    Score,
)
from measurand.core.errors import BackendError

# What the makers of open thinking models advise for all but the hardest problems.
THOUGHT_BUDGET = 32_768
# A run stops once this share of at least so many replies has ended in mid-thought.
FIRST_REPLIES, NEARLY_ALL = 8, 0.9


def with_thought_budget(request: Request, max_tokens: int | None) -> Request:
    """`max_tokens` is the user's, which bounds the thought and the answer together."""
    if not isinstance(request, Generate | NextToken | Score):
        return request
    if isinstance(request, Generate) and not request.allowed:
        is_users = request.max_tokens == max_tokens
        return request if is_users else replace(request, thought_budget=THOUGHT_BUDGET)
    return replace(request, thought_budget=max_tokens or THOUGHT_BUDGET)


def without_thought_budget(request: Request) -> Request:
    if isinstance(request, Generate | NextToken | Score) and request.thought_budget:
        return replace(request, thought_budget=0)
    return request


def thought_budget(request: Request) -> int:
    return getattr(request, "thought_budget", 0)


def ends_in_mid_thought(reply: AnyReply) -> bool:
    if not isinstance(reply, Generated):
        return False
    if reply.unfinished_thought or reply.finish_reason != "length":
        return reply.unfinished_thought
    if reply.text.strip():
        return answer_start(reply.text) is None
    return bool(reply.reasoning or (reply.usage and reply.usage.reasoning_tokens))


@dataclass
class CutOffWatch:
    replied: int = 0
    cut_off: int = 0

    def see(self, answered: Iterable[tuple[Request, AnyReply | None]]) -> None:
        for request, reply in answered:
            may_think = isinstance(request, Generate) or thought_budget(request)
            if may_think and reply is not None and not isinstance(reply, Failure):
                self.replied += 1
                self.cut_off += ends_in_mid_thought(reply)

    def advice(self) -> str | None:
        """None unless nearly all were cut off."""
        if self.replied < FIRST_REPLIES or self.cut_off < NEARLY_ALL * self.replied:
            return None
        return (
            f"{self.cut_off:,} of the first {self.replied:,} replies ran out of tokens while the "
            "model was thinking. Raise --max-tokens or leave it out, lower --thinking, or take the "
            "run as it is with --no-stop-early"
        )

    def stop_if_hopeless(self) -> None:
        if advice := self.advice():
            raise BackendError(f"the run stopped early, since {advice}")
