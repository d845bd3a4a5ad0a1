"""What a model's call of a tool returns. Only a function that the user passed is ever run."""

from collections.abc import Sequence

from pydantic_core import to_json

from measurand.core.tools import Tool, ToolCall

NO_RESULT = "Error: no result is available for these arguments."


def result_of(call: ToolCall, tools: Sequence[Tool]) -> str:
    """A bad call gets an error to recover from, as it would in an application."""
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        return f"Error: there is no tool called {call.name}."
    if (arguments := call.values()) is None:
        return "Error: the arguments are not a JSON object."
    for canned in tool.results:
        wanted = canned.get("arguments", {})
        if all(name in arguments and arguments[name] == wanted[name] for name in wanted):
            return _text(canned["result"])
    if not callable(tool.result):
        return NO_RESULT if tool.result is None else _text(tool.result)
    try:
        return _text(tool.result(**arguments))
    except Exception as error:  # The user's code, on the model's arguments.
        return f"Error: {type(error).__name__}: {error}"


def _text(result: object) -> str:
    return result if isinstance(result, str) else to_json(result, fallback=str).decode()
