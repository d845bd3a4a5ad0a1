"""What a model can be asked, and what it replies. Knows nothing of tasks or options."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from measurand.core.errors import UsageError
from measurand.core.records import Context, Usage
from measurand.core.tools import Offer, ToolCall

if TYPE_CHECKING:
    from measurand.backends.spending import Account


@dataclass(frozen=True, slots=True)
class Score:
    """How likely is `continuation` after `context`?

    With a `thought_budget`, here and in `NextToken`, the model first thinks greedily for at most so
    many tokens, and is read after its thought. If that is unfinished, the reply is `Generated`.
    """

    context: Context
    continuation: str
    thought_budget: int = 0


@dataclass(frozen=True, slots=True)
class NextToken:
    """How likely is the reply to begin with each label, after any one of the `leads`?

    With `single`, a label of several tokens is refused, where its first would stand for it.
    """

    context: Context
    labels: tuple[str, ...]
    leads: tuple[str, ...]
    single: bool = False
    thought_budget: int = 0


@dataclass(frozen=True, slots=True)
class Sampling:
    """The same `seed` and `repeat` give the same text for the same context."""

    temperature: float
    top_p: float
    seed: int
    repeat: int


@dataclass(frozen=True, slots=True)
class Generate:
    """Write until the model ends its turn, a stop string appears or the budget ends.

    With no `sampling`, greedily. With `allowed`, nothing but one of those texts, after any
    thought. A `thought_budget` comes on top of `max_tokens`, as far as the model's window has room.
    `tools` are offered through the model's own interface: see `NO_TOOLS`. `goes_on` says that a
    later request may begin with this one's context and reply. It changes no reply.
    """

    context: Context
    max_tokens: int
    stop: tuple[str, ...] = ()
    sampling: Sampling | None = None
    allowed: tuple[str, ...] = ()
    thought_budget: int = 0
    tools: tuple[Offer, ...] = ()
    goes_on: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Rolling:
    """How likely is the whole of `context`? Windows lie `stride` tokens apart, or end to end."""

    context: str
    stride: int | None = None


@dataclass(frozen=True, slots=True)
class Render:
    """What text does the chat template make of `context`? The reply is `Generated`."""

    context: Context


@dataclass(frozen=True, slots=True)
class Hidden:
    """What is the state at the context's last token, after this share of the layers?"""

    context: Context
    depth: float


@dataclass(frozen=True, slots=True)
class Scored:
    """`truncated` counts the tokens cut from the front of the context, in every reply.

    `straddled` says that a token spanned the join, and was scored with the continuation.
    """

    logprob: float
    n_tokens: int
    greedy: bool
    truncated: int = 0
    straddled: bool = False
    usage: Usage | None = None
    reasoning: str | None = None


@dataclass(frozen=True, slots=True)
class Distribution:
    """Log probabilities over the whole vocabulary, not renormalised over the labels.

    `shared_prefix` is the text of the tokens that all labels begin with. A `censored` label was
    not among a server's top tokens, and has an upper bound for its log probability.
    `written_token` is what a server wrote at temperature 0, if that was not its likeliest token.
    """

    logprobs: tuple[float, ...]
    top_token: str
    shared_prefix: str = ""
    truncated: int = 0
    censored: tuple[bool, ...] = ()
    written_token: str | None = None
    usage: Usage | None = None
    reasoning: str | None = None


Finish = Literal["end", "stop", "length", "refusal", "filtered", "tool_call"]
# A server's own signals of a refusal, which hold whatever the text says.
DECLINED: tuple[Finish, ...] = ("refusal", "filtered")
# Our words, and those of servers. OpenAI's "stop" does not say whether a stop string was met.
_SPELLINGS: dict[Finish, tuple[str, ...]] = {
    "end": ("end", "stop", "end_turn", "stop_sequence", "eos", "eos_token"),
    "length": (
        *("length", "max_tokens", "model_length", "model_context_window_exceeded"),
        *("pause_turn", "repetition"),
    ),
    "refusal": ("refusal",),
    "filtered": ("filtered", "content_filter", "safety", "recitation", "prohibited_content"),
    "tool_call": ("tool_call", "tool_calls", "function_call", "tool_use"),
}
FINISH_REASONS = {word: finish for finish, words in _SPELLINGS.items() for word in words}


