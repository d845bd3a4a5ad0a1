"""OpenAI's chat and completions interfaces, with what other servers have added to them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, Field
from typing_extensions import TypedDict

from measurand.backends.protocol import Sampling
from measurand.backends.served.wire import (
    JSON_SCHEMA,
    TEMPLATE_ARGS,
    Api,
    Call,
    Completion,
    Fields,
    Token,
    answer_schema,
    arguments_text,
    finish_of,
)
from measurand.core.records import Message, Usage, as_dicts
from measurand.core.tools import ToolCall

MOST_STOPS = 4


class OpenAI(Api):
    package, client_class = "openai", "AsyncOpenAI"
    vendor_url = "https://api.openai.com/v1"
    account_headers = ("OpenAI-Organization", "OpenAI-Project")
    takes_plain_text = True
    neutral: ClassVar[Fields] = {
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
        "repeat_penalty": 1,
    }
    # Those of vLLM, SGLang and llama-server; of OpenAI and Ollama; of OpenRouter; of DeepSeek.
    thinking_off = (
        {TEMPLATE_ARGS: {"enable_thinking": False, "thinking": False}},
        {"reasoning_effort": "none"},
        {"reasoning": {"enabled": False}},
        {"thinking": {"type": "disabled"}},
    )
    # For `transformers serve`, which otherwise samples only if the checkpoint says so.
    sampling_on: ClassVar[Fields] = {"generation_config": '{"do_sample": true, "top_k": 0}'}
    prefills = ({"continue_final_message": True, "add_generation_prompt": False}, {})
    # Those of vLLM, SGLang, llama-server and OpenAI.
    constraints: ClassVar[Mapping[str, Callable[[Sequence[str]], Fields]]] = {
        "structured_outputs": lambda texts: {"structured_outputs": {"choice": list(texts)}},
        "regex": lambda texts: {"regex": f"({'|'.join(map(re.escape, texts))})"},
        "grammar": lambda texts: {"grammar": f"root ::= {' | '.join(map(json.dumps, texts))}"},
        JSON_SCHEMA: lambda texts: {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": True, "schema": answer_schema(texts)},
            }
        },
    }

    def settings(self, sampling: Sampling | None, stop: Sequence[str]) -> Fields:
        return {
            "temperature": sampling.temperature if sampling else 0,
            "top_p": sampling.top_p if sampling else 1,
            "seed": sampling.seed if sampling else 0,
            "frequency_penalty": 0,
            "presence_penalty": 0,
            **({"stop": list(stop[:MOST_STOPS])} if stop else {}),
        }

    def thinking_on(self, effort: str | None) -> Sequence[Fields]:
        on = {"enable_thinking": True, "thinking": True}
        if effort is None:
            return (
                {"reasoning_effort": "medium"},
                {TEMPLATE_ARGS: on},
                {"reasoning": {"enabled": True}},
                {"thinking": {"type": "enabled"}},
            )
        # Both at once, since a model that thinks anyway does not show which the server ignores.
        level = {"reasoning_effort": effort}
        return {**level, TEMPLATE_ARGS: {**on, **level}}, level, {"reasoning": {"effort": effort}}

    def top_tokens(self, *, chat: bool) -> Sequence[Fields]:
        return [{"logprobs": True, "top_logprobs": k} if chat else {"logprobs": k} for k in (20, 5)]

    def prompt_scores(self, *, chat: bool) -> Sequence[Fields]:
        return [
            {"prompt_logprobs": 0, **self.prefills[0]} if chat else {"echo": True, "logprobs": 1}
        ]

    def request(self, call: Call) -> tuple[str, Fields]:
        if isinstance(call.context, str):
            return "completions", {"prompt": call.context, **call.fields}
        tools = {"tools": [offer.as_openai() for offer in call.tools]} if call.tools else {}
        messages = [_as_message(turn) for turn in call.context]
        return "chat/completions", {"messages": messages, **tools, **call.fields}

    def parse(self, body: bytes) -> Completion:
        reply = _ResponseBody.model_validate_json(body)
        choice, usage = reply.choices[0], reply.usage or _NO_USAGE
        message, scores = choice.message or _NO_MESSAGE, choice.logprobs or _NO_LOGPROBS
        if choice.error or reply.error:
            raise ValueError(f"it holds an error: {choice.error or reply.error}")
        text = message.refusal or _text_of(message.content) or choice.text or ""
        calls = message.calls()
        finish = "refusal" if message.refusal else finish_of(choice.finish_reason, text, calls)
        if choice.message is None and choice.text is None and finish == "end":
            raise ValueError("it has neither a message nor a text")
        stops = (s for s in (choice.stop_reason, choice.matched_stop) if isinstance(s, str))
        stop = next(stops, None) if finish == "end" else None
        first, top = scores.first()
        return Completion(
            text,
            "stop" if stop else finish,
            Usage(
                usage.prompt_tokens,
                (usage.prompt_tokens_details or _NO_DETAILS).cached_tokens,
                usage.completion_tokens,
                (usage.completion_tokens_details or _NO_DETAILS).reasoning_tokens,
                reply.model,
                reply.system_fingerprint,
            ),
            stop,
            message.thought(),
            first,
            top,
            reply.prompt_tokens() or scores.echoed(usage.completion_tokens),
            tool_calls=calls,
            # vLLM and SGLang send theirs even when it is null.
            is_batched=bool(choice.model_fields_set & {"stop_reason", "matched_stop"}),
        )


def _as_message(turn: Message) -> Fields:
    (message,) = as_dicts([turn])
    for call, written in zip(turn.tool_calls, message.get("tool_calls", ()), strict=True):
        carried = json.loads(call.carried or "{}")
        written.update(carried.get("call", {}))
        message.update(carried.get("message", {}))
    return message


# The client's own types assume OpenAI itself, and building them for 20 alternatives at every
# position costs more than the call. These name only what is read.


class _Alternative(TypedDict):
    token: str
    logprob: float | None


class _Position(BaseModel):
    token: str
    top_logprobs: list[_Alternative] | None = None


def _first_only(positions: Any) -> Any:
    return positions[:1] if isinstance(positions, list) else positions


class Logprobs(BaseModel):
    """Both layouts, since llama-server gives completions that of chat."""

    content: Annotated[list[_Position] | None, BeforeValidator(_first_only)] = None
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float] | None] | None = None

    def first(self) -> tuple[str | None, list[tuple[str, float]]]:
        if self.content:
            top = ((a["token"], a["logprob"]) for a in self.content[0].top_logprobs or ())
            return self.content[0].token, [(token, x) for token, x in top if x is not None]
        if self.tokens and self.top_logprobs:
            rivals, written = dict(self.top_logprobs[0] or {}), (self.token_logprobs or [None])[0]
            if rivals and written is not None:
                # Where a server drops leading spaces, a rarer token spelled alike overwrites it.
                rivals[self.tokens[0]] = max(written, rivals.get(self.tokens[0], written))
            return self.tokens[0], list(rivals.items())
        return None, []

    def echoed(self, written: int | None) -> list[Token]:
        positions = zip(
            self.tokens or (), self.token_logprobs or (), self.top_logprobs or (), strict=False
        )
        tokens = [
            Token(text, score, score is not None and bool(top and score >= max(top.values())))
            for text, score, top in positions
        ]
        return tokens[: len(tokens) - (1 if written is None else written)]


class _Part(BaseModel, extra="allow"):
    """Of the content, as Mistral gives it, or of OpenRouter's `reasoning_details`."""

    text: str | None = None
    summary: str | None = None
    thinking: "str | list[_Part] | None" = None


