"""Choose the next token of each sequence, and say when it has ended."""

import math
import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from torch import Tensor

from measurand.backends.local.guessing import Echo
from measurand.backends.local.jobs import GenerateJob, Generation
from measurand.backends.local.sampling import sample

NOT_FINITE = -1
# A sampled sequence leaves a path sooner, so it must match for so many tokens more.
SAMPLING_DOUBT = 2


@dataclass(slots=True)
class Draft:
    """A sequence being written. `outcome` is set once it has ended.

    `guesses` are fed after its last token, and so have rows of logits too.
    """

    index: int
    job: GenerateJob
    tokens: list[int] = field(default_factory=list)
    outcome: Generation | None = None
    guesses: Sequence[int] = ()
    _echo: Echo | None = None

    def guess(self, most: int, doubt: int) -> None:
        job = self.job
        if job.allowed or job.repetition_penalty != 1:
            return
        if self._echo is None:
            self._echo = Echo()
            self._echo.add(job.context)
        self._echo.add(self.tokens[len(self._echo) - len(job.context) :])
        most = min(most, job.max_tokens - len(self.tokens) - 1)
        self.guesses = self._echo.guess(most, doubt + (SAMPLING_DOUBT if job.temperature else 0))

    def take(self, token: int) -> None:
        job, tokens = self.job, self.tokens
        tokens.append(max(token, 0))
        if token == NOT_FINITE:
            self.outcome = Generation(tokens, "invalid")
        elif token in job.end_tokens:
            self.outcome = Generation(tokens, "end")
        elif (job.allowed and not _continuations(self)) or (job.stops and job.stops(tokens)):
            self.outcome = Generation(tokens, "stop")
        elif len(tokens) >= job.max_tokens:
            self.outcome = Generation(tokens, "length")


def extend(drafts: Sequence[Draft], logits: Tensor) -> None:
    """Add a token to each draft, and one more for each right guess. `logits` has their rows."""
    rows = [(draft, ahead) for draft in drafts for ahead in range(1 + len(draft.guesses))]
    chosen = iter(_choose(rows, logits) if rows else ())
    for draft in drafts:
        tokens = list(islice(chosen, 1 + len(draft.guesses)))
        for token, guess in zip(tokens, (*draft.guesses, None), strict=True):
            draft.take(token)
            if draft.outcome or token != guess:
                break
        draft.guesses = ()


def _choose(rows: Sequence[tuple[Draft, int]], logits: Tensor) -> list[int]:
    """Every row at once, with one copy to the host."""
    _penalise([draft for draft, _ in rows], logits)
    permitted = {n: _permitted(draft) for n, (draft, _) in enumerate(rows) if draft.job.allowed}
    if permitted:
        cells = _cells(permitted)
        kept = logits[cells]
        logits[list(permitted)] = -math.inf
        logits[cells] = kept
    tops, tokens = logits.max(dim=-1)
    if sampled := [n for n, (draft, _) in enumerate(rows) if draft.job.temperature]:
        jobs = [rows[n][0].job for n in sampled]
        # A draw depends on the job's seed and the step alone.
        steps = (len(rows[n][0].tokens) + rows[n][1] for n in sampled)
        draws = [random.Random(f"{x.seed} {n}").random() for x, n in zip(jobs, steps, strict=True)]
        own = logits if len(sampled) == len(rows) else logits[sampled]
        tokens[sampled] = sample(own, [x.temperature for x in jobs], [x.top_p for x in jobs], draws)
    return tokens.masked_fill(~tops.isfinite(), NOT_FINITE).tolist()


def _cells(columns: Mapping[int, Collection[int]]) -> tuple[list[int], list[int]]:
    rows = [row for row, own in columns.items() for _ in own]
    return rows, [column for own in columns.values() for column in own]


def _penalise(drafts: Sequence[Draft], logits: Tensor) -> None:
    for penalty in {draft.job.repetition_penalty for draft in drafts} - {1}:
        own = (pair for pair in enumerate(drafts) if pair[1].job.repetition_penalty == penalty)
        cells = _cells({row: {*draft.job.context, *draft.tokens} for row, draft in own})
        seen = logits[cells]
        logits[cells] = (seen * penalty).where(seen < 0, seen / penalty)


def _continuations(draft: Draft) -> set[int]:
    written, count = tuple(draft.tokens), len(draft.tokens)
    return {reply[count] for reply in draft.job.allowed if reply[:count] == written != reply}


def _permitted(draft: Draft) -> list[int]:
    """A reply that begins a longer one, as 1 begins 10, may end or go on."""
    ends = draft.job.end_tokens if tuple(draft.tokens) in draft.job.allowed else ()
    return sorted(_continuations(draft).union(ends))
