"""What pending requests will cost, estimated without the model or its tokenizer."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from measurand.backends.prefixes import flat_text, shared_length
from measurand.backends.protocol import Backend, Generate, Request
from measurand.runs.runner import Pending
from measurand.runs.thoughts import thought_budget

# Usual for English prose with some punctuation.
CHARACTERS_A_TOKEN = 4


def cost(batches: Sequence[tuple[Backend, Pending]]) -> dict[str, Any]:
    """Tokens are those of the requests that are not cached. Requests sent as one count as one."""
    total, longest_thought = Counter[str](), 0
    for backend, batch in batches:
        missing = [batch.requests[index] for index in batch.missing]
        calls = [missing[first] for first, *_ in backend.bundles(missing)]
        requests = len(backend.bundles(batch.requests))
        # The requests of one prompt share its thought, unless they are sampled.
        thoughts = {(x.context, getattr(x, "sampling", None)): thought_budget(x) for x in calls}
        longest_thought = max([longest_thought, *map(thought_budget, batch.requests)])
        total.update(
            observations=len(batch.trials),
            requests=requests,
            cached=requests - len(calls),
            tokens_to_read=_characters(calls, shared=not backend.metered) // CHARACTERS_A_TOKEN,
            most_tokens_to_write=sum(
                call.max_tokens if isinstance(call, Generate) else backend.metered for call in calls
            )
            + sum(thoughts.values()),
        )
    unlimited = any(batch.missing and not backend.keeps_budget for backend, batch in batches)
    return {
        **total,
        **({"most_tokens_to_write": None} if unlimited else {}),
        "thought_budget": longest_thought,
        "assumed": any(backend.assumed for backend, _ in batches),
    }


def _characters(requests: Sequence[Request], *, shared: bool) -> int:
    """With `shared`, common openings count once."""
    if not shared:
        return sum(len(flat_text(request)) for request in requests)
    texts = sorted(set(map(flat_text, requests)))
    return sum(len(text) - shared_length(before, text) for before, text in pairwise(["", *texts]))
