"""What every readout is: a pure way from a prompt to requests, and from replies to a reading."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

from measurand.backends.protocol import AnyReply, Request
from measurand.core.records import Prompt, Reading, Role
from measurand.prompts.render import Form

R = TypeVar("R")


class Readout(ABC):
    """`form` is the prompt that it needs: "asked", "cloze" or "document"."""

    name: str
    form: Form
    role: ClassVar[Role] = "choice"
    # Which of an item's samples this is.
    repeat: int = 0

    @abstractmethod
    def requests(self, prompt: Prompt) -> Sequence[Request]: ...

    @abstractmethod
    def read(self, prompt: Prompt, replies: Sequence[AnyReply]) -> Reading:
        """`replies` follow `requests`. The runner deals with failures, so none is one."""


def narrow(replies: Sequence[AnyReply], kind: type[R]) -> list[R]:
    narrowed: list[R] = [reply for reply in replies if isinstance(reply, kind)]
    assert len(narrowed) == len(replies)
    return narrowed


def best(values: Sequence[float]) -> int:
    """Ties go to the earliest, as in lm-eval."""
    return max(range(len(values)), key=values.__getitem__)
