"""Call a user's function in a forked copy of this process, so that the call leaves no trace.

This keeps ordinary side effects from happening. It is no sandbox for hostile code.
"""

import os
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

R = TypeVar("R")
SECONDS = 10
# By audit event, what the function was about to do.
_EFFECTS = {
    **dict.fromkeys(
        ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"),
        "uses the network",
    ),
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.kill"),
        "runs other programs",
    ),
    **dict.fromkeys(
        ("os.remove", "os.rename", "os.rmdir", "os.truncate", "os.link", "os.symlink"),
        "writes files",
    ),
    "sqlite3.connect": "opens a database",
}


class NotIsolated(Exception):
    """The call was given up. The message says why, and follows "it", as in "writes files"."""


def call_isolated(function: Callable[[], R]) -> R:
    """What the function returns, which must be picklable."""
    if not hasattr(os, "fork"):
        raise NotIsolated("needs a forked process, which this system lacks")
    receiver, sender = Pipe(duplex=False)
    with receiver, sender:
        try:
            # A fork beside threads may deadlock, which the time limit covers.
            with warnings.catch_warnings(action="ignore"):
                child = os.fork()
        except OSError as error:
            raise NotIsolated(f"needs a forked process ({error.strerror})") from error
        if not child:
            _serve(function, sender)
        try:
            sender.close()
            if not receiver.poll(SECONDS):
                raise NotIsolated(f"takes over {SECONDS} seconds")
            outcome = receiver.recv()
        except EOFError:
            raise NotIsolated("ends its process") from None
        finally:
            # A program that ignores SIGCHLD has no child left to wait for.
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    if isinstance(outcome, NotIsolated):
        raise outcome
    return cast(R, outcome)


def _serve(function: Callable[[], object], sender: Connection) -> NoReturn:
    def stop_at_effect(event: str, arguments: tuple[Any, ...]) -> None:
        if effect := _effect(event, arguments):
            # An exception would not do: the function may catch it, and give a score.
            sender.send(NotIsolated(effect))
            os._exit(0)

    try:
        _detach_files(keep=sender.fileno())
        sys.dont_write_bytecode = True
        sys.addaudithook(stop_at_effect)
        sender.send(function())
    except NotIsolated as reason:
        sender.send(reason)
    finally:
        # No exit handler may run, and no buffer be flushed, a second time.
        os._exit(0)


def _effect(event: str, arguments: tuple[Any, ...]) -> str | None:
    if event == "open":
        path, _, flags = arguments
        return "writes files" if flags & (os.O_WRONLY | os.O_RDWR) and path != os.devnull else None
    if event == "os.mkdir":
        return None if Path(os.fsdecode(arguments[0])).is_dir() else "writes files"
    return _EFFECTS.get(event)


def _detach_files(*, keep: int) -> None:
    """Open files and connections are shared with the parent, down to the position in them."""
    inherited = {int(path.name) for path in Path("/dev/fd").iterdir()}
    # A folder can be neither read nor written, so any use of them raises OSError.
    folder, nowhere = os.open("/", os.O_RDONLY), os.open(os.devnull, os.O_RDWR)
    for descriptor in inherited - {keep, folder, nowhere}:
        os.dup2(nowhere if descriptor <= 2 else folder, descriptor)
    sys.stdout = sys.stderr = os.fdopen(nowhere, "w", encoding="utf-8")
