"""Find the text, the calls and the rest in a reply, or in the events of a streamed one."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from measurand.backends.endpoint.file import EndpointFile
from measurand.backends.protocol import FINISH_REASONS, Finish, Generated
from measurand.core.records import Usage
from measurand.core.tools import ToolCall


class ShapeError(Exception):
    """The message says what was looked for."""


class ReportedError(Exception):
    """A reply with a status of success says that it failed."""


def find(path: str, data: Any) -> Any:
    """None for nothing. A condition that does not hold gives false, which is nothing too."""
    try:
        found = jmespath.search(path, data)
    except JMESPathError:
        return None
    return None if found is False else found


def decoded(text: str) -> Any:
    """The text itself, if it is no JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


@dataclass
class Parts:
    """What the events so far hold, by the key of its path. A whole reply is one event."""

    file: EndpointFile
    found: dict[str, list[Any]] = field(default_factory=dict)

    def add(self, text: str, event: str = "") -> bool:
        """Say whether it is the stream's last."""
        file, stream = self.file, self.file.stream
        data = decoded(text)
        if stream and file.reply.text and data is text and text.lstrip().startswith("{"):
            raise ShapeError("whole JSON in each event")
        if error := (file.reply.error and find(file.reply.error, data)) or event == "error":
            raise ReportedError(text if error is True else error)
        paths = {**dict(file.reply), "session": file.session.path}
        is_last = stream is not None and (
            stream.end in (text.strip(), event)
            or bool(stream.end_when and find(stream.end_when, data))
        )
        if stream and stream.text_event not in (None, event):
            del paths["text"]
        elif not paths["text"] and not is_last:
            if isinstance(data, dict):
                raise ShapeError("plain text, since it has no reply.text")
            self.found.setdefault("text", []).append(data if isinstance(data, str) else text)
        for key, path in paths.items():
            if path and (value := find(path, data)) is not None:
                self.found.setdefault(key, []).append(value)
        return is_last

    def last(self, key: str) -> Any:
        return self.found.get(key, [None])[-1]

    def reply(self) -> Generated:
        paths, calls = self.file.reply, self._calls()
        pieces, finish = list(self._entries("text")), self._finish()
        if not all(isinstance(piece, str) for piece in pieces):
            raise ShapeError(f"text at {paths.text!r}, where something else lies")
        if self.file.stream:
            pieces = self._without_repeats(pieces, cumulative=self.file.stream.cumulative)
        if not (pieces or calls or finish != "end"):
            raise ShapeError(f"text at {paths.text!r}" if paths.text else "text")
        if calls and finish == "end" and not self.file.runs_own_tools:
            finish = "tool_call"
        passages = [
            entry if isinstance(entry, str) else json.dumps(entry, ensure_ascii=False)
            for entry in self._entries("retrieved")
        ]
        counts = {key: self._count(key) for key in ("prompt_tokens", "completion_tokens")}
        return Generated(
            "".join(pieces),
            finish,
            usage=Usage(**counts) if any(x is not None for x in counts.values()) else None,
            tool_calls=calls,
            retrieved=tuple(dict.fromkeys(filter(None, passages))),
        )

    def _without_repeats(self, pieces: list[str], *, cumulative: bool) -> list[str]:
        said = list(filter(None, pieces))
        if cumulative:
            return said[-1:] or pieces
        grows = all(new.startswith(old) for old, new in pairwise(said))
        if len(set(said)) > 2 and (grows or said[-1] == "".join(said[:-1])):
            raise ShapeError(
                "new text in each event (if the last holds all of it, set stream.cumulative)"
            )
        return pieces

    def _entries(self, key: str) -> Iterator[Any]:
        return _flattened(self.found.get(key, []))

    def _count(self, key: str) -> Any:
        count = self.last(key)
        if count is not None and not (type(count) is int and count >= 0):
            raise ShapeError(f"a whole number at {getattr(self.file.reply, key)!r}")
        return count

    def _finish(self) -> Finish:
        reason = self.last("finish_reason") or "end"
        if (finish := FINISH_REASONS.get(str(reason).casefold())) is None:
            raise ShapeError(
                f"a finish reason such as stop or length at {self.file.reply.finish_reason!r}"
            )
        # Whether calls await their results follows from who runs the tools.
        return "end" if finish == "tool_call" else finish

    def _calls(self) -> tuple[ToolCall, ...]:
        """In a stream, a piece continues the call of its index, or the last if it has no name."""
        calls: list[ToolCall] = []
        places: dict[str, int] = {}
        for entry in self._entries("tool_calls"):
            name, arguments, call_id, index = self._piece(entry)
            place = places.get(index) if index else None if name else len(calls) - 1
            if place is not None and calls and not (name and call_id not in ("", calls[place].id)):
                begun = calls[place]
                calls[place] = ToolCall(begun.name, begun.arguments + arguments, begun.id)
            elif name:
                places[index] = len(calls)
                calls.append(ToolCall(name, arguments, call_id))
            else:
                raise self._no_call()
        return tuple(ToolCall(x.name, x.arguments or "{}", x.id) for x in calls)

    def _piece(self, entry: Any) -> tuple[str, str, str, str]:
        call = {"name": entry} if isinstance(entry, str) else entry
        function = call.get("function", call) if isinstance(call, dict) else None
        if not isinstance(function, dict):
            raise self._no_call()
        # Arguments under another key would be taken for none, and the call graded as wrong.
        if "arguments" not in function and function.keys() - {"name", "id", "index", "type"}:
            raise self._no_call()
        arguments, index = function.get("arguments"), call.get("index")
        if not isinstance(arguments, str | None):
            arguments = json.dumps(arguments, ensure_ascii=False)
        place = str(index) if self.file.stream and index is not None else ""
        return str(function.get("name") or ""), arguments or "", str(call.get("id") or ""), place

    def _no_call(self) -> ShapeError:
        return ShapeError(
            f"calls with a name and arguments at {self.file.reply.tool_calls!r} (rename other "
            "keys, as in steps[*].{name: tool, arguments: input})"
        )


def _flattened(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list):
            yield from _flattened(value)
        elif value is not None:
            yield value
