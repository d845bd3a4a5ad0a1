"""What can be wrong with an item's turns, tools and checks. Each flaw reads on from its name."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache

from pydantic_core import to_json

from measurand.checks.registry import prepare, turns_of
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Item, Message
from measurand.core.scripts import script_of
from measurand.core.tools import Tool

_PARTS: dict[str, tuple[type, str]] = {
    "history": (Message, "dicts with a role and a content"),
    "follow_ups": (Item, "texts or Items"),
    "tools": (Tool, "Tools"),
    "checks": (Check, "Checks"),
    "paraphrases": (str, "texts"),
}
_PLAIN_KEYWORDS = {"type", "description", "properties", "required", "items", "enum", "default"}
_JSON_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def shape_flaw(item: Item) -> str | None:
    for name, (kind, what) in _PARTS.items():
        part = getattr(item, name)
        if not (isinstance(part, tuple) and all(isinstance(entry, kind) for entry in part)):
            return f"needs a list of {what} for its {name}"
    if not isinstance(item.cluster, str | None):
        return "needs a text or a whole number for its cluster"
    return None


def script_flaw(item: Item) -> str | None:
    """Of an item whose turns each have a sound shape."""
    if not (item.needs_chat or item.checks):
        return None
    if item.kind in ("document", "completion"):
        return f"is of the kind {item.kind!r}, which takes no turns, tools or checks"
    for number, turn in enumerate(turns_of(item), start=1):
        where = f", in turn {number}," if item.follow_ups else ""
        if number > 1 and (turn.history or turn.follow_ups or turn.options):
            return f"has{where} options, a history or follow-ups, which only a first turn can have"
        if number > 1 and not turn.question.strip():
            return f"has{where} no text"
        if problem := history_flaw(turn.history) or tools_flaw(turn.tools):
            return problem
        for check in turn.checks:
            try:
                prepare(check, turn)
            except UsageError as error:
                return f"has{where} a check that cannot be made. {str(error).rstrip('.')}"
    try:
        to_json(script_of(item))
    except (TypeError, ValueError):
        return "has a tool or a check with a value that JSON cannot hold"
    return None


def history_flaw(history: Sequence[Message]) -> str | None:
    """The question follows it, so it may not end with the user or with an unanswered call."""
    waiting: list[str] = []
    before = ""
    for number, message in enumerate([*history, Message("user", "")], start=1):
        role = message.role
        if role not in ("system", "user", "assistant", "tool"):
            return f"has the role {role!r}, which is none of system, user, assistant and tool"
        if not isinstance(message.content, str):
            return f"needs text as the content of message {number}"
        if role == "system" and before:
            return f"has a system message as message {number}. Put it first"
        if role == "tool":
            if message.tool_call_id not in waiting:
                return f"has a tool's result as message {number}, after no call with its id"
            waiting.remove(message.tool_call_id)
        elif waiting:
            return f"has a tool call with no result before message {number}. Add the result"
        elif role == before:
            return f"has two messages of the {role}'s in a row, at message {number}. Join them"
        waiting += [call.id for call in message.tool_calls]
        before = role
    return None


def tools_flaw(tools: Sequence[Tool]) -> str | None:
    names = [tool.name for tool in tools]
    for tool in tools:
        if not (isinstance(tool.name, str) and tool.name and isinstance(tool.description, str)):
            return f"needs text for the name and the description of the tool {tool.name!r}"
        if names.count(tool.name) > 1:
            return f"has two tools called {tool.name!r}"
        if problem := _parameters_flaw(tool.parameters):
            return f"has the tool {tool.name!r}, whose parameters are no JSON Schema: {problem}"
        if not all(_is_canned(entry) for entry in tool.results):
            return f"needs 'result', and any 'arguments', in each of the results of {tool.name!r}"
    return None


def _is_canned(entry: object) -> bool:
    return (
        isinstance(entry, Mapping)
        and set(entry) - {"arguments"} == {"result"}
        and isinstance(entry.get("arguments", {}), Mapping)
    )


def _parameters_flaw(parameters: object) -> str | None:
    if not isinstance(parameters, dict):
        return "they must be an object"
    if (
        parameters
        and parameters.get("type", "object" if "properties" in parameters else "") != "object"
    ):
        return 'they need "type": "object", with the arguments under "properties"'
    try:
        return _schema_flaw(json.dumps(parameters))
    except (TypeError, ValueError) as error:
        return str(error)


def is_plain_schema(schema: object) -> bool:
    """Whether it is sound and has only the commonest keywords. The full check takes 5 ms."""
    if not isinstance(schema, dict) or not schema.keys() <= _PLAIN_KEYWORDS:
        return False
    properties, required = schema.get("properties", {}), schema.get("required", [])
    return (
        schema.get("type", "object") in _JSON_TYPES
        and isinstance(schema.get("description", ""), str)
        and isinstance(schema.get("enum", []), list)
        and isinstance(required, list)
        and len({name for name in required if isinstance(name, str)}) == len(required)
        and isinstance(properties, dict)
        and all(map(is_plain_schema, properties.values()))
        and ("items" not in schema or is_plain_schema(schema["items"]))
    )


# Items often share their tools, and a schema is slow to check.
@lru_cache(maxsize=8192)
def _schema_flaw(text: str) -> str | None:
    if is_plain_schema(schema := json.loads(text)):
        return None
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return f"at {'.'.join(map(str, error.absolute_path))}, {error.message}"
    return None
