"""Send calls to one server: concurrently, with retries, rate limits and a cap on their number."""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Event
from typing import TYPE_CHECKING, TypeVar

from measurand.backends.served.address import Address
from measurand.backends.served.wire import Call, CallError, Completion, Fields
from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Usage

if TYPE_CHECKING:
    from measurand.backends.served.client import Client

T = TypeVar("T")
Post = Callable[[Call], Awaitable[Completion]]
# The calls that one bundle of requests needs.
Exchange = Callable[[Post], Awaitable[T]]

FIRST_WAIT, LONGEST_WAIT = 0.25, 8.0
# A server that asks for a longer pause is better tried again another time.
LONGEST_PAUSE = 600
# Some servers say 400 to a bad key, so this many refusals in a row cast doubt on the server.
CHECK_EVERY = 10
# Results are handed over this often, so that storing them takes few writes.
GATHER_SECONDS = 0.05

log = logging.getLogger(__name__)
# Not the global generator, which the caller may have seeded for training.
_jitter = random.Random()


class CapReachedError(BackendError):
    pass


@dataclass
class Allowance:
    """The requests that a command may send, to all its servers and functions together."""

    most: int | None = None
    sent: int = 0

    @property
    def is_spent(self) -> bool:
        return self.most is not None and self.sent >= self.most

    def check(self) -> None:
        if self.is_spent:
            raise CapReachedError(f"--max-requests {self.most} was reached")

    def spend(self) -> None:
        self.check()
        self.sent += 1


@dataclass
class Line:
    """The connection to a server. With no `timeout`, 120 s, and more for a long budget."""

    address: Address
    extra_body: Fields
    concurrency: int
    retries: int
    timeout: float | None
    allowance: Allowance
    sent: int = 0
    usage: Usage = field(default_factory=Usage)
    errors: Counter[str] = field(default_factory=Counter)

    def ask(self, call: Call) -> Completion:
        def job(post: Post) -> Awaitable[Completion]:
            return post(call)

        ((completion,),) = self.run([job])
        return completion

    def run(
        self, jobs: Iterable[Exchange[T]], simplest: Call | None = None
    ) -> Generator[list[T], None, None]:
        """Start the jobs in order, and yield their results as they come.

        `simplest` is a call known to work, which tells a dead server from a bad request.
        """
        self.allowance.check()
        # On first use, since it needs the extra.
        from measurand.backends.served.client import Client

        results: SimpleQueue[T] = SimpleQueue()
        abandoned = Event()

        async def work() -> None:
            client = Client(self.address, self.extra_body)
            try:
                await _Traffic(self, client, simplest).serve(jobs, results.put, abandoned)
            finally:
                await client.close()

        # In a thread, since a notebook's own event loop is already running in this one.
        with ThreadPoolExecutor(1) as thread:
            finished = Event()
            worker = thread.submit(lambda: asyncio.run(work()))
            worker.add_done_callback(lambda _: finished.set())
            try:
                while not (finished.wait(GATHER_SECONDS) and results.empty()):
                    if ready := [results.get() for _ in range(results.qsize())]:
                        yield ready
            finally:
                abandoned.set()
            worker.result()


class _Traffic:
    """The state that the calls of one event loop share."""

    def __init__(self, line: Line, client: "Client", simplest: Call | None) -> None:
        self.line, self.client, self.simplest = line, client, simplest
        self.replies = self.in_flight = self.refused_in_a_row = 0
        self.most_in_flight = float(line.concurrency)
        self.paused_until = 0.0

    async def serve(
        self, jobs: Iterable[Exchange[T]], deliver: Callable[[T], None], abandoned: Event
    ) -> None:
        waiting, capped = iter(jobs), list[CapReachedError]()

        async def take_jobs() -> None:
            try:
                for job in waiting:
                    deliver(await job(self.post))
            except CapReachedError as error:
                # The calls in flight are paid for, so the others may finish.
                capped.append(error)

        running = {asyncio.create_task(take_jobs()) for _ in range(self.line.concurrency)}
        try:
            while running and not abandoned.is_set():
                done, running = await asyncio.wait(
                    running, timeout=0.1, return_when=asyncio.FIRST_EXCEPTION
                )
                for error in filter(None, [task.exception() for task in done]):
                    raise error
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        if capped:
            raise capped[0]

    async def post(self, call: Call) -> Completion:
        tries = 0
        while True:
            before = self.replies
            try:
                return await self._attempt(call)
            except CallError as error:
                if error.transient and tries < self.line.retries:
                    await self._back_off(error, tries)
                    # While others get through, a rate limit is a queue and no failure.
                    if error.status != 429 or self.replies == before:
                        tries += 1
                    continue
                self.refused_in_a_row += 1
                suspect = error.status in (403, 404) or not self.refused_in_a_row % CHECK_EVERY
                if error.transient or suspect:
                    await self._check_server(error)
                raise

    async def _attempt(self, call: Call) -> Completion:
        line = self.line
        while (pause := self.paused_until - time.monotonic()) > 0 or self.in_flight >= int(
            self.most_in_flight
        ):
            await asyncio.sleep(max(pause, 0.02))
        line.allowance.spend()
        line.sent += 1
        self.in_flight += 1
        budget = call.fields.get("max_tokens") or call.fields["max_completion_tokens"]
        try:
            completion = await self.client.attempt(call, line.timeout or 120 + budget // 10)
        finally:
            self.in_flight -= 1
        self.replies, self.refused_in_a_row = self.replies + 1, 0
        self.most_in_flight = min(self.most_in_flight + 0.5, line.concurrency)
        line.usage += completion.usage
        return completion

    async def _back_off(self, error: CallError, tries: int) -> None:
        line, now = self.line, time.monotonic()
        kind = f"HTTP {error.status}" if error.status else "no usable reply"
        if not line.errors[kind]:
            log.warning("Retrying a request to %s: %s", line.address.url, error)
        line.errors[kind] += 1
        if (error.wait or 0) > LONGEST_PAUSE:
            raise BackendError(
                f"{line.address.url} asks for a wait of {error.wait:,.0f} s: {error}"
            )
        wait = min(FIRST_WAIT * 2 ** min(tries, 10), LONGEST_WAIT) * _jitter.uniform(0.5, 1)
        # A limit that names no wait is usually by the minute, which the tries must outlast.
        if error.status == 429 and error.wait is None:
            wait *= 4
        wait = max(wait, error.wait or 0)
        if error.status == 429:
            # The limit is the account's, so every call waits, and fewer start again together.
            if now >= self.paused_until:
                self.most_in_flight = max(1, self.most_in_flight / 2)
            self.paused_until = max(self.paused_until, now + (error.wait or wait))
        await asyncio.sleep(wait)

    async def _check_server(self, error: CallError) -> None:
        """Stop the run if the server, and not this one request, is at fault."""
        if self.simplest is None:
            return
        before = self.replies
        with suppress(CallError):
            await self._attempt(self.simplest)
        if self.replies > before:
            return
        address = self.line.address
        if error.status == 403 or (error.status == 400 and "key" in str(error)):
            raise UsageError(f"{address.url} denies access: {error} {address.key_advice()}")
        raise BackendError(f"{address.url} stopped answering: {error}")
