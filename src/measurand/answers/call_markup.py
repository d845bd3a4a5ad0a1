"""Tool calls that a model family's own tags or tokens mark as such."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from measurand.answers.call_syntax import (
    Schemas,
    bracket_end,
    call_with,
    json_calls,
    json_value,
    malformed,
    python_calls,
)
from measurand.core.tools import ToolCall


class Stretch(NamedTuple):
    """A part of a text, and the calls that it makes."""

    start: int
    end: int
    calls: list[ToolCall]


_NAME = r"[A-Za-z_][\w.-]{0,127}"
_NAMESPACE = r"(?:\w{1,12}:|\uff5cDSML\uff5c ?)?"
_TAG = rf"{_NAMESPACE}(?:(?:tool_?|function_?|(?<=\uff5c ))calls?|tool_use|tool_code)"
# DeepSeek writes its tokens with a full-width bar and a low block.
_TOKEN = r"<[|\uff5c]tool[_\u2581]calls?[_\u2581](?:section_)?{}[|\uff5c]>"
_OPENINGS = (
    rf"<\|?{_TAG}\|?>",  # Hermes, Qwen, SmolLM, GLM, Granite, Phi, Nemotron, Gemma 4
    _TOKEN.format("(?:begin|start)"),  # DeepSeek, Kimi, LFM
    r"\[TOOL_CALLS\]",  # Mistral
    r"<\|python_(?:tag|start)\|>",  # Llama
    r"<\|START_ACTION\|>",  # Command
    r"<\|action_start\|>\s?<\|plugin\|>",  # InternLM
    r"<start_function_call>",  # FunctionGemma
    r"```tool_(?:code|calls?)\b",  # Gemma
    r"\bfunctools(?=\[\s*\{)",  # Phi-4-mini
    rf"(?=<function=|<{_NAMESPACE}invoke name=)",  # Llama, Qwen3-Coder, Claude, MiniMax
    r"<\|content_invoke_tool_json\|>",  # Inkling
    # gpt-oss, with its special tokens or with what is left when they are skipped.
    r"(?:(?:<\|start\|>)?assistant|(?:(?:<\|start\|>)?assistant)?(?:<\|channel\|>)?commentary|\A)"
    r" ?(?=to=functions\.)",
)
# In backticks, or as in "between <tool_call> and </tool_call>", a mark is only mentioned.
_OPENING = re.compile(rf"(?<!`)(?:{'|'.join(_OPENINGS)})(?! ?(?:and|or|\.{{3}}) ?<)", re.IGNORECASE)
_CLOSINGS = (
    rf"<\|?/{_TAG}\|?>|<tool_call\|>|</function>|</{_NAMESPACE}invoke>|<end_function_call>|```(?!\w)",
    r"<\|(?:python_end|eom_id|eot_id|END_ACTION|action_end|end_message|call)\|>",
    _TOKEN.format("end"),
)
_CLOSING = re.compile(rf"(?:{'|'.join(_CLOSINGS)})", re.IGNORECASE)
_ALL_CLOSINGS = re.compile(rf"(?:\s*{_CLOSING.pattern})*", re.IGNORECASE)
_GAP = re.compile(r"\s*(?:```(?:json|python|xml)\s*)?")
_SEPARATOR = re.compile(r"[\s,;]*")
_VALUE = re.compile(rf"[\[{{]|{_NAME}\(")
# A name that stands before its arguments, which are JSON.
_HEADER = re.compile(
    rf"to=(?P<harmony>{_NAME}?)(?:\s|<\|\w+\|>|commentary|json|code)*+(?![\w.-])"
    rf"|(?:function<.tool.sep.>|<function=)(?P<introduced>{_NAME})>?"
    rf"|(?P<bare>{_NAME})(?::\d+)?(?:\[CALL_ID\]\w+)?"
    r"(?:\[ARGS\]|<.tool.sep.>|<\|tool_call_argument_begin\|>|(?=\s*\{))"
)
# A name that stands before its arguments, each of which has a tag of its own.
_XML_HEADER = re.compile(
    rf'(?:<function=({_NAME})>|<{_NAMESPACE}invoke name="({_NAME})">|({_NAME}))'
    rf"(?=\s*<(?:{_NAMESPACE}parameter|arg_key>|/function>|/{_NAMESPACE}invoke>|/tool_call>))"
)
_XML_ARGUMENT = re.compile(
    rf'\s*(?:<{_NAMESPACE}parameter(?:=| name=")([^">]++)"?[^>]*>'
    r"|<arg_key>([^<]+)</arg_key>\s*<arg_value>)"
    rf"\n?(.*?)\n?(?:</{_NAMESPACE}parameter>|</arg_value>)",
    re.DOTALL,
)
_GEMMA_HEADER = re.compile(rf"call:({_NAME})(?=\{{)")
_GEMMA_STRING_OR_KEY = re.compile(r'(<escape>|<\|"\|>)(.*?)\1|(?<=[{,])\s*(\w+)(?=:)', re.DOTALL)


def marked_calls(text: str, schemas: Schemas) -> Iterator[Stretch]:
    """Whatever stands between the marks is a call, of any name and however malformed."""
    position = 0
    while opening := _OPENING.search(text, position):
        start = _past(_GAP, text, opening.end())
        # One mark may enclose the marks of several calls.
        while (inner := _OPENING.match(text, start)) and inner.end() > start:
            start = _past(_GAP, text, inner.end())
        if read := _well_formed(text, start, schemas) or _wreck(text, start):
            calls, end = read
            position = _past(_ALL_CLOSINGS, text, end)
            yield Stretch(opening.start(), position, calls)
        position = max(position, start, opening.start() + 1)


def _past(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _well_formed(text: str, start: int, schemas: Schemas) -> tuple[list[ToolCall], int] | None:
    if header := _XML_HEADER.match(text, start):
        return _with_tagged_arguments(text, header, schemas)
    if header := _GEMMA_HEADER.match(text, start):
        end = _body_end(text, start)
        arguments = _GEMMA_STRING_OR_KEY.sub(
            lambda x: json.dumps(x[3] or x[2], ensure_ascii=False), text[header.end() : end]
        )
        return [call_with(header[1], arguments)], end
    if header := _HEADER.match(text, start):
        start = _past(_GAP, text, header.end())
        closed = bracket_end(text, start) if text.startswith("{", start) else None
        end = closed or _body_end(text, start)
        name = header["harmony"] or header["introduced"] or header["bare"]
        return [call_with(name, text[start:end])], end
    return _values(text, start, schemas)


def _values(text: str, start: int, schemas: Schemas) -> tuple[list[ToolCall], int] | None:
    """One or more calls in JSON or Python, one after another."""
    calls: list[ToolCall] = []
    end = None
    while _VALUE.match(text, start) and not _OPENING.match(text, start):
        closed = bracket_end(text, start)
        more = None if closed is None else calls_of(text[start:closed], schemas)
        if closed is None or more is None:
            end = _body_end(text, start, closed)
            return [*calls, malformed(text[start:end])], end
        calls += more
        end, start = closed, _past(_SEPARATOR, text, closed)
    return None if end is None else (calls, end)


def calls_of(written: str, schemas: Schemas) -> list[ToolCall] | None:
    try:
        return json_calls(json_value(written))
    except ValueError:
        return python_calls(written, schemas)


def _body_end(text: str, start: int, otherwise: int | None = None) -> int:
    following = _OPENING.search(text, start + 1)
    limit = following.start() if following else len(text)
    closing = _CLOSING.search(text, start, limit)
    return closing.start() if closing else min(otherwise or limit, limit)


def _wreck(text: str, start: int) -> tuple[list[ToolCall], int] | None:
    """A mark that is never closed, and that prose follows, was only mentioned."""
    end = _body_end(text, start)
    body = text[start:end].strip()
    if not body:
        return [], end
    return ([malformed(body)], end) if _CLOSING.match(text, end) or body.startswith("<") else None


def _with_tagged_arguments(
    text: str, header: re.Match[str], schemas: Schemas
) -> tuple[list[ToolCall], int]:
    name = header[1] or header[2] or header[3]
    properties = schemas.get(name, {}).get("properties", {})
    arguments, end = {}, header.end()
    while argument := _XML_ARGUMENT.match(text, end):
        key = (argument[1] or argument[2]).strip()
        arguments[key], end = _typed(argument[3], properties.get(key)), argument.end()
    if not _CLOSING.match(text, _past(_GAP, text, end)):
        end = _body_end(text, end)
        return [malformed(text[header.end() : end], name)], end
    return [call_with(name, arguments)], end


def _typed(written: str, schema: object) -> Any:
    """These forms put no quotes around a string, so only the schema can tell "7" from 7."""
    choices = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    if any("string" in choice.get("type", ()) for choice in choices if isinstance(choice, dict)):
        return written
    word = written.strip()
    try:
        return json_value({"True": "true", "False": "false", "None": "null"}.get(word, word))
    except ValueError:
        return written
