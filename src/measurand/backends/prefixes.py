"""Which requests begin alike, judged by their text and with no tokenizer."""

from bisect import bisect_left
from collections.abc import Sequence

from measurand.backends.protocol import Generate, Request, Score
from measurand.core.tools import Offer


def in_prefix_order(requests: Sequence[Request]) -> list[int]:
    """Indices, such that requests with a common opening are neighbours."""
    openings = [(isinstance(x.context, str), _tools(x), x.context) for x in requests]
    return sorted(range(len(requests)), key=openings.__getitem__)


def _tools(request: Request) -> tuple[Offer, ...]:
    """Templates put them before the turns."""
    return request.tools if isinstance(request, Generate) else ()


def flat_text(request: Request) -> str:
    context = request.context
    if not isinstance(context, str):
        parts = [part for tool in _tools(request) for part in tool]
        for turn in context:
            calls = (call.name + call.arguments for call in turn.tool_calls)
            # About as many tokens as a template spends between turns.
            parts += [turn.content, *calls, "<end of turn><next> "]
        context = "".join(parts)
    return context + request.continuation if isinstance(request, Score) else context


def shared_length(first: str, second: str) -> int:
    lengths = range(1, len(first) + 1)
    return bisect_left(lengths, True, key=lambda length: not second.startswith(first[:length]))
