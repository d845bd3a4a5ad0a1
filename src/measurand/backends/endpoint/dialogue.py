"""A conversation on its way through one session, and the replies kept for its later turns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from pydantic import TypeAdapter

from measurand.backends.endpoint.file import EndpointFile
from measurand.backends.protocol import Generate, Generated
from measurand.backends.served.wire import Call
from measurand.core.records import Message
from measurand.core.storage import cache_database

# Sent only after a failure, to tell a broken service or file from one bad request.
GREETING = Generate((Message("user", "Hello."),), 16)
_SCHEMA = "CREATE TABLE IF NOT EXISTS conversations (key TEXT PRIMARY KEY, replies TEXT NOT NULL)"
_REPLIES = TypeAdapter(list[Generated])


@dataclass(frozen=True, slots=True)
class Script:
    """All that the user will say. `name` tells apart conversations with the same words."""

    name: str
    opening: tuple[Message, ...]
    later: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ScriptedTurn(Generate):
    """A request for one turn of `script`."""

    script: Script


class Dialogue:
    """It only goes forward. After any failure it begins again, in a new session."""

    def __init__(self, file: EndpointFile, request: Generate) -> None:
        assert not isinstance(request.context, str)
        alone = Script("", request.context)
        self.script = request.script if isinstance(request, ScriptedTurn) else alone
        self.file, self.request, self.restarts = file, request, 0
        self.begin()

    def begin(self) -> None:
        self.replies, self.cookies = list[Generated](), dict[str, str]()
        self.is_open = self.file.session.start is None
        self.session = None if self.file.session.is_given else str(uuid4())

    @property
    def turns(self) -> int:
        return 1 + len(self.script.later)

    @property
    def is_under_way(self) -> bool:
        return bool(self.replies or (self.is_open and self.file.session.start))

    def messages(self) -> list[Message]:
        """Up to the one that is to be answered next."""
        messages = list(self.script.opening)
        for reply, said in zip(self.replies, self.script.later, strict=False):
            messages += [Message("assistant", reply.text), Message("user", said)]
        return messages


@dataclass(frozen=True, slots=True, kw_only=True)
class Step(Call):
    """The next request of a dialogue. With none, it is the first of a new greeting."""

    dialogue: Dialogue | None = None


class Transcripts:
    """Whole conversations. They outlast the command, which may stop before it reads every turn."""

    def __init__(self, *, on_disk: bool) -> None:
        self._on_disk, self._held = on_disk, dict[str, list[Generated]]()

    def get(self, keys: Sequence[str]) -> dict[str, list[Generated]]:
        if self._on_disk and (missing := set(keys) - self._held.keys()):
            with cache_database("conversations", version=1, schema=_SCHEMA) as database:
                query = "SELECT replies FROM conversations WHERE key = ?"
                for key in missing:
                    for (stored,) in database.execute(query, (key,)):
                        self._held[key] = _REPLIES.validate_python(json.loads(stored))
        return {key: self._held[key] for key in keys if key in self._held}

    def put(self, transcripts: Mapping[str, list[Generated]]) -> None:
        self._held |= transcripts
        if not (self._on_disk and transcripts):
            return
        rows = [
            (key, _REPLIES.dump_json([replace(x, seconds=None) for x in replies]).decode())
            for key, replies in transcripts.items()
        ]
        with cache_database("conversations", version=1, schema=_SCHEMA) as database, database:
            database.executemany("REPLACE INTO conversations VALUES (?, ?)", rows)
