"""Ask the model what a list of trials needs, each question once. Knows nothing of studies."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from measurand.backends.protocol import Backend, Failure, Reply, Request
from measurand.errors import BackendError
from measurand.readouts.base import Readout
from measurand.records import Prompt, Reading, Status
from measurand.runs.cache import ReplyCache, request_key

# Called with the requests answered so far and the number to ask.
Progress = Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class Trial:
    """One prompt and one way of reading it: a row of the observations, before the model replies."""

    task: str
    factors: Mapping[str, float | str | bool]
    prompt: Prompt
    readout: Readout


@dataclass
class Runner:
    backend: Backend
    cache: ReplyCache | None = None
    progress: Progress | None = None
    requests: int = 0
    cache_hits: int = 0

    def read(self, trials: Sequence[Trial]) -> list[Reading]:
        distinct: dict[Request, int] = {}
        needs = [
            [distinct.setdefault(r, len(distinct)) for r in trial.readout.requests(trial.prompt)]
            for trial in trials
        ]
        replies = self._replies(list(distinct))
        return [
            _reading(trial, [replies[index] for index in need])
            for trial, need in zip(trials, needs, strict=True)
        ]

    def _replies(self, requests: Sequence[Request]) -> list[Reply]:
        replies: list[Reply | None] = [None] * len(requests)
        keys: list[bytes] = []
        if self.cache is not None:
            keys = [request_key(self.backend.fingerprint, request) for request in requests]
            replies = self.cache.get(keys)
        missing = [index for index, reply in enumerate(replies) if reply is None]
        self.requests += len(requests)
        self.cache_hits += len(requests) - len(missing)
        unanswered, done = Failure("the model never replied"), 0
        if missing:
            report = self.progress or (lambda done, total: None)
            report(0, len(missing))
            try:
                with closing(self.backend.answer([requests[i] for i in missing])) as batches:
                    for batch in batches:
                        for index, reply in batch:
                            replies[missing[index]] = reply
                        if self.cache is not None:
                            self.cache.put((keys[missing[index]], reply) for index, reply in batch)
                        done += len(batch)
                        report(done, len(missing))
            except BackendError as error:
                unanswered = Failure(str(error))
            finally:
                if self.cache is not None:
                    self.cache.flush()
        return [reply or unanswered for reply in replies]


def _reading(trial: Trial, replies: Sequence[Reply]) -> Reading:
    for reply in replies:
        if isinstance(reply, Failure):
            return Reading(Status.FAILED, error=reply.error)
    return trial.readout.read(trial.prompt, replies)
