"""Tools that an item offers, and the calls that a model makes."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True, order=True)
class ToolCall:
    """`arguments` is JSON text as the model wrote it, which may be malformed."""

    name: str
    arguments: str = "{}"
    id: str = ""
    # JSON that the server wants back with the call, such as a signed thought. Only it reads this.
    carried: str = field(default="", compare=False, repr=False)

    def values(self) -> dict[str, Any] | None:
        """The arguments, or None if they are no JSON object."""
        try:
            values = json.loads(self.arguments or "{}")
        except (ValueError, RecursionError):
            return None
        return values if isinstance(values, dict) else None

    def as_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function}

    @classmethod
    def from_openai(cls, call: Mapping[str, Any]) -> "ToolCall":
        """With or without the wrapper "function", and with the arguments as text or an object."""
        function = call.get("function", call)
        arguments = function.get("arguments", {})
        text = (
            arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        )
        return cls(str(function["name"]), text, str(call.get("id") or ""))


class Offer(NamedTuple):
    """A tool as a model is told of it. `parameters` is JSON text, so that it can be hashed."""

    name: str
    description: str
    parameters: str

    def as_openai(self) -> dict[str, Any]:
        function = {**self._asdict(), "parameters": json.loads(self.parameters)}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Tool:
    """A function that the model may call. If any tool of an item has a result, the model goes on.

    Args:
        name: What the model calls it.
        description: What it does, for the model.
        parameters: A JSON Schema of its arguments.
        result: What a call returns: a text, or a function that takes the call's arguments.
        results: Canned results, as dicts of "arguments" and "result". The first whose arguments
            are all among the call's is returned in place of `result`.
    """

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(
        default_factory=lambda: {"type": "object", "properties": {}}
    )
    _: KW_ONLY
    result: str | Callable[..., object] | None = None
    results: Sequence[Mapping[str, Any]] = ()

    @property
    def offer(self) -> Offer:
        return Offer(self.name, self.description, json.dumps(self.parameters, ensure_ascii=False))

    @property
    def has_result(self) -> bool:
        return self.result is not None or bool(self.results)
