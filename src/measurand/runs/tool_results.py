"""What a model's call of a tool returns. Only a function that the user passed is ever run."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from pydantic_core import to_json

from measurand.backends.function.calls import Raised, call_all
from measurand.backends.function.reply import storable
from measurand.core.phrases import shortened
from measurand.core.records import Finding
from measurand.core.tools import Tool, ToolCall

NO_RESULT = "Error: no result is available for these arguments."


class ToolResults:
    """It counts the errors that models are given, since they may be the tool's fault."""

    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self._errors: dict[str, list[str]] = {}

    def of(self, call: ToolCall, tools: Sequence[Tool]) -> str:
        """A bad call gets an error to recover from, as it would in an application."""
        tool = next((tool for tool in tools if tool.name == call.name), None)
        if tool is None:
            return f"Error: there is no tool called {call.name}."
        if (arguments := call.values()) is None:
            return "Error: the arguments are not a JSON object."
        self._calls[tool.name] += 1
        for canned in tool.results:
            if canned.get("arguments", {}).items() <= arguments.items():
                return _text(canned["result"])
        if tool.result is None:
            return self._error(tool, NO_RESULT)
        if not callable(tool.result):
            return _text(tool.result)
        return self._run(tool, partial(tool.result, **arguments))

    def findings(self) -> list[Finding]:
        return [
            Finding(
                "tool-errors",
                "warn",
                {"tool": name},
                f"{len(errors):,} of {self._calls[name]:,} calls of {name} got an error for their "
                f"result, such as {shortened(errors[0], 120)!r}. The model went on from it. If its "
                "arguments were sound, the tool or its canned results lowered the score.",
            )
            for name, errors in self._errors.items()
        ]

    def _run(self, tool: Tool, bound: Callable[[], object]) -> str:
        ((_, outcome),) = call_all([bound], concurrency=1, timeout=None)
        if isinstance(outcome, Raised):
            return self._error(tool, f"Error: {type(outcome.error).__name__}: {outcome.error}")
        try:
            return _text(outcome)
        except ValueError as error:
            return self._error(tool, f"Error: JSON cannot hold the result: {error}")

    def _error(self, tool: Tool, message: str) -> str:
        self._errors.setdefault(tool.name, []).append(message := storable(message))
        return message


def _text(result: object) -> str:
    return storable(result) if isinstance(result, str) else to_json(result, fallback=str).decode()
