"""The fast path: walk a prefix tree in chunks, computing each node once."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from measurand.backends.local.attention import Layer, forward
from measurand.backends.local.choosing import Draft, extend
from measurand.backends.local.decode import DecodeBatch
from measurand.backends.local.jobs import Done, Job, ScoreJob, Scores
from measurand.backends.local.kept import NOWHERE, ROOT, Attend, Kept
from measurand.backends.local.prefill import Block, PathCache, attend_block, keep_path, plan_block
from measurand.backends.local.sizes import Sizes
from measurand.backends.local.states import recording_states
from measurand.backends.local.tree import Segment, Tree

# Refill the decode batch once this share of it is free: a refill costs a pass of its own.
REFILL_AT = 0.25


class Walk:
    """One walk over the tree of `jobs`. `token_bytes` is one token's keys and values.

    Tokens that are in `kept` are not computed again, and the others are added to it.
    """

    def __init__(
        self,
        model: Any,
        jobs: Mapping[int, Job],
        sizes: Sizes,
        token_bytes: int,
        kept: Kept | None = None,
    ) -> None:
        self.model, self.sizes, self.token_bytes = model, sizes, token_bytes
        self.tree = Tree(jobs)
        self.path = PathCache(int(self.tree.depths.max()) + 1 + sizes.block)
        self.partial: dict[int, Scores] = {}
        self.windows: list[int | None] = []
        self.tokens_computed = 0
        self.kept = kept
        # Each node's place in `kept`, and that of the last token which each draft has fed.
        self.places = kept.find(self.tree) if kept else np.full(len(self.tree), NOWHERE)
        self.last_places: dict[int, int] = {}

    def __iter__(self) -> Iterator[Done]:
        starts, node = list(self.tree.starts), 0
        for segment in self.tree.segments():
            batch = self._decode_batch(segment)
            while node < segment.stop:
                stop = min(node + self.sizes.chunk, segment.stop)
                fills_batch = bisect_left(starts, node) + batch.free - 1
                if segment.jobs and fills_batch < len(starts):
                    stop = min(stop, starts[fills_batch] + 1)
                yield self._prefill(range(node, stop), batch)
                node = stop
                if segment.jobs and not batch.free:
                    while batch.free < batch.slots * REFILL_AT:
                        yield self._decode(batch)
            while batch.drafts:
                yield self._decode(batch)

    def _decode_batch(self, segment: Segment) -> DecodeBatch:
        longest = max((len(job.context) + job.max_tokens for job in segment.jobs), default=1)
        capacity = longest - segment.shared
        affordable = max(1, self.sizes.slot_bytes // (capacity * self.token_bytes))
        slots = min(self.sizes.slots, affordable, len(segment.jobs))
        return DecodeBatch(self.path, shared=segment.shared, slots=slots, capacity=capacity)

    @torch.inference_mode()
    def _prefill(self, nodes: range, batch: DecodeBatch) -> Done:
        tree = self.tree
        drafts = {n: Draft(tree.starts[n], tree.generation(n)) for n in nodes if n in tree.starts}
        blocks: list[tuple[Block, Callable[[Layer], None] | None]] = []
        for row in range(0, len(nodes), self.sizes.block):
            part = nodes[row : row + self.sizes.block]
            block = plan_block(tree, self.path, part, row)
            new = {node - part.start: drafts[node] for node in part if node in drafts}
            blocks.append((block, batch.admit(block, new) if new else None))

        def attend(layer: Layer) -> Tensor:
            if layer.index == len(self.windows):
                self.windows.append(layer.window)
            stores, outputs = self.path.stores(layer), []
            for block, copy_to_slots in blocks:
                outputs.append(attend_block(layer, block, stores).transpose(0, 1))
                if copy_to_slots is not None:
                    copy_to_slots(layer)
                keep_path(block, stores)
            # Joined in the layout that the model wants next, which saves a copy.
            return torch.cat(outputs).transpose(0, 1)

        read = [node for node in nodes if node in tree.reads]
        wanted = np.array([*read, *drafts], np.int64) - nodes.start
        computed = self.places[nodes.start : nodes.stop] == NOWHERE
        # Logits are not kept, and a pass needs one token at least.
        computed[wanted] = computed[-1] = True
        rows = computed.cumsum() - 1
        attention = self._with_kept(attend, nodes, computed)
        self.last_places |= {draft.index: int(self.places[n]) for n, draft in drafts.items()}
        tokens, depths = (
            torch.from_numpy(column[nodes.start : nodes.stop][computed])
            for column in (tree.tokens, tree.depths)
        )
        probed = [
            (int(rows[node - nodes.start]), index, job.depth)
            for node in read
            for index, offset in tree.reads[node]
            if isinstance(job := tree.jobs[index], ScoreJob) and job.depth and not offset
        ]
        with recording_states(self.model, (depth for _, _, depth in probed)) as states:
            logits = forward(self.model, tokens, depths, torch.from_numpy(rows[wanted]), attention)
        for row, index, depth in probed:
            self.partial[index] = Scores([], [], [], states[depth][0, row].tolist())
        self.tokens_computed += len(tokens)
        extend(list(drafts.values()), logits[len(read) :])
        return self._read(read, logits[: len(read)]) + batch.release()

    def _with_kept(self, attend: Attend, nodes: range, computed: NDArray[np.bool_]) -> Attend:
        if self.kept is None:
            return attend
        fed = (np.flatnonzero(computed) + nodes.start).tolist()
        for node in fed:
            parent = self.tree.parents[node]
            above = ROOT if parent is None else int(self.places[parent])
            self.places[node] = self.kept.place(above, int(self.tree.tokens[node]))
        whole = self.kept.restoring(attend, self.places[nodes.start : nodes.stop], computed)
        return self.kept.storing(whole, self.places[fed].tolist())

    @torch.inference_mode()
    def _decode(self, batch: DecodeBatch) -> Done:
        tokens, positions, attend = batch.plan_step(0 if self.kept else self.sizes.guesses)
        if self.kept is not None:
            last = self.last_places
            for draft in batch.drafts:
                last[draft.index] = self.kept.place(last[draft.index], draft.tokens[-1])
            attend = self.kept.storing(attend, [last[draft.index] for draft in batch.drafts])
        logits = forward(self.model, tokens, positions, torch.arange(len(tokens)), attend)
        self.tokens_computed += len(tokens)
        extend(batch.drafts, logits)
        return batch.release()

    def _read(self, nodes: list[int], logits: Tensor) -> Done:
        """Hand each node's log probabilities to the jobs that asked for them."""
        reads: list[tuple[int, int, bool, int]] = []
        rows: list[int] = []
        columns: list[int] = []
        for row, node in enumerate(nodes):
            for index, offset in self.tree.reads[node]:
                job = self.tree.jobs[index]
                assert isinstance(job, ScoreJob)
                last = offset == len(job.continuation) - 1
                asked = (job.continuation[offset], *(job.alternatives if last else ()))
                reads.append((row, index, last, len(asked)))
                rows.extend([row] * len(asked))
                columns.extend(asked)
        tops = logits.max(dim=-1).indices.tolist()
        # In place: a second tensor of this size costs more to allocate than to fill.
        values = iter(torch.log_softmax(logits, dim=-1, out=logits)[rows, columns].tolist())
        done: Done = []
        for row, index, last, count in reads:
            scores = self.partial.setdefault(index, Scores([], [], []))
            scores.logprobs.append(next(values))
            scores.top_tokens.append(tops[row])
            scores.alternatives.extend(next(values) for _ in range(count - 1))
            if last:
                done.append((index, self.partial.pop(index)))
        return done
