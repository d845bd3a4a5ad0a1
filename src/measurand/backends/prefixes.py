"""Which requests begin alike, judged by their text and with no tokenizer."""

from bisect import bisect_left
from collections.abc import Sequence

from measurand.backends.protocol import Request, Score


def in_prefix_order(requests: Sequence[Request]) -> list[int]:
    """Indices, such that requests with a common opening are neighbours."""
    contexts = [request.context for request in requests]
    return sorted(range(len(requests)), key=lambda i: (isinstance(contexts[i], str), contexts[i]))


def flat_text(request: Request) -> str:
    context = request.context
    if not isinstance(context, str):
        # About as many tokens as a template spends between turns.
        context = "".join(f"{turn.content}<end of turn><next> " for turn in context)
    return context + request.continuation if isinstance(request, Score) else context


def shared_length(first: str, second: str) -> int:
    lengths = range(1, len(first) + 1)
    return bisect_left(lengths, True, key=lambda length: not second.startswith(first[:length]))
