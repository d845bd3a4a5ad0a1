"""What a model can be asked, and what it replies. Knows nothing of tasks or options."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from measurand.records import Context


@dataclass(frozen=True, slots=True)
class Score:
    """How likely is `continuation` after `context`?"""

    context: Context
    continuation: str


@dataclass(frozen=True, slots=True)
class NextToken:
    """How likely is the reply to begin with each label, after any one of the `leads`?"""

    context: Context
    labels: tuple[str, ...]
    leads: tuple[str, ...]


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

    With no `sampling`, greedily. With `allowed`, nothing but one of those texts.
    """

    context: Context
    max_tokens: int
    stop: tuple[str, ...] = ()
    sampling: Sampling | None = None
    allowed: tuple[str, ...] = ()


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
class Scored:
    """`truncated` counts the tokens cut from the front of the context, in every reply.

    `straddled` says that a token spanned the join, and was scored with the continuation.
    """

    logprob: float
    n_tokens: int
    greedy: bool
    truncated: int = 0
    straddled: bool = False


@dataclass(frozen=True, slots=True)
class Distribution:
    """Log probabilities over the whole vocabulary, not renormalised over the labels.

    `shared_prefix` is the text of the tokens that all labels begin with.
    """

    logprobs: tuple[float, ...]
    top_token: str
    shared_prefix: str = ""
    truncated: int = 0


@dataclass(frozen=True, slots=True)
class Generated:
    text: str
    finish_reason: Literal["end", "stop", "length"]
    stop_string: str | None = None
    truncated: int = 0


@dataclass(frozen=True, slots=True)
class Rolled:
    logprob: float
    n_tokens: int
    window: int
    stride: int


@dataclass(frozen=True, slots=True)
class Failure:
    """No usable reply. Never cached and never scored."""

    error: str


Request = Score | NextToken | Generate | Rolling | Render
Reply = Scored | Distribution | Generated | Rolled | Failure
# Replies that are ready, each with the index of its request.
Batch = list[tuple[int, Reply]]


class Backend(ABC):
    """A model. Building one is cheap: weights load on the first call of `answer`."""

    name: str
    # Changes whenever a reply could. The cache trusts it.
    fingerprint: str
    has_chat_template: bool
    # Whether `Render` may be asked.
    shows_template = False

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> Generator[Batch, None, None]:
        """Reply once to every request, in any order, as soon as each reply is ready."""

    def describe(self) -> Mapping[str, Any]:
        """What the manifest records about the model."""
        return {}

    def activity(self) -> Mapping[str, Any]:
        """The work done so far, such as tokens computed."""
        return {}

    def release(self) -> None:
        """Give back memory, to make room for another model."""
        return
