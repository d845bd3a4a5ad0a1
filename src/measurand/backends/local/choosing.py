"""Choose the next token of each sequence, and say when it has ended."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from measurand.backends.local.jobs import GenerateJob, Generation


@dataclass(slots=True)
class Draft:
    """A sequence being written. `outcome` is set once it has ended."""

    index: int
    job: GenerateJob
    tokens: list[int] = field(default_factory=list)
    outcome: Generation | None = None


def extend(drafts: Sequence[Draft], logits: Tensor) -> None:
    """Add a token to each draft from its row of `logits` [drafts, vocabulary]."""
    for draft, row in zip(drafts, logits, strict=True):
        if (penalty := draft.job.repetition_penalty) != 1:
            seen = list({*draft.job.context, *draft.tokens})
            row[seen] = (row[seen] * penalty).where(row[seen] < 0, row[seen] / penalty)
    best = logits.max(dim=-1)
    for draft, token, top in zip(drafts, best.indices.tolist(), best.values.tolist(), strict=True):
        job, tokens = draft.job, draft.tokens
        tokens.append(token)
        if not math.isfinite(top):
            draft.outcome = Generation(tokens, "invalid")
        elif token in job.end_tokens:
            draft.outcome = Generation(tokens, "end")
        elif job.stops is not None and job.stops(tokens):
            draft.outcome = Generation(tokens, "stop")
        elif len(tokens) >= job.max_tokens:
            draft.outcome = Generation(tokens, "length")
