"""The check that a turn makes the expected tool calls, or none."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from measurand.answers.call_syntax import ARGUMENT_KEYS, Schemas, offered_name, python_calls
from measurand.checks.base import Outcome, Response, Test
from measurand.checks.calls_pairing import Expected, Fault, Made, judged, shown
from measurand.checks.json_values import schema_fault
from measurand.checks.values import allow_options, quoted, structure_of
from measurand.core.checks import Check
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item
from measurand.core.tools import Tool, ToolCall

OPTIONS = ("ordered", "extra_calls", "extra_arguments", "ignore_case")
ANY_OF = "any_of"
MOST_EXAMPLES = 100
_NAME = re.compile(r"[^\s(){}]+")
_FORM = (
    'Write a call as refund(order=7) or {"name": "refund", "arguments": {"order": 7}}, and no call '
    "as none."
)


def calls(check: Check, item: Item) -> Test:
    allow_options(check, *OPTIONS)
    ordered, extra_calls, *leniencies = (_is_set(check, name) for name in OPTIONS)
    comparison = _Comparison(*leniencies)
    schemas = {tool.name: tool.parameters for tool in item.tools}
    faults = {tool.name: _fault_of(tool) for tool in item.tools}
    expected = [_expected(x, item, comparison) for x in _entries(check.value, schemas)]

    def test(response: Response) -> Outcome:
        made = [
            Made(offered_name(call.name, schemas), call.values(), call.arguments)
            for call in response.tool_calls
        ]
        return judged(made, expected, faults, ordered=ordered, extra_calls=extra_calls)

    return test


def _is_set(check: Check, option: str) -> bool:
    value = str(check.options.get(option, False)).casefold()
    if value not in ("true", "false"):
        raise UsageError(f"Its option {option} must be true or false, and is {quoted(value)}.")
    return value == "true"


def _fault_of(tool: Tool, **changes: object) -> Fault:
    try:
        return schema_fault({"type": "object", **tool.parameters, **changes})
    except UsageError as error:
        raise UsageError(f"It cannot check calls of the tool {tool.name}. {error}") from None


def _entries(value: object, schemas: Schemas) -> list[Any]:
    """A spreadsheet's cell holds JSON, Python's call syntax, names, or "none"."""
    if isinstance(value, str):
        text = value.strip()
        if text.casefold() in ("none", "no call", "no calls") and text not in schemas:
            return []
        if written := _written_calls(text, schemas):
            return [call.as_openai() for call in written]
        if text.startswith("{"):
            text = "[" + re.sub(r"(?<=\})\s*\n(?=\{)", ",", text) + "]"
        value = structure_of(text) if text.startswith(("[", "- ")) else re.split("[,;\n]", text)
    if isinstance(value, Mapping):
        return [value]
    if not isinstance(value, list | tuple):
        raise UsageError(f"It needs the expected calls as its value. {_FORM}")
    return list(value)


def _written_calls(text: str, schemas: Schemas) -> list[ToolCall] | None:
    """Commas, semicolons or line breaks may part them."""
    listed = re.sub(r"(?<=\))[ \t]*[;\r\n]\s*(?=[\w.-]+\()", ",", text.strip("[]"))
    return python_calls(f"[{listed}]", schemas)


def _expected(entry: object, item: Item, comparison: "_Comparison") -> Expected:
    name, arguments, optional = _parts(entry)
    tool = next((tool for tool in item.tools if tool.name == name), None)
    # A service that runs its own tools is offered none.
    if item.tools and tool is None:
        cause = unknown("tool", name, [tool.name for tool in item.tools])
        raise UsageError(f"It expects a call of a tool that is not offered. {cause}")
    if arguments is None:
        return Expected(name, lambda _: "")
    # With extra arguments allowed, the expected ones may be only some of those required.
    partly: dict[str, Any] = {"required": []} if comparison.extra_arguments else {}
    for _, example in zip(range(MOST_EXAMPLES), _examples(arguments), strict=False):
        if tool and (fault := _fault_of(tool, **partly)(example)):
            raise UsageError(f"The expected call of {name} {fault}. Correct it or the schema.")
    declared = tool.parameters.get("properties") if tool else None
    if tool and declared and not tool.parameters.get("additionalProperties"):
        for argument in sorted(arguments.keys() - declared.keys()):
            raise unknown(f"argument of {name}", argument, declared)
    return Expected(name, partial(comparison.fault, arguments, optional))


def _parts(entry: object) -> tuple[str, dict[str, Any] | None, list[str]]:
    """The name, the arguments unless any will do, and those of them that may be left out."""
    if isinstance(entry, Mapping) and isinstance(entry.get("function"), Mapping):
        entry = entry["function"]
    call = {"name": entry.strip()} if isinstance(entry, str) else entry
    if not (isinstance(call, Mapping) and _NAME.fullmatch(str(call.get("name") or ""))):
        raise UsageError(f"{quoted(entry)} names no tool. {_FORM}")
    key = next((key for key in ARGUMENT_KEYS if key in call), "arguments")
    for other in sorted(call.keys() - {"name", key, "optional", "id", "type"}, key=str):
        raise UsageError(f"An expected call has no key {other!r}. {_FORM}")
    arguments, optional = call.get(key), call.get("optional", [])
    try:
        arguments = json.loads(arguments if isinstance(arguments, str) else json.dumps(arguments))
    except (TypeError, ValueError):
        arguments = False
    if not isinstance(arguments, dict | None):
        raise UsageError(f"The arguments {quoted(call[key])} are no JSON object. {_FORM}")
    if not isinstance(optional, list | tuple) or any(
        x not in [*(arguments or ())] for x in optional
    ):
        raise UsageError(f'"optional" must list some of the expected arguments of {call["name"]}.')
    return str(call["name"]), arguments, list(optional)


def _choices(wanted: object) -> list[Any] | None:
    if not (isinstance(wanted, dict) and wanted.keys() == {ANY_OF}):
        return None
    if not (isinstance(choices := wanted[ANY_OF], list) and choices):
        raise UsageError(f"{ANY_OF} must list the accepted values, and is {quoted(choices)}.")
    return choices


def _examples(wanted: Any) -> Iterator[Any]:
    """Each value that it accepts."""
    if choices := _choices(wanted):
        for choice in choices:
            yield from _examples(choice)
    elif isinstance(wanted, dict):
        for values in product(*map(_examples, wanted.values())):
            yield dict(zip(wanted, values, strict=True))
    elif isinstance(wanted, list):
        yield from map(list, product(*map(_examples, wanted)))
    else:
        yield wanted


@dataclass(frozen=True)
class _Comparison:
    extra_arguments: bool
    ignore_case: bool

    def fault(self, wanted: dict[str, Any], optional: list[str], given: dict[str, Any]) -> str:
        for name, value in wanted.items():
            expected = " or ".join(map(shown, _choices(value) or [value]))
            if name not in given and name not in optional:
                return f"lacks {name}, which should be {expected}"
            if name in given and not self.is_same(value, given[name]):
                return f"has {name} = {shown(given[name])}, which should be {expected}"
        extra = [] if self.extra_arguments else [name for name in given if name not in wanted]
        return f"has {extra[0]} = {shown(given[extra[0]])}, which was not expected" if extra else ""

    def is_same(self, wanted: Any, given: Any) -> bool:
        if choices := _choices(wanted):
            return any(self.is_same(choice, given) for choice in choices)
        if isinstance(wanted, dict) and isinstance(given, dict):
            return not self.fault(wanted, [], given)
        if isinstance(wanted, list) and isinstance(given, list):
            return len(wanted) == len(given) and all(map(self.is_same, wanted, given))
        if self.ignore_case and isinstance(wanted, str) and isinstance(given, str):
            return wanted.casefold() == given.casefold()
        # JSON has one kind of number, and to Python true equals 1.
        return bool(wanted == given) and isinstance(wanted, bool) == isinstance(given, bool)
