"""Call a plain or async function many times at once. Knows nothing of models."""

import asyncio
import inspect
import os
import time
from collections.abc import Awaitable, Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from itertools import islice
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

BoundCall = Callable[[], object]


@dataclass(frozen=True)
class Raised:
    """The outcome of a call that returned nothing."""

    error: BaseException


@dataclass(frozen=True)
class Timed:
    value: object
    seconds: float


def timed(call: BoundCall) -> Timed | Awaitable[Timed]:
    """The call's value and how long it took. A coroutine's time counts once it runs."""
    started = time.perf_counter()
    value = call()
    seconds = time.perf_counter() - started
    return _timed_later(value, seconds) if inspect.isawaitable(value) else Timed(value, seconds)


async def _timed_later(awaitable: Awaitable[object], so_far: float) -> Timed:
    started = time.perf_counter()
    value = await awaitable
    return Timed(value, so_far + time.perf_counter() - started)


def call_all(
    calls: Iterable[BoundCall], *, concurrency: int, timeout: float | None
) -> Generator[tuple[int, object], None, None]:
    """Yield each call's index and its value or `Raised`, as soon as it ends.

    A call is taken from `calls` only when it can start. On Ctrl-C, those that have ended are still
    yielded, coroutines are cancelled, and threads are left behind.
    """
    loop, waiting = _event_loop(os.getpid()), enumerate(calls)
    running: dict[Future[object], int] = {}
    ended: SimpleQueue[Future[object]] = SimpleQueue()

    def start(index: int, call: BoundCall) -> None:
        if concurrency == 1 and timeout is None:
            # In the caller's thread, for functions that are tied to it, as SQLite's are.
            started: Future[object] = Future()
            started.set_result(_outcome_of(call))
        else:
            started = _in_thread(call)
        future = asyncio.run_coroutine_threadsafe(_awaited(started, timeout), loop)
        running[future] = index
        future.add_done_callback(ended.put)

    def fill() -> None:
        for index, call in islice(waiting, concurrency - len(running)):
            start(index, call)

    try:
        fill()
        while running:
            future = _next_of(ended)
            index, outcome = running.pop(future), future.result()
            if _is_interrupt(outcome):
                raise KeyboardInterrupt
            yield index, outcome
            fill()
    except KeyboardInterrupt:
        for future in [future for future in running if not future.cancel()]:
            if not _is_interrupt(future.result()):
                yield running[future], future.result()
        raise
    finally:
        for future in running:
            future.cancel()


def _next_of(ended: SimpleQueue[Future[object]]) -> Future[object]:
    while True:
        # A wait with no end would miss a Ctrl-C on Windows, or one that reaches another thread.
        with suppress(Empty):
            return ended.get(timeout=0.1)


def _is_interrupt(outcome: object) -> bool:
    return isinstance(outcome, Raised) and isinstance(outcome.error, KeyboardInterrupt)


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """In its own thread, since a notebook's loop is already running in the main one.

    It lasts as long as the process, because async clients and locks belong to the first loop that
    uses them.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _in_thread(call: BoundCall) -> Future[object]:
    """A daemon thread, since Python waits at exit for those of an executor."""
    future: Future[object] = Future()
    future.set_running_or_notify_cancel()
    context = copy_context()
    Thread(target=lambda: future.set_result(context.run(_outcome_of, call)), daemon=True).start()
    return future


def _outcome_of(call: BoundCall) -> object:
    try:
        return call()
    except BaseException as error:  # Even sys.exit() fails one call only.
        return Raised(error)


async def _awaited(started: Future[object], timeout: float | None) -> object:
    """An async function has so far only made its coroutine, which runs here."""
    limit = asyncio.timeout(timeout)
    try:
        async with limit:
            outcome: Any = await asyncio.wrap_future(started)
            return await outcome if inspect.isawaitable(outcome) else outcome
    except BaseException as error:  # SystemExit would otherwise stop the loop.
        if limit.expired():
            return Raised(TimeoutError(f"no reply came in {timeout:g} s (see --timeout)"))
        return Raised(error)
