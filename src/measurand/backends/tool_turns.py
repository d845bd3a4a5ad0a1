"""Earlier calls and their results, in the form that every server and chat template takes."""

from collections.abc import Iterable
from dataclasses import replace

from measurand.core.records import Message
from measurand.core.tools import ToolCall


def call_id(number: int) -> str:
    """Mistral takes nothing but nine letters or digits."""
    return f"call{number:05}"


def well_formed(turns: Iterable[Message]) -> tuple[Message, ...]:
    """With ids of our own. A result that names no open call belongs to the earliest."""
    written: list[Message] = []
    # The id that each call without a result came with, by its new one.
    awaited: dict[str, str] = {}
    count = 0
    for turn in turns:
        if turn.tool_calls:
            numbered = {call_id(n): x for n, x in enumerate(turn.tool_calls, start=count + 1)}
            count, awaited = count + len(numbered), {new: x.id for new, x in numbered.items()}
            calls = tuple(_readable(replace(call, id=new)) for new, call in numbered.items())
            written.append(turn._replace(tool_calls=calls))
        elif turn.role == "tool" and awaited:
            new = min(awaited, key=lambda new: awaited[new] != turn.tool_call_id)
            del awaited[new]
            written.append(turn._replace(tool_call_id=new))
        else:
            written.append(turn)
    return tuple(written)


def _readable(call: ToolCall) -> ToolCall:
    """Malformed arguments would fail the whole request, and so excuse the model's own mistake."""
    return call if call.values() else replace(call, arguments="{}")
