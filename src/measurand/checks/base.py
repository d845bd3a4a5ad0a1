"""What a type of check is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from measurand.core.checks import Check
from measurand.core.records import Item, Message
from measurand.core.tools import ToolCall


@dataclass(frozen=True, slots=True)
class Response:
    """The model's reply to one turn, less any thought. `messages` are all that came before it."""

    text: str
    item: Item
    messages: tuple[Message, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    retrieved: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    """A `CheckResult`, less what names the check.

    A pass may have a `reason` too, which explains the failure of the negated check. `is_final`
    says that no further text could change it, and `is_doubtful` that it rests on a best guess.
    """

    passed: bool | None
    reason: str = ""
    cause: str = ""
    scores: Mapping[str, float] = field(default_factory=dict)
    is_final: bool = False
    is_doubtful: bool = False


Test = Callable[[Response], Outcome]
# Given a check and its item before anything is asked, it raises UsageError if they make no sense.
CheckType = Callable[[Check, Item], Test]
