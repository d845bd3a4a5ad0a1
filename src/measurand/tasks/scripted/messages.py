"""Read messages in the shapes of OpenAI, Anthropic and ShareGPT."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Message
from measurand.core.tools import ToolCall
from measurand.files.tables import key
from measurand.tasks.scripted.cells import Cells, entries, first_of, is_empty, opened, structured

ROLE = ("role", "from", "speaker", "author", "sender")
CONTENT = ("content", "value", "text", "message", "utterance")
# ShareGPT's role of a message whose text is a call.
_CALLER = "functioncall"
ROLES: dict[str, Any] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "ai", "bot", "model", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "functionresponse"), "tool"),
    _CALLER: "assistant",
}
_OF_A_MESSAGE = {
    *map(key, (*ROLE, *CONTENT, "tool_calls", "function_call", "tool_call_id")),
    *("name", "weight", "refusal", "annotations", "id", "type"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_THOUGHT_PARTS = ("thinking", "redacted_thinking", "reasoning")
_SPEAKER = re.compile(r"(?im)^[ \t]*(system|user|human|customer|assistant|ai|bot|agent):[ \t]*")


@dataclass(frozen=True)
class Said:
    """A message, with what else its object or its row holds, such as a key or checks."""

    message: Message
    cells: Cells = field(default_factory=dict)
    row: int = 0


def holds_messages(cell: Any) -> bool:
    """Also a text that starts as messages do, so that one with a slip in it is reported."""
    value = opened(cell)
    if isinstance(value, str):
        return bool(re.match(r"""\s*\[\s*\{\s*['"\u201c](?:role|content|from)\W\s*:""", value))
    return isinstance(value, list) and any(
        isinstance(entry, dict) and key(str(first_of(entry, ROLE))) in ROLES for entry in value
    )


def messages_in(cell: Any) -> list[Said]:
    """From a list of messages, a list of [user, assistant] pairs, or a transcript."""
    value = structured(cell)
    if isinstance(value, str):
        before, *parts = _SPEAKER.split(value)
        if before.strip():
            raise UsageError(f"{shortened(value, 40)!r} is no list of messages.")
        value = [{"role": x, "content": y} for x, y in zip(parts[::2], parts[1::2], strict=True)]
    said: list[Said] = []
    for entry in entries(value):
        if is_exchange(entry):
            user, assistant = _exchange(entry)
            said += [Said(Message("user", user)), Said(Message("assistant", assistant))]
        else:
            said += read_message(entry)
    return said


def is_transcript(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_SPEAKER.match(cell.strip()) and _SPEAKER.split(cell)[3:])


def is_exchange(entry: Any) -> bool:
    return len(pair := _exchange(entry)) == 2 and all(isinstance(text, str) for text in pair)


def _exchange(entry: Any) -> list[Any]:
    if isinstance(entry, dict):
        return [first_of(entry, ("user", "human")), first_of(entry, ("assistant", "bot", "ai"))]
    return entry if isinstance(entry, list) else []


def read_message(entry: Any) -> list[Said]:
    """One message, or several where Anthropic's holds the results of tools."""
    if not isinstance(entry, dict) or (named := first_of(entry, ROLE)) is None:
        raise UsageError(f"a message needs a role and a content: {shortened(str(entry), 60)}.")
    if (role := ROLES.get(key(str(named)))) is None:
        raise UsageError(f"the role {named!r} is none of system, user, assistant and tool.")
    content = first_of(entry, CONTENT)
    calls = [*entries(first_of(entry, ["tool_calls"])), *entries(entry.get("function_call"))]
    if key(str(named)) == _CALLER:
        content, calls = None, entries(content)
    if role == "tool" and not isinstance(content, str | None) and not _is_parts(content):
        content = json.dumps(content, ensure_ascii=False)
    parts = content if isinstance(content, list) else [content]
    calls += [part for part in parts if _type(part) == "tool_use"]
    results = [
        Said(Message("tool", _text(part.get("content")), (), part.get("tool_use_id") or ""))
        for part in parts
        if _type(part) == "tool_result"
    ]
    text = _text([part for part in parts if _type(part) not in ("tool_use", "tool_result")])
    cells = {name: x for name, x in entry.items() if key(name) not in _OF_A_MESSAGE}
    if role == "user" and calls:
        cells["expected_calls"], calls = calls, []
    call_id = str(first_of(entry, ["tool_call_id"]) or "")
    message = Message(role, text, tuple(map(read_call, calls)), call_id)
    return results if results and not text else [*results, Said(message, cells)]


def read_call(call: Any) -> ToolCall:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not function.get("name"):
        raise UsageError(f"a tool call needs a name: {shortened(str(call), 60)}.")
    arguments = first_of(function, ("arguments", "input", "args", "parameters")) or {}
    return ToolCall.from_openai({**function, "arguments": arguments, "id": call.get("id")})


def _type(part: Any) -> str:
    if not isinstance(part, dict):
        return "text"
    return str(part.get("type") or ("text" if "text" in part else next(iter(part), "")))


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, dict) and _type(part) in (*_TEXT_PARTS, "image", "image_url")
        for part in content
    )


def _text(content: Any) -> str:
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if (kind := _type(part)) in _TEXT_PARTS:
            texts.append(part.get("text") if isinstance(part, dict) else part)
        elif kind not in _THOUGHT_PARTS:
            raise UsageError(
                f"a message has a part of type {kind!r}, and only text can be sent. "
                "Remove the part, or the row."
            )
    return "\n".join(str(text) for text in texts if not is_empty(text)).strip()


def with_call_ids(said: Sequence[Said]) -> Iterator[Said]:
    """Older formats pair a result with its call by order, and today's interfaces need ids."""
    waiting: list[str] = []
    count = 0
    for entry in said:
        message = entry.message
        if message.tool_calls:
            calls = [
                replace(call, id=call.id or f"given{number:04}")
                for number, call in enumerate(message.tool_calls, start=count + 1)
            ]
            count, waiting = count + len(calls), [call.id for call in calls]
            message = message._replace(tool_calls=tuple(calls))
        elif message.role == "tool" and waiting:
            message = message._replace(tool_call_id=message.tool_call_id or waiting[0])
            waiting = [id_ for id_ in waiting if id_ != message.tool_call_id]
        yield replace(entry, message=message)
