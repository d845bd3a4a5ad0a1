"""What a function may return, and the check of what it did return."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, ValidationError
from pydantic_core import to_json

from measurand.backends.protocol import FINISH_REASONS, Generated
from measurand.core.records import Usage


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
    """

    text: str
    _: KW_ONLY
    usage: Any = None
    metadata: Mapping[str, Any] | None = None
    finish_reason: str | None = None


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
    if not isinstance(reply.text, str):
        raise ValueError(f"a reply whose text is {type(reply.text).__name__}, not str")
    finish = FINISH_REASONS.get(str(reply.finish_reason or "end").casefold())
    if finish is None:
        raise ValueError(f"the unknown finish_reason {reply.finish_reason!r}")
    return Generated(
        storable(reply.text), finish, usage=_usage(reply.usage), metadata=_json(reply.metadata)
    )


def storable(text: str) -> str:
    """Without lone surrogates, which Python allows and no table or JSON file can hold."""
    return text.encode(errors="replace").decode()


def _as_reply(returned: object) -> Reply:
    if isinstance(returned, Reply):
        return returned
    if isinstance(returned, str):
        return Reply(returned)
    if not isinstance(returned, Mapping):
        raise ValueError(f"{type(returned).__name__}, not text, a measurand.Reply or a dict")
    keys = [field.name for field in fields(Reply)]
    if "text" not in returned or not returned.keys() <= set(keys):
        raise ValueError(
            f"a dict with the keys {list(returned)}. It needs text, and may have "
            f"{', '.join(keys[1:])}"
        )
    return Reply(**returned)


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


def _json(metadata: object) -> str | None:
    if metadata is None:
        return None
    try:
        return to_json(metadata, fallback=_plain, inf_nan_mode="null", bytes_mode="base64").decode()
    except ValueError as error:
        raise ValueError(f"metadata that JSON cannot hold: {error}") from None


def _plain(value: Any) -> object:
    """Arrays and tensors become their numbers, and any other object its text."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
