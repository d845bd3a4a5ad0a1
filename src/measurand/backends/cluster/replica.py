"""What runs in a Ray worker: one copy of the local back end."""

from collections.abc import Mapping, Sequence
from typing import Any

from measurand.backends.local.backend import LocalBackend
from measurand.backends.protocol import AnyReply, Request
from measurand.core.errors import UsageError
from measurand.core.version import __version__


class Replica:
    def __init__(self) -> None:
        self.backend: LocalBackend | None = None

    def open(self, model: str, options: Mapping[str, Any], fingerprint: str, version: str) -> None:
        """Replies are cached under the driver's `fingerprint`, so this copy must be the same."""
        if version != __version__:
            raise UsageError(f"it has measurand {__version__}, and this machine has {version}.")
        self.backend = LocalBackend(model, **options)
        if self.backend.fingerprint != fingerprint:
            raise UsageError(f"its files of {model} differ from those on this machine.")
        # Load now, so that a death while loading counts against no shard.
        list(self.backend.answer([]))

    def answer(self, requests: Sequence[Request]) -> tuple[list[AnyReply], Mapping[str, Any]]:
        """The replies in order, and all that this replica has done."""
        assert self.backend is not None
        replies = dict(pair for batch in self.backend.answer(requests) for pair in batch)
        return [replies[index] for index in range(len(requests))], self.backend.activity()
