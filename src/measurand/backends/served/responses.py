"""OpenAI's Responses interface, the only one that some models have. It has no stops or seed."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import BaseModel

from measurand.backends.protocol import Finish, Sampling
from measurand.backends.served.openai import Logprobs, OpenAI
from measurand.backends.served.wire import (
    JSON_SCHEMA,
    Api,
    Call,
    Completion,
    Fields,
    answer_schema,
    arguments_text,
)
from measurand.core.records import Message, Usage
from measurand.core.tools import ToolCall

_AZURE_DEPLOYMENT = re.compile(r"(.*/openai)/deployments/([^/]+)")
# Any other reason for an incomplete reply is a failure.
_INCOMPLETE: dict[str | None, Finish] = {
    "max_output_tokens": "length",
    "content_filter": "filtered",
}


class Responses(Api):
    package, client_class = OpenAI.package, OpenAI.client_class
    vendor_url, account_headers = OpenAI.vendor_url, OpenAI.account_headers
    own_fields = ("input", "max_output_tokens")
    thinking_off = ({"reasoning": {"effort": "none"}},)
    constraints: ClassVar[Mapping[str, Callable[[Sequence[str]], Fields]]] = {
        JSON_SCHEMA: lambda texts: {
            "text": {
                "format": {
                    "type": "json_schema",
                    "name": "answer",
                    "strict": True,
                    "schema": answer_schema(texts),
                }
            }
        }
    }

    @property
    def prefix(self) -> str:
        return "openai-responses"

    def target(self, url: str, model: str) -> tuple[str, str]:
        """Azure has this route beside its deployments, and takes a deployment as the model."""
        match = _AZURE_DEPLOYMENT.fullmatch(url)
        return (match[1], match[2]) if match else (url, model)

    def settings(self, sampling: Sampling | None, stop: Sequence[str]) -> Fields:
        return {
            "temperature": sampling.temperature if sampling else 0,
            "top_p": sampling.top_p if sampling else 1,
            # Apart from the effort, since some accounts and models are refused this alone.
            "reasoning.summary": "auto",
        }

    def thinking_on(self, effort: str | None) -> Sequence[Fields]:
        return ({"reasoning": {"effort": effort or "medium"}},)

    def least_budget(self, switch: Fields) -> int:
        return 16

    def top_tokens(self, *, chat: bool) -> Sequence[Fields]:
        return [{"include": ["message.output_text.logprobs"], "top_logprobs": k} for k in (20, 5)]

    def request(self, call: Call) -> tuple[str, Fields]:
        assert not isinstance(call.context, str)
        items = [item for turn in call.context for item in _as_items(turn)]
        body = {"input": items, "store": False, **call.fields}
        if call.tools:
            # Left unset, strict makes every argument required, which chat completions do not.
            body["tools"] = [
                {"type": "function", **offer.as_openai()["function"], "strict": False}
                for offer in call.tools
            ]
        for name in body.keys() & {"max_tokens", "max_completion_tokens"}:
            body["max_output_tokens"] = body.pop(name)
        if summary := body.pop("reasoning.summary", None):
            body["reasoning"] = {**body.get("reasoning", {}), "summary": summary}
        return "responses", body

    def completion(self, body: bytes, sent: Fields) -> Completion:
        """llama-server calls a reply completed though the budget cut it off."""
        reply = self.parse(body)
        is_full = (reply.usage.completion_tokens or 0) >= sent["max_output_tokens"]
        return replace(reply, finish="length") if is_full and reply.finish == "end" else reply

    def parse(self, body: bytes) -> Completion:
        reply = _ResponseBody.model_validate_json(body)
        finish, usage = reply.finish(), reply.usage or _Usage()
        parts = [part for item in reply.output if item.is_answer for part in item.content or ()]
        refusal = "".join(part.refusal for part in parts)
        written = next((part for part in parts if part.text), _Part())
        first, top = Logprobs(content=written.logprobs).first()
        calls = tuple(
            ToolCall(item.name, arguments_text(item.arguments), item.call_id or "")
            for item in reply.output
            if item.type == "function_call"
        )
        if calls and finish == "end":
            finish = "tool_call"
        return Completion(
            refusal or "".join(part.text for part in parts),
            "refusal" if refusal else finish,
            Usage(
                usage.input_tokens,
                (usage.input_tokens_details or _Details()).cached_tokens,
                usage.output_tokens,
                (usage.output_tokens_details or _Details()).reasoning_tokens,
                reply.model,
            ),
            reasoning="\n\n".join(text for item in reply.output for text in item.thought()) or None,
            first_token=first,
            top=top,
            tool_calls=calls,
        )


def _as_items(turn: Message) -> Iterator[Fields]:
    if turn.role == "tool":
        yield {"type": "function_call_output", "call_id": turn.tool_call_id, "output": turn.content}
    elif turn.content or not turn.tool_calls:
        # OpenAI can do without the type, and llama-server cannot.
        yield {"type": "message", "role": turn.role, "content": turn.content}
    for call in turn.tool_calls:
        made = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        yield {"type": "function_call", **made}


class _Part(BaseModel):
    text: str = ""
    refusal: str = ""
    logprobs: Any = None


class _Item(BaseModel):
    type: str
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[_Part] | None = None
    call_id: str | None = None
    name: str = ""
    arguments: Any = None

    @property
    def is_answer(self) -> bool:
        """Commentary is what a model says on its way, and may hold a guess."""
        return self.type == "message" and self.phase != "commentary"

    def thought(self) -> list[str]:
        """OpenAI shows only a summary, and servers of open models show the whole."""
        if self.type == "reasoning" or self.phase == "commentary":
            return [part.text for part in self.content or self.summary or () if part.text]
        return []


class _Details(BaseModel):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _Incomplete(BaseModel):
    reason: str | None = None


class _ResponseBody(BaseModel):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None
    model: str | None = None
    usage: _Usage | None = None

    def finish(self) -> Finish:
        if self.error:
            raise ValueError(f"it holds an error: {self.error}")
        reason = (self.incomplete_details or _Incomplete()).reason
        if self.status in ("incomplete", None) and reason in _INCOMPLETE:
            return _INCOMPLETE[reason]
        if self.status == "completed" or (self.status is None and self.output and not reason):
            return "end"
        raise ValueError(f"its status is {self.status!r}" + (f", for {reason!r}" if reason else ""))
