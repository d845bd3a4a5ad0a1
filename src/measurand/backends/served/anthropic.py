"""Anthropic's messages interface. It has no log probabilities, plain text or seed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from pydantic import BaseModel

from measurand.backends.protocol import Sampling
from measurand.backends.served.wire import (
    JSON_SCHEMA,
    TEMPLATE_ARGS,
    Api,
    Call,
    Completion,
    Fields,
    answer_schema,
    finish_of,
)
from measurand.core.records import Usage, as_dicts

# For models that take a number of tokens to think in, and no effort. The least is 1,024.
THINKING_TOKENS = {"low": 1024, "medium": 8192, "high": 32_768, None: 32_768}


class Anthropic(Api):
    package, client_class = "anthropic", "AsyncAnthropic"
    vendor_url = "https://api.anthropic.com"
    thinking_off = (
        {"thinking": {"type": "disabled"}},
        {"thinking": {"type": "between_tools"}},
        # For llama-server's copy of the interface.
        {TEMPLATE_ARGS: {"enable_thinking": False, "thinking": False}},
    )
    thinks_at_will = True
    constraints: ClassVar[Mapping[str, Callable[[Sequence[str]], Fields]]] = {
        JSON_SCHEMA: lambda texts: {
            "output_config": {"format": {"type": "json_schema", "schema": answer_schema(texts)}}
        }
    }

    def settings(self, sampling: Sampling | None, stop: Sequence[str]) -> Fields:
        # Stops of whitespace alone are refused, and some models refuse top_p beside a temperature.
        stops = [text for text in stop if text.strip()]
        return {
            "temperature": sampling.temperature if sampling else 0,
            **({"top_p": sampling.top_p} if sampling and sampling.top_p < 1 else {}),
            **({"stop_sequences": stops} if stops else {}),
        }

    def thinking_on(self, effort: str | None) -> Sequence[Fields]:
        level = {"output_config": {"effort": effort}} if effort else {}
        return (
            # Newer models return no text of their thought unless they are asked.
            {"thinking": {"type": "adaptive", "display": "summarized"}, **level},
            {"thinking": {"type": "enabled", "budget_tokens": THINKING_TOKENS[effort]}},
        )

    def least_budget(self, switch: Fields) -> int:
        return THINKING_TOKENS["low"] + 1 if "budget_tokens" in switch.get("thinking", ()) else 1

    def request(self, call: Call) -> tuple[str, Fields]:
        assert not isinstance(call.context, str)
        turns: list[dict[str, Any]] = as_dicts(call.context)
        question = max(index for index, turn in enumerate(turns) if turn["role"] == "user")
        if call.shared and question:
            # Only a marked prefix is cached. Marking costs extra, so an unshared one is left alone.
            before = turns[question - 1]
            marked = {"text": before["content"], "cache_control": {"type": "ephemeral"}}
            before["content"] = [{"type": "text", **marked}]
        system = {"system": turns.pop(0)["content"]} if turns[0]["role"] == "system" else {}
        body = {**system, "messages": turns, **call.fields}
        if wanted := body.get("thinking", {}).get("budget_tokens"):
            # The thought's tokens are among `max_tokens`, and must leave some for the answer.
            room = max(THINKING_TOKENS["low"], body["max_tokens"] * 3 // 4)
            body["thinking"] = {**body["thinking"], "budget_tokens": min(wanted, room)}
        return "v1/messages", body

    def parse(self, body: bytes) -> Completion:
        reply = _ResponseBody.model_validate_json(body)
        usage, cached = reply.usage, reply.usage.cache_read_input_tokens
        read, stored = usage.input_tokens, usage.cache_creation_input_tokens or 0
        text = "".join(block.text for block in reply.content)
        thoughts = [block.thinking for block in reply.content if block.type.endswith("thinking")]
        return Completion(
            text,
            "stop" if reply.stop_sequence else finish_of(reply.stop_reason, text),
            Usage(
                # Its count of input tokens leaves out those that met the cache.
                None if read is None else read + (cached or 0) + stored,
                cached,
                usage.output_tokens,
                (usage.output_tokens_details or _Details()).thinking_tokens,
                reply.model,
            ),
            reply.stop_sequence,
            "\n\n".join(filter(None, thoughts)) if thoughts else None,
        )


class _Block(BaseModel):
    type: str = "text"
    text: str = ""
    thinking: str = ""


class _Details(BaseModel):
    thinking_tokens: int | None = None


class _Usage(BaseModel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _Details | None = None


class _ResponseBody(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    stop_sequence: str | None = None
    model: str | None = None
    usage: _Usage = _Usage()
