"""Log probabilities from what a server shows: a few top tokens, or the prompt's own tokens."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from measurand.backends.protocol import Distribution, NextToken
from measurand.backends.served.wire import Completion, Token

# OpenAI's and vLLM's stand-in for a token that is too unlikely to score.
PLACEHOLDER = -9999.0
# Rounding can make the top tokens sum to one, which does not make the rest impossible.
LEAST_REMAINDER = 1e-6
# Closer than this, another token than the likeliest may be a tie.
NEAR_TIE = 0.05
# How SentencePiece and byte-level vocabularies write a leading space.
SPACE_MARKS = ("\u2581", "\u0120")


def respelled(reply: Completion, leads: Sequence[str]) -> Completion:
    """With each top token's leading space as a space, where a server marks it or drops it."""
    # In mid-line, some of the likeliest tokens begin with a space, unless the server drops it.
    dropped = "" not in leads and not any(x.startswith((" ", *SPACE_MARKS)) for x, _ in reply.top)

    def spelling(token: str) -> str:
        if token.startswith(SPACE_MARKS):
            return f" {token[1:]}"
        # The vocabularies that this befalls spell " 1" in two tokens.
        return f" {token}" if dropped and (not token or token[0].isalpha()) else token

    first = reply.first_token
    top = [(spelling(token), score) for token, score in reply.top]
    return replace(reply, first_token=None if first is None else spelling(first), top=top)


def distribution(request: NextToken, reply: Completion) -> Distribution | None:
    """A label that is not among the top tokens gets the most probability that it could have."""
    top = [(token, score) for token, score in reply.top if score > PLACEHOLDER]
    if not top:
        return None
    (likeliest, highest), lowest = max(top, key=lambda pair: pair[1]), min(s for _, s in top)
    remainder = max(1 - sum(math.exp(score) for _, score in top), LEAST_REMAINDER)
    bound = min(lowest + math.log(len(request.leads)), math.log(remainder))
    spellings = [{lead + label for lead in request.leads} for label in request.labels]
    seen = [[score for token, score in top if token in spelled] for spelled in spellings]
    written = max((score for token, score in top if token == reply.first_token), default=lowest)
    return Distribution(
        tuple(float(np.logaddexp.reduce(scores)) if scores else bound for scores in seen),
        likeliest,
        censored=() if all(seen) else tuple(not scores for scores in seen),
        written_token=reply.first_token if highest - written > NEAR_TIE else None,
        usage=reply.usage,
    )


def start_of(ending: str, prompt: Sequence[Token]) -> tuple[int, bool] | None:
    """Where the prompt's tokens begin to spell `ending`, and whether that token holds more.

    None where their texts do not spell it, as when a character is split over several. Servers'
    offsets are no help: vLLM's count the start token, and SGLang's are all -1.
    """
    spelled = ""
    for start in reversed(range(len(prompt))):
        spelled = prompt[start].text + spelled
        if len(spelled) >= len(ending):
            # An empty token before them may hold the first bytes of their first character.
            split = start > 1 and not prompt[start - 1].text and not ending[:1].isascii()
            whole = spelled.endswith(ending) and not split
            return (start, bool(spelled.removesuffix(ending).strip())) if whole else None
    return None
