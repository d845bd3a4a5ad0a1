"""Spend a large budget in stages, so that memory follows what is written and not what may be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from measurand.backends.local.jobs import GenerateJob, Generation
from measurand.core.hashes import digest

if TYPE_CHECKING:
    from measurand.backends.local.engine import Engine

# Each later stage doubles the length, so reading the text again costs less than writing it did.
FIRST_STAGE = 1024


def in_stages(
    jobs: Sequence[GenerateJob], engine: "Engine"
) -> Iterator[list[tuple[int, Generation]]]:
    """Yield each job's whole generation once, with its index, as soon as it has ended."""
    waiting: list[tuple[int, list[int]]] = [(index, []) for index in range(len(jobs))]
    while waiting:
        running, waiting = waiting, []
        for done in engine.run([_next_stage(jobs[index], written) for index, written in running]):
            ended = []
            for place, outcome in done:
                assert isinstance(outcome, Generation)
                index, written = running[place]
                tokens = written + outcome.tokens
                if outcome.finish == "length" and len(tokens) < jobs[index].max_tokens:
                    waiting.append((index, tokens))
                else:
                    ended.append((index, Generation(tokens, outcome.finish)))
            yield ended


def _next_stage(job: GenerateJob, written: list[int]) -> GenerateJob:
    budget = min(max(FIRST_STAGE, len(written)), job.max_tokens - len(written))
    if not written:
        return replace(job, max_tokens=budget)
    stops = job.stops
    return replace(
        job,
        context=(*job.context, *written),
        max_tokens=budget,
        stops=stops and (lambda tokens: stops([*written, *tokens])),
        # Draws are numbered from the start of a job, and must not repeat.
        seed=digest(job.seed, len(written)),
    )
