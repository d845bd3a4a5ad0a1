"""Send each job down the tree or the plain path, and shrink the work when memory runs out."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from measurand.backends.local.cpu import keep_freed_memory, pack_weights
from measurand.backends.local.forks import Forks
from measurand.backends.local.jobs import Done, GenerateJob, Job, ScoreJob
from measurand.backends.local.kept import Kept
from measurand.backends.local.placement import devices_of, input_device
from measurand.backends.local.plain import Plain
from measurand.backends.local.sizes import Sizes, sizes_for
from measurand.backends.local.support import examine
from measurand.backends.local.walk import Walk
from measurand.core.errors import BackendError, UsageError

log = logging.getLogger(__name__)


class Engine:
    """Runs jobs on a transformers model. Takes token ids; never sees text.

    `owned` allows changing how the model stores its weights, after which it cannot be trained.
    """

    def __init__(
        self, model: Any, *, tree: bool = True, owned: bool = False, sizes: Sizes | None = None
    ) -> None:
        self.model = model
        self.support = examine(model)
        sizes = sizes or sizes_for(devices_of(model), model.config.get_text_config().vocab_size)
        if widest := self.support.widest:
            chunk, slots = min(sizes.chunk, widest), min(sizes.slots, widest)
            sizes = replace(sizes, chunk=chunk, slots=slots, guesses=0)
        self.sizes = sizes
        if not tree:
            self.support = replace(
                self.support, longest=0, reason="it was asked for", can_fork=False
            )
        if input_device(model).type == "cpu":
            keep_freed_memory()
        if owned and (self.support.longest or self.support.can_fork):
            pack_weights(model)
        self.tokens_computed = 0
        self.plain_jobs = 0
        self._kept: Kept | None = None

    def run(self, jobs: Sequence[Job]) -> Iterator[Done]:
        """Yield every job's outcome once, as soon as it is ready."""
        scored = (len(job.continuation) for job in jobs if isinstance(job, ScoreJob))
        if self.support.looks_ahead and max(scored, default=0) > 1:
            raise UsageError(
                "This model's tokens attend to later ones, so it would see the text that it "
                "scores. Use --readout text."
            )
        waiting = dict(enumerate(jobs))
        while waiting:
            try:
                for done in self._attempt(dict(waiting)):
                    for index, _ in done:
                        del waiting[index]
                    yield done
                assert not waiting
            except torch.OutOfMemoryError as error:
                if self.sizes.chunk == self.sizes.slots == 1:
                    raise BackendError(f"Out of memory with one sequence: {error}") from None
                self.sizes = self.sizes.halved()
                log.warning("Out of memory; going on with %d tokens a pass.", self.sizes.chunk)

    def _attempt(self, jobs: Mapping[int, Job]) -> Iterator[Done]:
        support, sizes = self.support, self.sizes
        slow = {index: job for index, job in jobs.items() if _length(job) > support.longest}
        if slow and not self.plain_jobs:
            which = f" over {support.longest} tokens" if support.longest else ""
            how = ", from shared prefixes" if support.can_fork else ""
            log.warning("Prompts%s take the plain path%s: %s.", which, how, support.reason)
        self.plain_jobs += len(slow)
        if fast := {index: job for index, job in jobs.items() if index not in slow}:
            # A walk that is cut short leaves places unfilled, so only a whole one hands them on.
            kept, self._kept = self._kept_for(fast), None
            for done in self._counted(Walk(self.model, fast, sizes, support.token_bytes, kept)):
                # A NaN passes through a mask, so one overflow can spoil its whole block.
                slow |= {index: jobs[index] for index, outcome in done if not outcome.valid}
                yield [(index, outcome) for index, outcome in done if outcome.valid]
            self._kept = None if slow.keys() & fast.keys() else kept
        if support.can_fork:
            forked = {index: job for index, job in slow.items() if not getattr(job, "depth", None)}
            slow = {index: job for index, job in slow.items() if index not in forked}
            yield from self._counted(Forks(self.model, forked, sizes))
        rows = 1 if support.alone else sizes.slots
        yield from self._counted(Plain(self.model, slow, rows=rows, tokens=4 * sizes.chunk))

    def _kept_for(self, jobs: Mapping[int, Job]) -> Kept | None:
        """It costs nothing until a first conversation, and then lasts as long as the engine."""
        goes_on = any(isinstance(job, GenerateJob) and job.goes_on for job in jobs.values())
        if self._kept is None and goes_on:
            return Kept(max(1, self.sizes.kept_bytes // self.support.token_bytes))
        return self._kept

    def _counted(self, path: Walk | Forks | Plain) -> Iterator[Done]:
        try:
            yield from filter(None, path)
        finally:
            self.tokens_computed += path.tokens_computed


def _length(job: Job) -> int:
    return len(job.fed) + (job.max_tokens if isinstance(job, GenerateJob) else 0)
