"""The replies in a cell of a file of responses, in the shapes that servers and harnesses save."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from measurand.backends.protocol import FINISH_REASONS, Finish, Generated
from measurand.core.phrases import shortened
from measurand.core.records import Message
from measurand.core.tools import ToolCall

_USER, _ASSISTANT = ("user", "human"), ("assistant", "gpt", "model", "bot", "ai")
_TEXT = ("content", "response", "text", "value", "output")


class Unreadable(ValueError):
    """Says what a cell should have held."""


@dataclass(frozen=True, slots=True)
class SavedReply:
    """The model's reply to one turn, or with no `text` and no calls, the lack of one.

    `steps` are the calls and results that led to it, and `user` is what it answered, if known.
    """

    text: str | None
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Finish | None = None
    reasoning: str | None = None
    retrieved: tuple[str, ...] = ()
    steps: tuple[Message, ...] = ()
    user: str = ""

    @property
    def is_missing(self) -> bool:
        """A null beside a thought or a telling finish reason is the model's own silence."""
        has_spoken = self.tool_calls or self.reasoning or self.finish not in (None, "end")
        return self.text is None and not has_spoken

    def generated(self) -> Generated:
        text = self.text or ""
        is_silent = not (text.strip() or self.tool_calls) and self.finish in (None, "end", "length")
        return Generated(
            text,
            self.finish or "end",
            reasoning=self.reasoning,
            unfinished_thought=bool(self.reasoning) and is_silent,
            tool_calls=self.tool_calls,
            retrieved=self.retrieved,
        )


def decoded(cell: object) -> Any:
    """A spreadsheet holds a list or an object as JSON text."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def text_of(value: object) -> str:
    """Of a text, a number, or a message's list of parts."""
    if isinstance(value, list):
        return "".join(map(text_of, value))
    if isinstance(value, Mapping):
        return text_of(value.get("text"))
    # JSON can hold half an emoji, which no table can.
    return "" if value is None else str(value).encode(errors="replace").decode()


def finish_of(value: object) -> Finish | None:
    return FINISH_REASONS.get(text_of(value).strip().casefold())


def passages_in(cell: object) -> tuple[str, ...]:
    listed = value if isinstance(value := decoded(cell), list) else [cell]
    texts = (
        text_of(_first(x, (*_TEXT, "page_content")) or json.dumps(x, default=str))
        if isinstance(x, Mapping)
        else text_of(x)
        for x in listed
    )
    return tuple(text for text in texts if text.strip())


def calls_in_cell(cell: object) -> tuple[ToolCall, ...]:
    value = decoded(cell)
    if value is None or (isinstance(value, str) and value.strip().lower() in ("", "null", "none")):
        return ()
    return tuple(map(_call, value if isinstance(value, list) else [value]))


def _call(call: object) -> ToolCall:
    """OpenAI's shape, with or without its wrapper; Anthropic's; or BFCL's {function: arguments}."""
    if isinstance(call, Mapping):
        named = call["function"] if isinstance(call.get("function"), Mapping) else call
        if len(named) == 1 and "name" not in named:
            ((name, arguments),) = named.items()
            named = {"name": name, "arguments": arguments}
        if isinstance(named.get("name"), str):
            arguments = _first(named, ("arguments", "input", "args", "parameters"))
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments or {}, ensure_ascii=False, default=str)
            return ToolCall(text_of(named["name"]), text_of(arguments), text_of(call.get("id")))
    raise Unreadable(
        'a tool call is JSON, as in {"function": {"name": "refund", "arguments": "{}"}}, and '
        f"this is {shortened(repr(call), 60)}"
    )


