"""What pending requests will cost, estimated without the model or its tokenizer."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from measurand.backends.protocol import Generate, Request, Score
from measurand.runs.runner import Pending

# Usual for English prose with some punctuation.
CHARACTERS_A_TOKEN = 4


def cost(batches: Sequence[Pending]) -> dict[str, int]:
    """Tokens are those of the requests that are not cached, with shared openings counted once."""
    missing = [[batch.requests[index] for index in batch.missing] for batch in batches]
    requests = sum(len(batch.requests) for batch in batches)
    return {
        "observations": sum(len(batch.trials) for batch in batches),
        "requests": requests,
        "cached": requests - sum(map(len, missing)),
        "tokens_to_read": sum(map(_distinct_characters, missing)) // CHARACTERS_A_TOKEN,
        "most_tokens_to_write": sum(
            r.max_tokens for batch in missing for r in batch if isinstance(r, Generate)
        ),
    }


def _text(request: Request) -> str:
    context = request.context
    if not isinstance(context, str):
        # About as many tokens as a template spends between turns.
        context = "".join(f"{turn.content}<end of turn><next> " for turn in context)
    return context + request.continuation if isinstance(request, Score) else context


def _distinct_characters(requests: Sequence[Request]) -> int:
    texts = sorted({_text(request) for request in requests})
    return sum(len(text) - _shared(previous, text) for previous, text in pairwise(["", *texts]))


def _shared(first: str, second: str) -> int:
    lengths = range(1, len(first) + 1)
    return bisect_left(lengths, True, key=lambda length: not second.startswith(first[:length]))
