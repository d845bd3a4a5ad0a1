"""Ask the model what a list of trials needs, each question once. Knows nothing of studies."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from measurand.answers.stated import UNFINISHED_THINKING
from measurand.backends.protocol import AnyReply, Backend, Failure, Generated, Request
from measurand.backends.spending import CapReachedError
from measurand.core.errors import BackendError
from measurand.core.records import BASELINE, Prompt, Reading, Status, Usage
from measurand.prompts.render import Variant
from measurand.readouts.base import Readout
from measurand.runs.cache import ReplyCache
from measurand.runs.cache_keys import request_key
from measurand.runs.thoughts import CutOffWatch, with_thought_budget, without_thought_budget

# Called with the requests answered so far and the number to ask.
Progress = Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class Trial:
    """One prompt and one way of reading it: a row of the observations, before the model replies.

    `variant` is what rendered the prompt, if a variant did.
    """

    task: str
    factors: Mapping[str, float | str | bool]
    prompt: Prompt
    readout: Readout
    variant: Variant | None = field(default=None, compare=False)


def factors_of(
    factor: str = BASELINE,
    variant: str = BASELINE,
    *,
    order: int = 0,
    shift: int = 0,
    chat: bool = False,
) -> dict[str, float | str | bool]:
    """Those that every trial has, since the report pairs rows by them."""
    return {"factor": factor, "variant": variant, "order": order, "shift": shift, "chat": chat}


@dataclass(frozen=True)
class Pending:
    """Distinct requests, with the replies so far. `needs` are each trial's requests, by index."""

    trials: Sequence[Trial]
    needs: list[list[int]]
    requests: list[Request]
    keys: list[bytes]
    replies: list[AnyReply | None]

    @property
    def missing(self) -> list[int]:
        return [index for index, reply in enumerate(self.replies) if reply is None]

    def readings(self, unanswered: str) -> list[Reading]:
        """`unanswered` is the error of a trial that still lacks a reply."""
        replies = [reply or Failure(unanswered) for reply in self.replies]
        return [
            reading_of(trial, [replies[index] for index in need])
            for trial, need in zip(self.trials, self.needs, strict=True)
        ]

    def salvaged(self) -> list[Reading]:
        """After an error, which may be a readout's own: what it cannot read is kept as it came."""
        replies = [x or Failure("the command stopped before they were asked") for x in self.replies]
        readings = []
        for trial, need in zip(self.trials, self.needs, strict=True):
            try:
                readings.append(reading_of(trial, [replies[index] for index in need]))
            except Exception as error:
                first = replies[need[0]]
                text = first.text if isinstance(first, Generated) else repr(first)
                readings.append(Reading(Status.FAILED, response=text, error=repr(error)))
        return readings