def replies_in(value: Any) -> list[SavedReply]:
    """One for each turn, from a text, a message, a server's whole reply, or a list of any."""
    if not isinstance(value, list):
        has_turns = isinstance(value, Mapping) and (value.get("turns") or value.get("choices"))
        return replies_in(has_turns) if has_turns else [_reply(value)]
    objects = [entry for entry in value if isinstance(entry, Mapping)]
    if len(objects) < len(value):
        return list(map(_reply, value))
    if not objects:
        return [SavedReply("")]
    first = objects[0]
    if first.get("turns") or first.get("message"):
        # A server's or FastChat's choices are samples, of which a row stands for the first.
        return replies_in(first)
    if any(_role(entry) in _USER for entry in objects):
        return conversation_in(objects)
    if _role(first):
        return conversation_in([{"role": "user"}, *objects])
    if first.get("type") in ("text", "tool_use", "thinking"):
        return [_reply({"content": objects})]
    if first.keys() & {*_TEXT, "tool_calls"}:
        return list(map(_reply, objects))
    return [SavedReply("", calls_in_cell(objects))]


def _reply(value: object) -> SavedReply:
    if isinstance(value, list):
        return replies_in(value)[-1]
    if not isinstance(value, Mapping):
        return SavedReply(None if value is None else text_of(value))
    finish = finish_of(_first(value, ("finish_reason", "stop_reason")))
    message = value["message"] if isinstance(value.get("message"), Mapping) else value
    if not message.keys() & {*_TEXT, "tool_calls"}:
        raise Unreadable(
            'a reply is a text, or an object with "content" or "tool_calls", and this has '
            f"{shortened(', '.join(map(repr, message)), 60) or 'nothing'}"
        )
    content = _first(message, _TEXT)
    calls = calls_in_cell(message.get("tool_calls") or _blocks(content, "tool_use"))
    return SavedReply(
        None if content is None else text_of(content),
        calls,
        finish,
        text_of(_first(message, ("reasoning", "reasoning_content"))) or None,
        passages_in(message.get("retrieved")),
    )


def conversation_in(messages: Sequence[Any]) -> list[SavedReply]:
    """A reply for each of the user's messages. It is missing where the assistant said nothing."""
    turns: list[SavedReply] = []
    # Of the turn under way: the assistant's last message, until something follows it.
    latest: Message | None = None
    for message in messages:
        if not (isinstance(message, Mapping) and (role := _role(message))):
            raise Unreadable('each message is an object with a "role" and a "content"')
        content = _first(message, _TEXT)
        results = [message] if role in ("tool", "function") else _blocks(content, "tool_result")
        if role in _USER and not results:
            turns.append(SavedReply(None, user=text_of(content)))
            latest = None
        elif turns and (results or role in _ASSISTANT):
            turn = turns[-1]
            steps = (*turn.steps, *filter(None, [latest]), *map(_result, results))
            turns[-1], latest = replace(turn, steps=steps), None
            if not results:
                reply = _reply(message)
                latest = Message("assistant", reply.text or "", reply.tool_calls)
                calls = turn.tool_calls + reply.tool_calls
                turns[-1] = replace(reply, tool_calls=calls, steps=steps, user=turn.user)
    return turns


def _result(message: Mapping[str, Any]) -> Message:
    content, call = message.get("content"), _first(message, ("tool_call_id", "tool_use_id"))
    text = json.dumps(content, default=str) if isinstance(content, Mapping) else text_of(content)
    return Message("tool", text, (), text_of(call))


def _blocks(content: object, kind: str) -> list[Mapping[str, Any]]:
    parts = content if isinstance(content, list) else ()
    return [part for part in parts if isinstance(part, Mapping) and part.get("type") == kind]


def split_at_last_question(messages: Sequence[Any]) -> tuple[list[Any], str]:
    """The messages before the user's last, and its text."""
    for index, message in reversed(list(enumerate(messages))):
        if isinstance(message, Mapping) and _role(message) in _USER:
            content = _first(message, _TEXT)
            if not _blocks(content, "tool_result"):
                return list(messages[:index]), text_of(content)
    return [], ""


def _role(message: Mapping[str, Any]) -> str:
    return text_of(_first(message, ("role", "from"))).strip().casefold()


def _first(record: Mapping[str, Any], names: Sequence[str]) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)
