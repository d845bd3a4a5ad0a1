"""Anthropic's messages interface. It has no log probabilities, plain text or seed."""

import json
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
    arguments_text,
    finish_of,
)
from measurand.core.records import Message, Usage
from measurand.core.tools import ToolCall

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
        turns = _as_turns(call.context)
        question = max(index for index, turn in enumerate(turns) if turn["role"] == "user")
        if call.shared and question:
            # Only a marked prefix is cached. Marking costs extra, so an unshared one is left alone.
            before = turns[question - 1]
            *blocks, last = _as_blocks(before["content"])
            before["content"] = [*blocks, {**last, "cache_control": {"type": "ephemeral"}}]
        system = {"system": turns.pop(0)["content"]} if turns[0]["role"] == "system" else {}
        body = {**system, "messages": turns, **call.fields}
        if call.tools:
            body["tools"] = [
                # The interface demands the type, which JSON Schema does not.
                {
                    "name": name,
                    "description": description,
                    "input_schema": {"type": "object", **json.loads(parameters)},
                }
                for name, description, parameters in call.tools
            ]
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
        calls = _calls(reply.content)
        return Completion(
            text,
            "stop" if reply.stop_sequence else finish_of(reply.stop_reason, text, calls),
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
            tool_calls=calls,
        )


def _as_turns(context: Sequence[Message]) -> list[dict[str, Any]]:
    """The results of one turn's calls go in one turn of the user's."""
    turns: list[dict[str, Any]] = []
    for turn, role_before in zip(context, ["", *(x.role for x in context)], strict=False):
        if turn.role == "tool":
            if role_before != "tool":
                turns.append({"role": "user", "content": []})
            result = {"tool_use_id": turn.tool_call_id, "content": turn.content}
            turns[-1]["content"].append({"type": "tool_result", **result})
        elif turn.tool_calls:
            thoughts = [x for call in turn.tool_calls for x in json.loads(call.carried or "[]")]
            said = _as_blocks(turn.content) if turn.content.strip() else []
            uses = [
                {"type": "tool_use", "id": call.id, "name": call.name, "input": call.values() or {}}
                for call in turn.tool_calls
            ]
            turns.append({"role": "assistant", "content": [*thoughts, *said, *uses]})
        # An empty reply would have every later turn refused.
        elif turn.role != "assistant" or turn.content.strip() or turn is context[-1]:
            turns.append({"role": turn.role, "content": turn.content})
    return turns


def _as_blocks(content: str | list[Fields]) -> list[Fields]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _calls(blocks: Sequence["_Block"]) -> tuple[ToolCall, ...]:
    """Each carries the signed thoughts before it, without which its result may be refused."""
    calls, thoughts = [], []
    for block in blocks:
        if block.type.endswith("thinking"):
            thoughts.append(block.model_dump(exclude_unset=True))
        elif block.type == "tool_use":
            carried, thoughts = json.dumps(thoughts) if thoughts else "", []
            calls.append(ToolCall(block.name, arguments_text(block.input), block.id, carried))
    return tuple(calls)


class _Block(BaseModel, extra="allow"):
    type: str = "text"
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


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
