"""What every readout is: a pure way from a prompt to requests, and from replies to a reading."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from measurand.backends.protocol import Reply, Request
from measurand.prompts.render import Form
from measurand.records import Context, Prompt, Reading

R = TypeVar("R")


class Readout(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def form(self) -> Form: ...

    def requests(self, prompt: Prompt) -> Sequence[Request]: ...

    def read(self, prompt: Prompt, replies: Sequence[Reply]) -> Reading:
        """`replies` follow `requests`. The runner deals with failures, so none is one."""


def narrow(replies: Sequence[Reply], kind: type[R]) -> list[R]:
    narrowed: list[R] = [reply for reply in replies if isinstance(reply, kind)]
    assert len(narrowed) == len(replies)
    return narrowed


def leads(context: Context) -> tuple[str, ...]:
    """What may come before a label: a space in mid-line, and otherwise a space or nothing."""
    if not isinstance(context, str):
        context = context[-1].content if context[-1].role == "assistant" else "\n"
    return ("", " ") if context[-1:].isspace() else (" ",)


def best(values: Sequence[float]) -> int:
    """Ties go to the earliest, as in lm-eval."""
    return max(range(len(values)), key=values.__getitem__)
