"""Send calls to one server: concurrently, with retries, rate limits and the caps."""

import asyncio
import logging
import random
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from threading import Event
from typing import ClassVar, Protocol, TypeVar

from measurand.backends.served.address import Address, Destination
from measurand.backends.served.wire import Call, CallError, Completion, Fields
from measurand.backends.spending import Account, CostCapError, Hold
from measurand.backends.spending import Allowance as Allowance
from measurand.backends.spending import CapReachedError as CapReachedError
from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Usage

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
# Requests at a time for vLLM and SGLang, and how many of them one time-out has room for.
BATCHED_CONCURRENCY, PER_TIMEOUT = 128, 32

log = logging.getLogger(__name__)
# Not the global generator, which the caller may have seeded for training.
_jitter = random.Random()


@contextmanager
def _quick_switches() -> Iterator[None]:
    """Or each reply would wait up to 5 ms for the thread that stores and reads the last ones."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 1e-4))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


class Connection(Protocol):
    async def attempt(self, call: Call, timeout: float) -> Completion: ...

    async def close(self) -> None: ...


@dataclass
class BaseLine(ABC):
    """The connection to a server. With no `timeout`, 120 s, and more for a long budget.

    `name` is the model's, by which it has its price. With `may_widen`, the concurrency rises for a
    server that batches.
    """

    # Whether a call's budget limits what the model writes.
    keeps_budget: ClassVar[bool] = False

    address: Destination
    extra_body: Fields
    concurrency: int
    retries: int
    timeout: float | None
    allowance: Allowance
    sent: int = 0
    usage: Usage = field(default_factory=Usage)
    errors: Counter[str] = field(default_factory=Counter)
    name: str = ""
    may_widen: bool = False
    account: Account = field(init=False)

    def __post_init__(self) -> None:
        self.account = self.allowance.account(self.name)

    @abstractmethod
    def connect(self) -> Connection:
        """Called in the event loop that will use it."""

    def time_for(self, budget: int) -> float:
        """A full server queues what it has no room for."""
        return self.timeout or (120 + budget // 10) * max(1, self.concurrency // PER_TIMEOUT)

    def ask(self, call: Call) -> Completion:
        """A probe: one of the small requests that find out what the server does."""

        def job(post: Post) -> Awaitable[Completion]:
            return post(call)

        try:
            ((completion,),) = self.run([job], probing=True)
        except CostCapError as error:
            raise BackendError(f"{error}. That is a probe of what the server does.") from None
        return completion

    def run(
        self, jobs: Iterable[Exchange[T]], simplest: Call | None = None, *, probing: bool = False
    ) -> Generator[list[T], None, None]:
        """Start the jobs in order, and yield their results as they come.

        `simplest` is a call known to work, which tells a dead server from a bad request.
        """
        self.allowance.check()
        results: SimpleQueue[T] = SimpleQueue()
        abandoned = Event()

        async def work() -> None:
            client = self.connect()
            try:
                traffic = _Traffic(self, client, simplest, probing=probing)
                await traffic.serve(jobs, results.put, abandoned)
            finally:
                await client.close()

        # In a thread, since a notebook's own event loop is already running in this one.
        with _quick_switches(), ThreadPoolExecutor(1) as thread:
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


@dataclass
class Line(BaseLine):
    """To a server with a vendor's interface."""

    keeps_budget = True
    address: Address

    def __post_init__(self) -> None:
        self.name = f"{self.address.api.prefix}:{self.address.model}"
        super().__post_init__()

    def connect(self) -> Connection:
        # On first use, since it needs the extra.
        from measurand.backends.served.client import Client

        return Client(self.address, self.extra_body)


class _Traffic:
    """The state that the calls of one event loop share."""

    def __init__(
        self, line: BaseLine, client: Connection, simplest: Call | None, *, probing: bool
    ) -> None:
        self.line, self.client, self.simplest = line, client, simplest
        self.probing = probing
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

        workers = self.line.concurrency
        running = {asyncio.create_task(take_jobs()) for _ in range(workers)}
        try:
            while running and not abandoned.is_set():
                if more := self.line.concurrency - workers:
                    running |= {asyncio.create_task(take_jobs()) for _ in range(more)}
                    workers, self.most_in_flight = workers + more, self.most_in_flight + more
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

    async def _admitted(self, call: Call, budget: int) -> Hold:
        """Wait for a free place, the end of any pause, and room under the caps."""
        line = self.line
        most_written = budget if line.keeps_budget else None
        is_probe = self.probing or call is self.simplest
        while True:
            pause = self.paused_until - time.monotonic()
            has_place = pause <= 0 and self.in_flight < int(self.most_in_flight)
            if has_place and (
                hold := line.account.reserve(
                    (call, line.extra_body), most_written, is_probe=is_probe
                )
            ):
                return hold
            await asyncio.sleep(max(pause, 0.02))

    async def _attempt(self, call: Call) -> Completion:
        line = self.line
        budget = call.fields.get("max_tokens") or call.fields.get("max_completion_tokens", 0)
        hold = await self._admitted(call, budget)
        line.sent += 1
        self.in_flight += 1
        started = time.perf_counter()
        try:
            completion = await self.client.attempt(call, line.time_for(budget))
        except BaseException as error:
            was_refused = isinstance(error, UsageError | BackendError) or (
                isinstance(error, CallError) and error.status is not None and not error.ran_out
            )
            line.account.release(hold, may_be_billed=not was_refused)
            raise
        finally:
            self.in_flight -= 1
        line.account.settle(hold, completion.usage)
        self.replies, self.refused_in_a_row = self.replies + 1, 0
        self.most_in_flight = min(self.most_in_flight + 0.5, line.concurrency)
        if completion.is_batched and line.may_widen:
            line.concurrency = BATCHED_CONCURRENCY
        line.usage += completion.usage
        return replace(completion, seconds=time.perf_counter() - started)

    async def _back_off(self, error: CallError, tries: int) -> None:
        line, now = self.line, time.monotonic()
        kind = f"HTTP {error.status}" if error.status else "no usable reply"
        if not line.errors[kind]:
            log.warning("Retrying a request to %s: %s", line.address.url, error)
        line.errors[kind] += 1
        line.account.retries += 1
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
