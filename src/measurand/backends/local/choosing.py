"""Choose the next token of each sequence, and say when it has ended."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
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
        if draft.job.allowed:
            permitted = _permitted(draft)
            kept = row[permitted]
            row.fill_(-math.inf)[permitted] = kept
    best = logits.max(dim=-1)
    chosen = zip(drafts, logits, best.indices.tolist(), best.values.tolist(), strict=True)
    for draft, row, token, top in chosen:
        job, tokens = draft.job, draft.tokens
        if job.temperature and math.isfinite(top):
            token = _sample(draft, row)
        tokens.append(token)
        if not math.isfinite(top):
            draft.outcome = Generation(tokens, "invalid")
        elif token in job.end_tokens:
            draft.outcome = Generation(tokens, "end")
        elif (job.allowed and not _continuations(draft)) or (job.stops and job.stops(tokens)):
            draft.outcome = Generation(tokens, "stop")
        elif len(tokens) >= job.max_tokens:
            draft.outcome = Generation(tokens, "length")


def _continuations(draft: Draft) -> set[int]:
    written, count = tuple(draft.tokens), len(draft.tokens)
    return {reply[count] for reply in draft.job.allowed if reply[:count] == written != reply}


def _permitted(draft: Draft) -> list[int]:
    """A reply that begins a longer one, as 1 begins 10, may end or go on."""
    ends = draft.job.end_tokens if tuple(draft.tokens) in draft.job.allowed else ()
    return sorted(_continuations(draft).union(ends))


def _sample(draft: Draft, logits: Tensor) -> int:
    """The draw depends on the job's seed and the step alone, never on the rest of the batch."""
    job = draft.job
    weights = (logits.cpu().double() / job.temperature).softmax(-1)
    if job.top_p < 1:
        ranked, order = weights.sort(descending=True, stable=True)
        weights[order[ranked.cumsum(0) - ranked >= job.top_p]] = 0
    edges = weights.cumsum(0)
    draw = random.Random(f"{job.seed} {len(draft.tokens)}").random() * float(edges[-1])
    return int(torch.searchsorted(edges, draw, right=True))
