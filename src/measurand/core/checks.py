"""A requirement on a response, and how it fared."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Check:
    """One requirement on a response. docs/checks.md lists the types.

    Args:
        type: Such as "contains", "regex", "calls" or "rubric". "not-" before it negates it.
        value: What it looks for: a text, a schema, the expected calls, or a function.
        name: Names it in results. Checks of one name share a pass rate. Default: the type.
        options: Further settings of the type, such as a number's tolerance.
    """

    type: str
    value: Any = None
    _: KW_ONLY
    name: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class CheckResult:
    """`passed` is None if the check could not be made, which is no failure of the model.

    Attributes:
        reason: Why it failed or could not be made, in words.
        cause: The kind of failure, where a type tells several apart, as "wrong-tool".
        scores: Further numbers by name, such as a judge's rating.
        turn: Of the conversation, from 1.
    """

    name: str
    type: str
    passed: bool | None
    reason: str = ""
    _: KW_ONLY
    cause: str = ""
    scores: Mapping[str, float] = field(default_factory=dict)
    turn: int = 1
