"""Replies, stored as they arrive, under a key made of the model and the untokenised request."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic import TypeAdapter

from measurand.backends.protocol import (
    AnyReply,
    Distribution,
    Generated,
    Rolled,
    Scored,
    State,
)
from measurand.core.storage import cache_database

CACHE_FORMAT = 1
# Each write waits for the disk. A process that is killed loses this much work at most.
WRITE_EVERY_SECONDS = 1
SCHEMA = """
CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, kind TEXT NOT NULL, reply TEXT NOT NULL)
WITHOUT ROWID
"""
# The names under which replies are stored. A failure never is.
NAMES: dict[type, str] = {
    Scored: "Scored",
    Distribution: "Distribution",
    Generated: "Generated",
    Rolled: "Rolled",
    State: "State",
}
KINDS: dict[str, TypeAdapter[AnyReply]] = {name: TypeAdapter(kind) for kind, name in NAMES.items()}


def _reply_in(kind: str, stored: str) -> AnyReply | None:
    """A damaged row is a miss, and the new reply replaces it."""
    try:
        return KINDS[kind].validate_python(json.loads(stored))
    except (KeyError, TypeError, ValueError):
        return None


class ReplyCache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        # A damaged row may be no UTF-8.
        database.text_factory = lambda stored: stored.decode(errors="replace")
        self._waiting: list[tuple[bytes, str, str]] = []
        self._written = time.monotonic()

    def get(self, keys: Sequence[bytes]) -> list[AnyReply | None]:
        query = "SELECT kind, reply FROM replies WHERE key = ?"
        with self.database:
            # One transaction, or each look-up would take and release the file's lock.
            self.database.execute("BEGIN")
            rows = [self.database.execute(query, (key,)).fetchone() for key in keys]
        return [row and _reply_in(*row) for row in rows]

    def put(self, replies: Iterable[tuple[bytes, AnyReply]]) -> None:
        self._waiting += [
            (
                key,
                kind,
                json.dumps(
                    KINDS[kind].dump_python(reply, exclude_defaults=True, exclude={"seconds"})
                ),
            )
            for key, reply in replies
            if (kind := NAMES.get(type(reply)))
        ]
        if time.monotonic() - self._written > WRITE_EVERY_SECONDS:
            self.flush()

    def flush(self) -> None:
        with self.database:
            self.database.executemany("REPLACE INTO replies VALUES (?, ?, ?)", self._waiting)
        self._waiting, self._written = [], time.monotonic()


@contextmanager
def open_cache() -> Iterator[ReplyCache]:
    with cache_database("replies", version=CACHE_FORMAT, schema=SCHEMA) as database:
        yield ReplyCache(database)