@dataclass(frozen=True, slots=True)
class Generated:
    """`text` is the answer, and `reasoning` any thought. An `unfinished_thought` has no answer.

    `n_tokens` counts both, where no `usage` does. This is also the reply to `NextToken` where a
    server refused or thought, and so has no first token.
    """

    text: str
    finish_reason: Finish
    stop_string: str | None = None
    truncated: int = 0
    reasoning: str | None = None
    usage: Usage | None = None
    # JSON that a function returned beside its text.
    metadata: str | None = None
    unfinished_thought: bool = False
    n_tokens: int | None = None
    # With text and a finish reason other than "tool_call", a service has run them itself.
    tool_calls: tuple[ToolCall, ...] = ()
    # The passages that a service says it drew on.
    retrieved: tuple[str, ...] = ()
    # How long the request took. It is never cached.
    seconds: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Rolled:
    """A `window` of 0 says that the text was scored whole.

    `min_k` is the mean log probability of the least likely fifth of the tokens.
    """

    logprob: float
    n_tokens: int
    window: int
    stride: int
    usage: Usage | None = None
    min_k: float | None = None


@dataclass(frozen=True, slots=True)
class State:
    """`vector` is little-endian float32 in base 64."""

    vector: str
    truncated: int = 0
    usage: Usage | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """No usable reply. Never cached and never scored."""

    error: str


NOT_FINITE = Failure("the model's logits were not finite; try --dtype float32")

Request = Score | NextToken | Generate | Rolling | Render | Hidden
AnyReply = Scored | Distribution | Generated | Rolled | State | Failure
# Replies that are ready, each with the index of its request.
Batch = list[tuple[int, AnyReply]]


class Lack(NamedTuple):
    """What a back end does not offer, as a noun, and the flag that asks for it, if one does."""

    what: str
    flag: str = ""
    # The next step, as a sentence, where no flag or other readout is one.
    advice: str = ""


# What a back end with no interface for tools says of a request that has some. They then go as text.
NO_TOOLS = Lack("interface for tools")


class Backend(ABC):
    """A model. Building one is cheap: weights load on the first call of `answer`."""

    name: str
    # Changes whenever a reply could. The cache trusts it.
    fingerprint: str
    # Set when some of the replies cached without it are wrong: `carried_over` picks the others.
    edition = ""
    has_chat_template: bool
    # Whether the fingerprint can be trusted to change with the model, as the cache needs.
    cacheable = True
    # Whether `Render` may be asked.
    shows_template = False
    # Whether each request is paid for in full, so that no reply may be lost.
    metered = False
    # What it has sent and spent, if it is paid for by the request.
    account: "Account | None" = None
    # Whether a request's `max_tokens` limits what it writes.
    keeps_budget = True
    # Whether its replies say why they ended.
    gives_finish_reason = True
    # Whether `lacks` has had to guess, in a dry run.
    assumed = False

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        """Reply once to every request, in any order, as soon as each reply is ready."""

    def fingerprint_for(self, request: Request) -> str:
        """What the cache knows the model by, for this request."""
        return self.fingerprint

    def lacks(self, request: Request) -> Lack | None:
        """Why requests like this one cannot be answered. It may take a trial to find out."""
        return None

    def why_no_tools(self) -> str:
        """A remark in brackets, after `lacks` has given `NO_TOOLS`."""
        return ""

    def refuse_what_it_lacks(self, requests: Sequence[Request]) -> None:
        for request in requests:
            if lack := self.lacks(request):
                raise UsageError(f"{self.name} offers no {lack.what}. {lack.advice}".strip())

    def thinks(self, request: Request) -> bool:
        """Whether it may think before it replies to this, and so needs a budget for the thought."""
        return False

    def carried_over(self, request: Request, reply: AnyReply) -> AnyReply | None:
        """What to make of a reply cached with no `edition` or thought budget. None asks again."""
        return reply

    def bundles(self, requests: Sequence[Request]) -> list[list[int]]:
        """The indices of the requests that are answered by one call."""
        return [[index] for index in range(len(requests))]

    def cautions(self) -> Mapping[str, str]:
        """What a reader of the scores must know about the back end, by the code of its finding."""
        return {}

    def describe(self) -> Mapping[str, Any]:
        """What the manifest records about the model."""
        return {}

    def activity(self) -> Mapping[str, Any]:
        """The work done so far, such as tokens computed."""
        return {}

    def release(self) -> None:
        """Give back memory, to make room for another model."""
        return

    def close(self) -> None:
        """Stop whatever was started outside this process."""
        return
