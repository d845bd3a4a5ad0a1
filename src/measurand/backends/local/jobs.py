"""Work for the engine, in token ids. The tree and the plain path take the same jobs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

Tokens = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class ScoreJob:
    """Score `continuation`, and the `alternatives` to its last token. Neither part is empty.

    With a `depth`, also keep that layer's output at the context's last token.
    """

    context: Tokens
    continuation: Tokens
    alternatives: Tokens = ()
    depth: float | None = None

    @property
    def fed(self) -> Tokens:
        return self.context + self.continuation[:-1]


@dataclass(frozen=True, slots=True)
class Scores:
    """Per continuation token, its log probability and the token that ranked first there."""

    logprobs: list[float]
    top_tokens: list[int]
    alternatives: list[float]
    state: list[float] = field(default_factory=list)

    @property
    def valid(self) -> bool:
        return math.isfinite(sum(self.logprobs) + sum(self.alternatives) + sum(self.state))


@dataclass(frozen=True, slots=True)
class GenerateJob:
    """`stops` sees the new tokens after each step. `allowed` lists the only replies, if any."""

    context: Tokens
    max_tokens: int
    end_tokens: frozenset[int] = frozenset()
    stops: Callable[[Sequence[int]], bool] | None = None
    repetition_penalty: float = 1.0
    temperature: float = 0.0
    top_p: float = 1.0
    seed: str = ""
    allowed: tuple[Tokens, ...] = ()
    # Whether a job of a later run may begin with this one's tokens.
    goes_on: bool = field(default=False, compare=False)

    @property
    def fed(self) -> Tokens:
        return self.context


@dataclass(frozen=True, slots=True)
class Generation:
    """The new tokens, the end token included. "invalid" means that the logits were not finite."""

    tokens: list[int]
    finish: Literal["end", "stop", "length", "invalid"]

    @property
    def valid(self) -> bool:
        return self.finish != "invalid"


Job = ScoreJob | GenerateJob
Outcome = Scores | Generation
# Outcomes that are ready, each with the index of its job.
Done = list[tuple[int, Outcome]]
