"""Lay token sequences out as one prefix tree. Knows nothing of models or tensors."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from measurand.backends.local.jobs import GenerateJob, Job, Tokens

# Tokens that a group of generations must save to be decoded apart from its neighbours.
WORTHWHILE_SHARING = 2048


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    for index, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return index
    return min(len(first), len(second))


@dataclass(frozen=True, slots=True)
class Segment:
    """The nodes up to `stop`. Generations that start there have `shared` tokens in common."""

    stop: int
    shared: int
    jobs: tuple[GenerateJob, ...]


class Tree:
    """Nodes in depth-first order: the subtree of node j is the range [j, ends[j]).

    `reads[node]` lists the (job, offset into its continuation) that the node predicts, and
    `starts[node]` is the job that generates from it.
    """

    def __init__(self, jobs: Mapping[int, Job]) -> None:
        self.jobs = jobs
        self.reads: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.starts: dict[int, int] = {}
        tokens: list[int] = []
        depths: list[int] = []
        ends: list[int] = []
        path: list[int] = []

        def close(depth: int) -> None:
            for node in path[depth:]:
                ends[node] = len(tokens)
            del path[depth:]

        previous: Tokens = ()
        for fed, index in sorted((job.fed, index) for index, job in jobs.items()):
            job = jobs[index]
            shared = common_length(previous, fed)
            if isinstance(job, GenerateJob) and shared == len(fed) and path[-1] in self.starts:
                # One generation a node, so that a chunk can end when the decode batch is full.
                shared -= 1
            close(shared)
            path.extend(range(len(tokens), len(tokens) + len(fed) - shared))
            tokens.extend(fed[shared:])
            depths.extend(range(shared, len(fed)))
            ends.extend([0] * (len(fed) - shared))
            previous = fed
            if isinstance(job, GenerateJob):
                self.starts[path[-1]] = index
            else:
                for offset, node in enumerate(path[len(job.context) - 1 :]):
                    self.reads[node].append((index, offset))
        close(0)
        self.tokens, self.depths, self.ends = np.array(tokens), np.array(depths), np.array(ends)

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def parents(self) -> list[int | None]:
        parents: list[int | None] = []
        path: list[int] = []
        for node, depth in enumerate(self.depths.tolist()):
            parents.append(path[depth - 1] if depth else None)
            path[depth:] = [node]
        return parents

    def generation(self, node: int) -> GenerateJob:
        job = self.jobs[self.starts[node]]
        assert isinstance(job, GenerateJob)
        return job

    def segments(self) -> list[Segment]:
        """Cut the tree where the prompts to generate from stop sharing a long prefix."""
        nodes = list(self.starts)
        jobs = [self.generation(node) for node in nodes]
        cuts = {0, len(jobs)}
        first = 0
        while first < len(jobs):
            # Grow a family of prompts for as long as the tokens saved do not fall.
            last, saved = first + 1, 0
            while last < len(jobs):
                more = (last - first) * common_length(jobs[first].context, jobs[last].context)
                if more < saved * 0.75 or not more:
                    break
                last, saved = last + 1, max(saved, more)
            if saved >= WORTHWHILE_SHARING:
                cuts |= {first, last}
            first = last
        segments = []
        for first, last in pairwise(sorted(cuts)):
            # The prompts are sorted, so the outer two share the least. Each keeps its last token.
            shared = common_length(jobs[first].context[:-1], jobs[last - 1].context)
            segments.append(Segment(nodes[last - 1] + 1, shared, tuple(jobs[first:last])))
        return [*segments, Segment(len(self), 0, ())]
