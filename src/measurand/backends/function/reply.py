"""What a function may return, and the check of what it did return."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, ValidationError
from pydantic_core import to_json

from measurand.backends.protocol import FINISH_REASONS, Generated
from measurand.core.records import Usage
from measurand.core.tools import ToolCall


@dataclass(frozen=True)
class Reply:
    """What a function returns when it has more to say than the text.

    Args:
        text: The response.
        usage: Token counts, as a dict or an object: `prompt_tokens` (or `input_tokens`),
            `completion_tokens` (or `output_tokens`), `cached_tokens` and `reasoning_tokens`.
        metadata: Anything to keep with the row. It is stored as JSON in the `metadata` column.
        finish_reason: Why the text ended, in OpenAI's or Anthropic's words. With "length", a
            response that states no answer counts as cut off.
        tool_calls: Dicts or objects with a `name` and `arguments`, or calls in OpenAI's shape.
            With no text, or the finish reason "tool_calls", they await their results. Otherwise
            the function has run them itself, and the text is its final answer.
        retrieved: The passages that the response drew on, as texts.
    """

    text: str = ""
    _: KW_ONLY
    usage: Any = None
    metadata: Mapping[str, Any] | None = None
    finish_reason: str | None = None
    tool_calls: Sequence[Any] | None = None
    retrieved: Sequence[str] | None = None


class _TokenCounts(BaseModel, from_attributes=True):
    prompt_tokens: NonNegativeInt | None = Field(
        None, validation_alias=AliasChoices("prompt_tokens", "input_tokens")
    )
    completion_tokens: NonNegativeInt | None = Field(
        None, validation_alias=AliasChoices("completion_tokens", "output_tokens")
    )
    cached_tokens: NonNegativeInt | None = None
    reasoning_tokens: NonNegativeInt | None = None


def as_generated(returned: object) -> Generated:
    """Raises ValueError, whose message completes "the function returned ..."."""
    reply = _as_reply(returned)
    calls = _calls(reply.tool_calls)
    text = "" if calls and reply.text is None else reply.text
    if not isinstance(text, str):
        raise ValueError(f"a reply whose text is {type(reply.text).__name__}, not str")
    finish = FINISH_REASONS.get(str(reply.finish_reason or "end").casefold())
    if finish is None:
        raise ValueError(f"the unknown finish_reason {reply.finish_reason!r}")
    return Generated(
        storable(text),
        "tool_call" if calls and finish == "end" and not text.strip() else finish,
        usage=_usage(reply.usage),
        metadata=_json(reply.metadata, "metadata"),
        tool_calls=calls,
        retrieved=_passages(reply.retrieved),
    )


def storable(text: str) -> str:
    """Without lone surrogates, which Python allows and no table or JSON file can hold."""
    return text.encode(errors="replace").decode()


def _as_reply(returned: object) -> Reply:
    if isinstance(returned, Reply):
        return returned
    if isinstance(returned, str):
        return Reply(returned)
    if choices := _part(returned, "choices"):
        finish = _part(choices[0], "finish_reason")
        return _from_message(_part(choices[0], "message"), finish, _part(returned, "usage"))
    if _is_message(returned):
        return _from_message(returned, _part(returned, "stop_reason"), _part(returned, "usage"))
    if not isinstance(returned, Mapping):
        raise ValueError(f"{type(returned).__name__}, not text, a measurand.Reply or a dict")
    keys = [field.name for field in fields(Reply)]
    if not returned.keys() & {"text", "tool_calls"} or not returned.keys() <= set(keys):
        raise ValueError(
            f"a dict with the keys {list(returned)}. It needs text, and may have "
            f"{', '.join(keys[1:])}"
        )
    return Reply(**returned)


def _part(holder: object, *names: str) -> Any:
    """The first of these keys or attributes that is set."""
    parts = (
        holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
        for name in names
    )
    return next((part for part in parts if part is not None), None)


def _is_message(returned: object) -> bool:
    if _part(returned, "role") == "assistant":
        return True
    has_content = "content" in (returned if isinstance(returned, Mapping) else dir(returned))
    return has_content and _part(returned, "tool_calls") is not None


def _from_message(message: object, finish: str | None, usage: object) -> Reply:
    """An assistant's message in OpenAI's or Anthropic's shape, whose calls await their results."""
    text, calls = _part(message, "content"), _part(message, "tool_calls")
    if isinstance(text, list):
        calls = calls or [block for block in text if _part(block, "type") == "tool_use"]
        text = "".join(x if isinstance(x, str) else _part(x, "text") or "" for x in text)
    if refusal := _part(message, "refusal"):
        text, finish = refusal, "refusal"
    if calls and finish in (None, "stop"):
        finish = "tool_calls"
    return Reply(
        "" if finish and text is None else text,
        usage=usage,
        metadata=_part(message, "metadata"),
        finish_reason=finish,
        tool_calls=calls,
        retrieved=_part(message, "retrieved"),
    )


def _calls(calls: object) -> tuple[ToolCall, ...]:
    if not isinstance(calls, list | tuple | None):
        raise ValueError(f"tool_calls that are {type(calls).__name__}, not a list")
    return tuple(map(_call, calls or ()))


def _call(call: object) -> ToolCall:
    function = _part(call, "function") or call
    if not isinstance(name := _part(function, "name"), str):
        raise ValueError(f"the tool call {call!r:.100}. It needs a name, and any arguments")
    arguments = _part(function, "arguments", "args", "input", "parameters") or {}
    text = arguments if isinstance(arguments, str) else _json(arguments, "arguments")
    return ToolCall(storable(name), storable(text or ""), storable(str(_part(call, "id") or "")))


def _passages(retrieved: object) -> tuple[str, ...]:
    passages = [retrieved] if isinstance(retrieved, str) else retrieved or ()
    if not isinstance(passages, list | tuple) or not all(isinstance(x, str) for x in passages):
        raise ValueError(f"the retrieved passages {retrieved!r:.100}. They must be a list of texts")
    return tuple(map(storable, passages))


def _usage(usage: object) -> Usage | None:
    if usage is None or usage == {}:
        return None
    try:
        counts = _TokenCounts.model_validate(usage).model_dump(exclude_none=True)
    except ValidationError:
        counts = {}
    if not counts:
        raise ValueError(
            f"the usage {usage!r:.100}. It needs whole numbers under the names "
            f"{', '.join(_TokenCounts.model_fields)}"
        )
    return Usage(**counts)


def _json(value: object, name: str) -> str | None:
    if value is None:
        return None
    try:
        return to_json(value, fallback=_plain, inf_nan_mode="null", bytes_mode="base64").decode()
    except ValueError as error:
        raise ValueError(f"{name} that JSON cannot hold: {error}") from None


def _plain(value: Any) -> object:
    """Arrays and tensors become their numbers, and any other object its text."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