def _text_of(content: str | list[_Part] | None) -> str:
    if isinstance(content, list):
        return "".join(part.text or part.summary or "" for part in content)
    return content or ""


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Function
    extra_content: Any = None


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[_Part] | None = None
    tool_calls: list[_ToolCall] | None = None

    def calls(self) -> tuple[ToolCall, ...]:
        """DeepSeek and OpenRouter want the thought back with its calls, and Gemini a signature."""
        calls: list[ToolCall] = []
        for call in self.tool_calls or ():
            thought = {"reasoning_content", "reasoning_details"} if not calls else set()
            carried = {
                "message": self.model_dump(include=thought, exclude_defaults=True),
                "call": call.model_dump(include={"extra_content"}, exclude_defaults=True),
            }
            name, arguments = call.function.name, arguments_text(call.function.arguments)
            kept = json.dumps(carried) if any(carried.values()) else ""
            calls.append(ToolCall(name, arguments, call.id or "", kept))
        return tuple(calls)

    def thought(self) -> str | None:
        if whole := self.reasoning or self.reasoning_content:
            return whole
        if self.reasoning_details:
            return _text_of(self.reasoning_details)
        parts = self.content if isinstance(self.content, list) else []
        thoughts = [_text_of(part.thinking) for part in parts if part.thinking]
        return "\n\n".join(thoughts) if thoughts else None


class _Choice(BaseModel):
    message: _Message | None = None
    text: str | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None
    # vLLM's and SGLang's: the stop string, or the id of a stop token.
    stop_reason: str | int | None = None
    matched_stop: str | int | None = None
    # Gateways report their upstream's failure with a status of 200.
    error: Any = None


class _Details(BaseModel):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Ranked(BaseModel):
    logprob: float
    rank: int
    decoded_token: str


class _ResponseBody(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: _Usage | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    error: Any = None
    # vLLM's. With no alternatives asked for, each position holds the prompt's token alone.
    prompt_logprobs: list[dict[str, _Ranked] | None] | None = None

    def prompt_tokens(self) -> list[Token]:
        ranked = (
            next(iter((position or {}).values()), None) for position in self.prompt_logprobs or ()
        )
        return [
            Token(t.decoded_token, t.logprob, t.rank == 1) if t else Token("", None, False)
            for t in ranked
        ]


_NO_USAGE, _NO_DETAILS, _NO_MESSAGE, _NO_LOGPROBS = _Usage(), _Details(), _Message(), Logprobs()
