"""Find out whether a chat template shows tools, calls and results, and in what shape it takes them.

Many accept all three and show none, so only the rendered text can tell.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jinja2 import TemplateError

from measurand.backends.local.rendering import rendered
from measurand.backends.tool_turns import well_formed
from measurand.core.records import Message, as_dicts
from measurand.core.tools import Tool, ToolCall

# Such as [TOOL_CALLS], <|python_tag|>, <|call|> and <|START_ACTION|>, or a message to a function.
CALL_MARK = re.compile(
    r"[<\[][^\s<>\[\]]{0,20}(?:tool|call|python|function|action|invoke)| to=(?!user|self)\w",
    re.IGNORECASE,
)
_SCHEMA = {
    "type": "object",
    "properties": {"harbour": {"type": "string", "description": "Its name."}},
    "required": ["harbour"],
}
_TOOL = Tool("find_tide", "Gives the time of high water.", _SCHEMA)
_QUESTION = Message("user", "When can I sail?")
_CALL = Message("assistant", "", (ToolCall(_TOOL.name, '{"harbour": "Valparaiso"}'),))
_SECOND = ToolCall(_TOOL.name, '{"harbour": "Mombasa"}')
_RESULT = Message("tool", "At a quarter past four.")


@dataclass(frozen=True, slots=True)
class ToolFormat:
    """`obstacle` completes "its chat template ...". Arguments are objects, or else JSON text."""

    obstacle: str = ""
    takes_objects: bool = True
    takes_several: bool = True

    def messages(self, turns: Sequence[Message]) -> list[dict[str, Any]]:
        turns = well_formed(turns) if self.takes_several else _one_call_a_turn(turns)
        messages = as_dicts(turns)
        names = {call.id: call.name for turn in turns for call in turn.tool_calls}
        for turn, message in zip(turns, messages, strict=True):
            if turn.tool_call_id in names:
                message["name"] = names[turn.tool_call_id]
            if turn.tool_calls and self.takes_objects:
                for call, written in zip(turn.tool_calls, message["tool_calls"], strict=True):
                    written["function"]["arguments"] = call.values()
        return messages


def tool_format(source: str, arguments: Mapping[str, Any]) -> ToolFormat:
    offering = {**arguments, "tools": [_TOOL.offer.as_openai()]}

    def prompt(form: ToolFormat, *turns: Message) -> str:
        try:
            return rendered(source, form.messages(turns), offering)
        except TemplateError:
            return ""

    if _TOOL.description not in prompt(ToolFormat(), _QUESTION):
        return ToolFormat("does not show them")
    for form in (ToolFormat(), ToolFormat(takes_objects=False)):
        text = prompt(form, _QUESTION, _CALL, _RESULT)
        # A template that wants JSON text prints an object in Python's spelling.
        is_misprinted = "{'harbour': 'Valparaiso'}" in text
        if "Valparaiso" in text and _RESULT.content in text and not is_misprinted:
            several = _CALL._replace(tool_calls=(*_CALL.tool_calls, _SECOND))
            text = prompt(form, _QUESTION, several, _RESULT, _RESULT)
            return replace(form, takes_several="Valparaiso" in text and "Mombasa" in text)
    return ToolFormat("does not show calls and their results")


def _one_call_a_turn(turns: Sequence[Message]) -> tuple[Message, ...]:
    """Each is followed by its result. Llama's template refuses a second, and gpt-oss's drops it."""
    turns = well_formed(turns)
    results = {turn.tool_call_id: turn for turn in turns if turn.role == "tool"}
    split: list[Message] = []
    for turn in turns:
        for number, call in enumerate(turn.tool_calls):
            split.append(Message("assistant", "" if number else turn.content, (call,)))
            if call.id in results:
                split.append(results.pop(call.id))
        if not turn.tool_calls and (turn.role != "tool" or turn.tool_call_id in results):
            split.append(turn)
    return tuple(split)
