"""The vendor-neutral types of a call to a server and of its completion."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from measurand.backends.protocol import FINISH_REASONS, Finish, Sampling
from measurand.core.records import Context, Usage
from measurand.core.tools import Offer, ToolCall

# Fields of a request's body.
Fields = Mapping[str, Any]
JSON_SCHEMA = "json_schema"
TEMPLATE_ARGS = "chat_template_kwargs"


@dataclass(frozen=True, slots=True)
class Call:
    """`shared` says that other calls have the same turns before the last question."""

    context: Context
    fields: Fields
    shared: bool = False
    tools: tuple[Offer, ...] = ()


class Token(NamedTuple):
    """A token of the prompt. The first has no probability."""

    text: str
    logprob: float | None
    greedy: bool


@dataclass(frozen=True, slots=True)
class Completion:
    """`top` holds the alternatives to `first_token`, with their log probabilities.

    `reasoning` is empty for a thought that the server keeps to itself.
    """

    text: str
    finish: Finish
    usage: Usage
    stop_string: str | None = None
    reasoning: str | None = None
    first_token: str | None = None
    top: Sequence[tuple[str, float]] = ()
    prompt: Sequence[Token] = ()
    unfinished_thought: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    seconds: float | None = field(default=None, compare=False)
    # Whether the reply has the marks of a server that batches hundreds of requests.
    is_batched: bool = field(default=False, compare=False)


class CallError(Exception):
    """One call got no completion. `status` is None where there was no HTTP error.

    `body` is the server's whole answer, which may quote the key, and is never shown.
    """

    def __init__(
        self, message: str, status: int | None = None, wait: float | None = None, body: str = ""
    ) -> None:
        super().__init__(message)
        self.status, self.wait, self._body = status, wait, body

    def names(self, field: str) -> bool:
        """Whether the server spoke of this field, in snake case or camel case."""
        return bool(re.search(rf"\b{field.replace('_', '_?')}\b", self._body, re.IGNORECASE))

    @property
    def ran_out(self) -> bool:
        """OpenAI's error when the budget ends before there is anything to show."""
        return self.status == 400 and "model output limit was reached" in self._body

    @property
    def transient(self) -> bool:
        status = self.status
        return status is None or status in (408, 409, 429) or (status >= 500 and status != 501)


class Api(ABC):
    """A vendor's interface. Each sequence lists the ways to ask for something, to try in turn."""

    # The official client's package.
    package: ClassVar[str]
    client_class: ClassVar[str]
    vendor_url: ClassVar[str]
    # What the client would take from the environment, and only the vendor should see.
    account_headers: ClassVar[Sequence[str]] = ()
    # Fields that --extra-body may not replace, beside those that no interface allows.
    own_fields: ClassVar[Sequence[str]] = ()
    takes_plain_text: ClassVar[bool] = False
    # Neutral values for samplers that some servers switch on by default, and others refuse.
    neutral: ClassVar[Fields] = {}
    thinking_off: ClassVar[Sequence[Fields]] = ()
    # Whether its models may think on a question though they did not on a probe.
    thinks_at_will: ClassVar[bool] = False
    # What a server may need beside a temperature before it samples.
    sampling_on: ClassVar[Fields] = {}
    prefills: ClassVar[Sequence[Fields]] = ({},)
    constraints: ClassVar[Mapping[str, Callable[[Sequence[str]], Fields]]] = {}

    @property
    def prefix(self) -> str:
        """Of a model's name."""
        return self.package

    def target(self, url: str, model: str) -> tuple[str, str]:
        """The URL that paths are added to, and the model's name there."""
        return url, model

    @abstractmethod
    def settings(self, sampling: Sampling | None, stop: Sequence[str]) -> Fields: ...

    @abstractmethod
    def request(self, call: Call) -> tuple[str, Fields]:
        """The path and the body, less the model's name."""

    @abstractmethod
    def parse(self, body: bytes) -> Completion:
        """Raises ValueError if the body is not a finished reply."""

    def completion(self, body: bytes, sent: Fields) -> Completion:
        """The parsed reply, corrected by what was asked for."""
        return self.parse(body)

    def thinking_on(self, effort: str | None) -> Sequence[Fields]:
        """The first is the vendor's own, which only a model that can think takes."""
        return ()

    def least_budget(self, switch: Fields) -> int:
        return 1

    def top_tokens(self, *, chat: bool) -> Sequence[Fields]:
        return ()

    def prompt_scores(self, *, chat: bool) -> Sequence[Fields]:
        return ()


def finish_of(reason: str | None, text: str, calls: Sequence[ToolCall] = ()) -> Finish:
    """With no reason, a reply that holds anything has ended. Some servers say "stop" to a call."""
    word = (reason or ("end" if text or calls else "")).partition(":")[0].casefold()
    if word not in FINISH_REASONS:
        raise ValueError(f"it ended with the finish reason {reason!r}")
    return "tool_call" if calls and FINISH_REASONS[word] == "end" else FINISH_REASONS[word]


def arguments_text(arguments: object) -> str:
    """Some servers give an object, or nothing, where JSON text is due."""
    if isinstance(arguments, str) and arguments:
        return arguments
    return json.dumps(arguments or {}, ensure_ascii=False)


def answer_schema(allowed: Sequence[str]) -> Fields:
    """Vendors constrain only JSON objects, so the label goes inside one."""
    labels = list(dict.fromkeys(text.strip() for text in allowed))
    return {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": labels}},
        "required": ["answer"],
        "additionalProperties": False,
    }


def unwrapped(text: str) -> str | None:
    """The label in a reply that follows `answer_schema`."""
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(text)["answer"])
    return None
