"""Share prefixes in a model that the tree cannot take, such as one with recurrent layers.

A prefix runs once, and a batch goes on from copies of the model's own cache. Padding only ever
follows a sequence, since a recurrent layer would take in any that came before.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from measurand.backends.local.choosing import Draft, extend
from measurand.backends.local.jobs import Done, GenerateJob, Job, ScoreJob, Scores, Tokens
from measurand.backends.local.placement import input_device
from measurand.backends.local.sizes import Sizes
from measurand.backends.local.tree import common_length

# The tokens that a prefix must save to get a pass of its own.
WORTHWHILE = 256
# A batch holds a copy of its prefix for each sequence, and at most so many chunks in all.
CHUNKS_HELD = 16


@dataclass(frozen=True)
class _Row:
    """The jobs that are answered by feeding `tokens`. None reads before the token at `first`."""

    tokens: Tokens
    first: int
    jobs: Sequence[int]


class Forks:
    def __init__(
        self, model: Any, jobs: Mapping[int, Job], sizes: Sizes, worthwhile: int = 0
    ) -> None:
        self.model, self.jobs, self.sizes = model, jobs, sizes
        self.worthwhile = worthwhile or WORTHWHILE
        self.device = input_device(model)
        self.tokens_computed = 0

    def __iter__(self) -> Iterator[Done]:
        if rows := self._rows():
            yield from self._from_prefix(rows, 0, None)

    def _rows(self) -> list[_Row]:
        """In the order of their tokens. Scores that feed the same ones share a row."""
        alike: dict[tuple[Tokens, int], list[int]] = {}
        for index, job in self.jobs.items():
            alike.setdefault((job.fed, index if isinstance(job, GenerateJob) else -1), []).append(
                index
            )
        return [
            _Row(tokens, min(len(self.jobs[index].context) for index in jobs) - 1, jobs)
            for (tokens, _), jobs in sorted(alike.items())
        ]

    def _shared(self, rows: Sequence[_Row]) -> int:
        return min(common_length(rows[0].tokens, rows[-1].tokens), *(row.first for row in rows))

    def _from_prefix(self, rows: Sequence[_Row], fed: int, cache: Any) -> Iterator[Done]:
        """`cache` holds the rows' first `fed` tokens, and is left as it is."""
        if ((shared := self._shared(rows)) - fed) * (len(rows) - 1) >= self.worthwhile:
            cache = self._feed([rows[0].tokens[fed:shared]], _copies(cache, 1), [0])[1]
            fed = shared
        families, loose = self._families(rows, fed)
        for family in families:
            yield from self._from_prefix(family, fed, cache)
        loose.sort(key=lambda row: len(row.tokens))
        for writes in (False, True):
            waiting = [x for x in loose if isinstance(self.jobs[x.jobs[0]], GenerateJob) == writes]
            while waiting:
                batch = waiting[-self._batch_size(waiting[-1], fed) :]
                del waiting[-len(batch) :]
                work = self._generate if writes else self._score
                yield work(batch, fed, _copies(cache, len(batch)))

    def _families(self, rows: Sequence[_Row], fed: int) -> tuple[list[list[_Row]], list[_Row]]:
        """The groups that share enough beyond `fed` for a pass of their own, and the other rows."""
        families, loose, waiting = list[list[_Row]](), list[_Row](), [list(rows)]
        while waiting:
            group = waiting.pop()
            shared = self._shared(group)
            if (shared - fed) * (len(group) - 1) >= self.worthwhile:
                families.append(group)
                continue
            loose += (row for row in group if row.first == shared)
            by_next: dict[int, list[_Row]] = {}
            for row in (row for row in group if row.first > shared):
                by_next.setdefault(row.tokens[shared], []).append(row)
            waiting += by_next.values()
        return families, loose

    def _batch_size(self, longest: _Row, fed: int) -> int:
        job, chunk, length = self.jobs[longest.jobs[0]], self.sizes.chunk, len(longest.tokens)
        if isinstance(job, GenerateJob):
            fitting = min(
                CHUNKS_HELD * chunk // (length + job.max_tokens), 4 * chunk // (length - fed)
            )
        else:
            # Each row gets logits wherever any row reads.
            fitting = min(CHUNKS_HELD * chunk // length, chunk // (length - fed), int(chunk**0.5))
        return max(1, min(self.sizes.slots, fitting))

    @torch.inference_mode()
    def _feed(
        self, tokens: Sequence[Sequence[int]], cache: Any, columns: Sequence[int]
    ) -> tuple[Tensor, Any]:
        ids = torch.tensor(tokens).to(self.device)
        self.tokens_computed += ids.numel()
        output = self.model(
            input_ids=ids, cache=cache, use_cache=True, logits_to_keep=np.array(columns)
        )
        assert output.logits.shape[1] == len(columns) and output.cache is not None
        return output.logits.float(), output.cache

    @torch.inference_mode()
    def _score(self, batch: Sequence[_Row], fed: int, cache: Any) -> Done:
        width = max(len(row.tokens) for row in batch)
        padded = [row.tokens[fed:] + (0,) * (width - len(row.tokens)) for row in batch]
        cells = [(n, at) for n, row in enumerate(batch) for at in range(row.first, len(row.tokens))]
        columns = {at: place for place, at in enumerate(sorted({at for _, at in cells}))}
        logits, _ = self._feed(padded, cache, [at - fed for at in columns])
        logprobs = logits[[n for n, _ in cells], [columns[at] for _, at in cells]].log_softmax(-1)
        places, tops = {cell: n for n, cell in enumerate(cells)}, logprobs.argmax(-1).tolist()
        reads: list[tuple[int, list[int], Tokens]] = []
        for n, index in ((n, index) for n, row in enumerate(batch) for index in row.jobs):
            job = self.jobs[index]
            assert isinstance(job, ScoreJob)
            own = [places[n, at] for at in range(len(job.context) - 1, len(job.fed))]
            reads.append((index, own, job.continuation + job.alternatives))
        wanted = [
            (own[min(n, len(own) - 1)], token)
            for _, own, asked in reads
            for n, token in enumerate(asked)
        ]
        values = iter(logprobs[tuple(map(list, zip(*wanted, strict=True)))].tolist())
        done: Done = []
        for index, own, asked in reads:
            read = [next(values) for _ in asked]
            done.append((index, Scores(read[: len(own)], [tops[x] for x in own], read[len(own) :])))
        return done

    @torch.inference_mode()
    def _generate(self, batch: Sequence[_Row], fed: int, cache: Any) -> Done:
        """In step: a longer prompt is still being fed while a shorter one's reply is written."""
        jobs = ((row.jobs[0], self.jobs[row.jobs[0]]) for row in batch)
        drafts = live = [Draft(index, job) for index, job in jobs if isinstance(job, GenerateJob)]
        length = min(len(row.tokens) for row in batch)
        tokens = [list(row.tokens[fed:length]) for row in batch]
        while live:
            logits, cache = self._feed(tokens, cache, [len(tokens[0]) - 1])
            writing = [n for n, draft in enumerate(live) if len(draft.job.context) <= length]
            extend([live[n] for n in writing], logits[writing, 0])
            going_on = [n for n, draft in enumerate(live) if draft.outcome is None]
            if 0 < len(going_on) < len(live):
                cache.reorder_cache(torch.tensor(going_on))
            live = [live[n] for n in going_on]
            tokens = [[x.tokens[-1] if x.tokens else x.job.context[length]] for x in live]
            length += 1
        return [(draft.index, draft.outcome) for draft in drafts if draft.outcome]


@torch.inference_mode()
def _copies(cache: Any, count: int) -> Any:
    """The model updates a cache in place."""
    if cache is None:
        return None
    (copy := deepcopy(cache)).reorder_cache(torch.zeros(count, dtype=torch.long))
    return copy
