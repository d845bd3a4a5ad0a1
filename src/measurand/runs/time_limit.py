"""Call a function that may never return."""

import inspect
import signal
import threading
from collections.abc import Callable

from measurand.backends.function.calls import Raised, call_all

# A function may catch the interruption and go on.
_AGAIN_AFTER = 0.1


class _Expired(BaseException):
    """No `except Exception` of the function's may catch it."""


def call_within(seconds: float, function: Callable[[], object]) -> object:
    """Its value, awaited if need be, or `Raised`. That holds a TimeoutError if time ran out.

    A signal stops a loop, and even a match of `re`, which would block every other thread. Where
    there is no signal to use, the function runs in a thread that is left behind.
    """
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        return _in_thread(seconds, function)
    value = _under_alarm(seconds, function)
    return _in_thread(seconds, lambda: value) if inspect.isawaitable(value) else value


def _in_thread(seconds: float, function: Callable[[], object]) -> object:
    ((_, value),) = call_all([function], concurrency=1, timeout=seconds)
    return value


def _under_alarm(seconds: float, function: Callable[[], object]) -> object:
    has_expired, is_running = False, True

    def expire(*_: object) -> None:
        nonlocal has_expired
        if is_running:
            has_expired = True
            raise _Expired

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.getitimer(signal.ITIMER_REAL)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_AFTER)
            value = function()
        finally:
            is_running = False
    except (Exception, SystemExit, _Expired) as error:
        value = Raised(error)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
    return Raised(TimeoutError()) if has_expired else value
