"""Tell the messages that a model is shown from the turns that it is asked, and from their keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Message
from measurand.core.tools import ToolCall
from measurand.tasks.columns import ANSWER
from measurand.tasks.scripted.cells import Cells, first_of, is_empty
from measurand.tasks.scripted.check_columns import is_check_name
from measurand.tasks.scripted.messages import Said, with_call_ids


@dataclass
class Turn:
    """What the user says. `reply` and `calls` are what the file has the assistant do next."""

    row: int
    text: Any
    cells: Cells
    reply: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Dialogue:
    """`results` are those that the file gives to the turns' calls, by the tool's name."""

    turns: list[Turn]
    history: list[Message] = field(default_factory=list)
    results: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    id: str | None = None


def dialogue_of(said: Sequence[Said]) -> Dialogue:
    """The asking begins at the first user's message that has no reply, a key or a check.

    With none such, it begins at the last. From there on, the assistant's messages are keys.
    """
    said = [x for x in with_call_ids(said) if x.message.role != "system" or x.message.content]
    users = [index for index, x in enumerate(said) if x.message.role == "user"]
    if not users:
        raise UsageError("the conversation has no message of the user's.")
    exchanges = {start: said[start:end] for start, end in pairwise([*users, len(said)])}
    first = next((start for start in users if _is_asked(exchanges[start])), users[-1])
    dialogue = Dialogue([], as_history([x.message for x in said[:first]]))
    for start in users[users.index(first) :]:
        dialogue.turns.append(_turn(exchanges[start], dialogue))
    return dialogue


def _is_asked(exchange: Sequence[Said]) -> bool:
    has_reply = any(x.message.content or x.message.tool_calls for x in exchange[1:])
    return not has_reply or any(
        first_of(x.cells, ANSWER) is not None
        or any(is_check_name(name) and not is_empty(cell) for name, cell in x.cells.items())
        for x in exchange
    )


def as_history(history: list[Message]) -> list[Message]:
    """With one system message: few-shot prompts of OpenAI's evals open with several."""
    count = next((n for n, x in enumerate(history) if x.role != "system"), len(history))
    joined = Message("system", "\n\n".join(message.content for message in history[:count]))
    return [joined, *history[count:]] if count else history


def _turn(exchange: Sequence[Said], dialogue: Dialogue) -> Turn:
    asked, *replies = exchange
    turn = Turn(asked.row, asked.message.content, dict(asked.cells))
    calls: dict[str, dict[str, Any]] = {}
    for reply in replies:
        message = reply.message
        turn.cells |= {name: cell for name, cell in reply.cells.items() if not is_empty(cell)}
        if message.role == "system":
            raise UsageError("a system message comes after the user's. Put it first.")
        if message.role == "assistant":
            turn.reply = "" if message.tool_calls else message.content
            calls = {call.id: _as_expected(call) for call in message.tool_calls}
            turn.calls += map(_as_expected, message.tool_calls)
        elif call := calls.get(message.tool_call_id):
            canned = {"arguments": call["arguments"], "result": message.content}
            dialogue.results.setdefault(call["name"], []).append(canned)
        else:
            raise UsageError("a tool's result follows no call with its id.")
    return turn


def _as_expected(call: ToolCall) -> dict[str, Any]:
    if (arguments := call.values()) is None:
        raise UsageError(
            f"the arguments of {call.name} must each have a name, and a value that JSON can hold: "
            f"{shortened(call.arguments, 60)}."
        )
    return {"name": call.name, "arguments": arguments}
