"""Hand shards to Ray actors as they fall idle, and replace those that die."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ray

from measurand.backends.cluster.connection import Layout
from measurand.backends.cluster.replica import Replica
from measurand.backends.protocol import AnyReply, Failure, Request
from measurand.core.errors import BackendError, UsageError

# A shard that has been on this many dying workers may be what kills them.
MOST_DEATHS = 3
# How long to wait for the cluster to place a replica, while it has none.
PLACEMENT_SECONDS = 300

log = logging.getLogger(__name__)


class Pool:
    """`opening` holds the arguments of `Replica.open`."""

    def __init__(self, layout: Layout, opening: Sequence[Any]) -> None:
        self.layout, self.opening = layout, opening
        self.activities: dict[Any, Mapping[str, Any]] = {}
        self.lost = 0
        self._idle: list[Any] = []
        # What each actor is doing: being placed, opening the model, or answering a shard.
        self._tasks: dict[Any, tuple[Any, str | int]] = {}
        self._lost_in_a_row, self._replicas = 0, layout.replicas
        self._fatal: BackendError | None = None

    def run(self, shards: Sequence[Sequence[Request]]) -> Iterator[tuple[int, list[AnyReply]]]:
        """Yield each shard's number and replies. A pool that has given up stays so."""
        if self._fatal:
            raise self._fatal
        try:
            yield from self._run(shards)
        except BaseException as error:
            # What is still running belongs to these shards, and to no later ones.
            self.close()
            self._fatal = error if isinstance(error, BackendError) else None
            raise

    def _run(self, shards: Sequence[Sequence[Request]]) -> Iterator[tuple[int, list[AnyReply]]]:
        waiting, deaths, left = deque(range(len(shards))), Counter[int](), len(shards)
        while left:
            for _ in range(min(self._replicas, left) - len(self._idle) - len(self._tasks)):
                self._start()
            while waiting and self._idle:
                actor, number = self._idle.pop(), waiting.popleft()
                self._tasks[actor.answer.remote(shards[number])] = actor, number
            done = self._next()
            actor, doing = self._tasks.pop(done)
            try:
                replies = self._outcome(done, actor, doing)
            except (ray.exceptions.RayError, BackendError) as error:
                cause = self._drop_worker(actor, error)
                if not isinstance(doing, int):
                    continue
                deaths[doing] += 1
                if deaths[doing] < MOST_DEATHS:
                    waiting.appendleft(doing)
                    continue
                failure = Failure(f"{MOST_DEATHS} workers failed on it, the last with: {cause}")
                replies = [failure] * len(shards[doing])
            if isinstance(doing, int):
                left -= 1
                yield doing, replies

    def close(self) -> None:
        for actor in [*self._idle, *(actor for actor, _ in self._tasks.values())]:
            ray.kill(actor)
        self._idle, self._tasks = [], {}

    def _start(self) -> None:
        # Ray gives torch as many threads as the actor has CPUs.
        kind: Any = ray.remote(num_cpus=self.layout.cpus, num_gpus=self.layout.gpus)(Replica)
        actor = kind.remote()
        self._tasks[actor.__ray_ready__.remote()] = actor, "placing"

    def _next(self) -> Any:
        unplaced = all(doing == "placing" for _, doing in self._tasks.values())
        started = time.monotonic()
        while not (done := ray.wait(list(self._tasks), timeout=1)[0]):
            if unplaced and time.monotonic() - started > PLACEMENT_SECONDS:
                raise BackendError(
                    f"Ray found no room for a replica in {PLACEMENT_SECONDS} s. See 'ray status'"
                )
        return done[0]

    def _outcome(self, done: Any, actor: Any, doing: str | int) -> list[AnyReply]:
        try:
            result = ray.get(done)
        except UsageError as error:
            where = "" if isinstance(doing, int) else "A Ray worker cannot open the model: "
            raise UsageError(f"{where}{_cause(error)}") from None
        if doing == "placing":
            self._tasks[actor.open.remote(*self.opening)] = actor, "opening"
            return []
        self._idle.append(actor)
        if doing == "opening":
            return []
        replies, self.activities[actor] = result
        self._lost_in_a_row = 0
        return list(replies)

    def _drop_worker(self, actor: Any, error: Exception) -> str:
        ray.kill(actor)
        self.lost += 1
        self._lost_in_a_row += 1
        cause = _cause(error)
        if self._lost_in_a_row > MOST_DEATHS * self.layout.replicas:
            # One node may be at fault, so those that work go on without it.
            self._replicas = len(self._idle) + len(self._tasks)
            if not self._replicas:
                raise BackendError(f"Ray's workers keep failing: {cause}") from None
        log.warning("A Ray worker was lost, and its work goes to another: %s", cause)
        return cause


def _cause(error: Exception) -> str:
    """Ray wraps an error in its traceback, and ends its own messages with the reason."""
    if (cause := getattr(error, "cause", None)) is not None:
        return str(cause) or type(cause).__name__
    return str(error).strip().rpartition("\n")[2][:300]