@dataclass
class Runner:
    """`max_tokens` is the user's. `stops_early` gives up when thoughts are nearly all cut off.

    It asks no further once `time.monotonic` has passed the `deadline`.
    """

    backend: Backend
    cache: ReplyCache | None = None
    progress: Progress | None = None
    max_tokens: int | None = None
    stops_early: bool = False
    requests: int = 0
    cache_hits: int = 0
    deadline: float = math.inf

    def read(self, trials: Sequence[Trial]) -> list[Reading]:
        pending = self.prepare(trials)
        return pending.readings(self.fill(pending))

    def ask(self, requests: list[Request]) -> list[AnyReply]:
        pending = Pending((), [], requests, *self._looked_up(requests))
        unanswered = Failure(self.fill(pending))
        return [reply or unanswered for reply in pending.replies]

    def work(self) -> dict[str, Any]:
        counts = {"requests": self.requests, "cache_hits": self.cache_hits}
        return {**counts, **self.backend.activity()}

    def requests_of(self, trial: Trial) -> Sequence[Request]:
        return trial.readout.requests(trial.prompt)

    def prepare(self, trials: Sequence[Trial]) -> Pending:
        """Find what is left to ask, without touching the model."""
        distinct: dict[Request, int] = {}
        needs = [
            [distinct.setdefault(r, len(distinct)) for r in self.requests_of(trial)]
            for trial in trials
        ]
        requests = [
            with_thought_budget(x, self.max_tokens) if self.backend.thinks(x) else x
            for x in distinct
        ]
        return Pending(trials, needs, requests, *self._looked_up(requests))

    def _looked_up(self, requests: Sequence[Request]) -> tuple[list[bytes], list[AnyReply | None]]:
        if self.cache is None:
            return [], [None] * len(requests)
        backend = self.backend
        keys = [request_key(backend.fingerprint_for(x) + backend.edition, x) for x in requests]
        replies = self.cache.get(keys)
        if backend.edition:
            missing = [index for index, reply in enumerate(replies) if reply is None]
            bare = [without_thought_budget(requests[index]) for index in missing]
            earlier = self.cache.get([request_key(backend.fingerprint_for(x), x) for x in bare])
            for index, reply in zip(missing, earlier, strict=True):
                replies[index] = reply and backend.carried_over(requests[index], reply)
        return keys, replies

    def fill(self, pending: Pending) -> str:
        """Put each reply in `pending` as it comes. Returns the reason for any that stay missing."""
        requests, keys, missing = pending.requests, pending.keys, pending.missing
        self.requests += len(requests)
        self.cache_hits += len(requests) - len(missing)
        self._count_savings(pending)
        unanswered, done = "the model never replied", 0
        if missing:
            report = self.progress or (lambda done, total: None)
            report(0, len(missing))
            watch = CutOffWatch()
            try:
                if self.stops_early:
                    watch.see(zip(requests, pending.replies, strict=True))
                    watch.stop_if_hopeless()
                with closing(self.backend.answer([requests[i] for i in missing])) as batches:
                    for batch in batches:
                        for index, reply in batch:
                            pending.replies[missing[index]] = reply
                        if self.cache is not None:
                            self.cache.put((keys[missing[index]], reply) for index, reply in batch)
                            if self.backend.metered:
                                self.cache.flush()
                        done += len(batch)
                        report(done, len(missing))
                        if done < len(missing) and time.monotonic() > self.deadline:
                            raise CapReachedError("the time of --budget was reached")
                        if self.stops_early and done < len(missing):
                            watch.see((requests[missing[index]], x) for index, x in batch)
                            watch.stop_if_hopeless()
            except BackendError as error:
                unanswered = str(error)
            finally:
                if self.cache is not None:
                    self.cache.flush()
        return unanswered

    def _count_savings(self, pending: Pending) -> None:
        """Requests that are sent as one were paid for once, and each holds that usage."""
        if (account := self.backend.account) and any(pending.replies):
            for bundle in self.backend.bundles(pending.requests):
                replies = [pending.replies[index] for index in bundle]
                if all(replies):
                    account.cached.add(getattr(replies[0], "usage", None) or Usage(), account.price)


def reading_of(trial: Trial, replies: Sequence[AnyReply]) -> Reading:
    used = []
    for reply in replies:
        if isinstance(reply, Failure):
            return Reading(Status.FAILED, error=reply.error)
        if reply.usage:
            used.append(reply.usage)
    written = [reply for reply in replies if isinstance(reply, Generated)]
    if unfinished := next((reply for reply in written if reply.unfinished_thought), None):
        reading = Reading(
            UNFINISHED_THINKING.status,
            rule=UNFINISHED_THINKING.rule,
            response="" if trial.readout.role == "response" else None,
            finish_reason=unfinished.finish_reason,
            truncated=unfinished.truncated,
            metadata=unfinished.metadata,
        )
    else:
        reading = trial.readout.read(trial.prompt, replies)
    facts: dict[str, Any] = {"usage": sum(used[1:], used[0])} if used else {}
    if thought := next(filter(None, (getattr(x, "reasoning", None) for x in replies)), None):
        facts["reasoning"] = thought
    if seconds := tuple(x.seconds for x in written if x.seconds is not None):
        facts["seconds"] = seconds
    if written and trial.readout.role == "response":
        usage = written[0].usage
        facts["response_tokens"] = usage.completion_tokens if usage else written[0].n_tokens
    return replace(reading, **facts) if facts else reading
