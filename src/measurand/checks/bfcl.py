"""The check of the Berkeley Function Calling Leaderboard (Patil et al. 2025), for Python items.

Its value is a key in BFCL's form, [{tool: {argument: [accepted values]}}], where "" among the
values lets the argument be left out. The rules are BFCL's, oddities included, so that scores can be
held against the leaderboard's.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from measurand.answers.call_markup import marked_calls
from measurand.answers.tool_calls import calls_in
from measurand.checks.base import Outcome, Response, Test
from measurand.checks.bfcl_text import decoded
from measurand.checks.calls_pairing import Expected, Made, judged, shown
from measurand.checks.values import allow_options, quoted, structure_of
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Item

Schema = Mapping[str, Any]
Accepted = Mapping[str, list[Any]]

# The option that decodes text as BFCL did in August 2024.
AS_IN_2024 = "as_in_2024"
_TYPES: dict[str, type] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}
_IGNORED = re.compile(r"[ ,./\-_*^]")
_UNDECODED = "wrote a call that BFCL cannot decode as [tool(argument=value)]"


def bfcl(check: Check, item: Item) -> Test:
    allow_options(check, AS_IN_2024)
    if not item.tools:
        raise UsageError("It needs the item's tools. Offer them, or use a check of the type calls.")
    is_old = check.options.get(AS_IN_2024) is True
    schemas = {tool.name: tool.parameters for tool in item.tools}
    expected = [
        Expected(name, partial(_fault, accepted, schemas.get(name, {})))
        for name, accepted in _key(check.value)
    ]
    breaches = {name: partial(_breach, schema) for name, schema in schemas.items()}
    dotted = {name.replace(".", "_"): name for name in schemas} | {x: x for x in schemas}

    def test(response: Response) -> Outcome:
        made = [
            Made(dotted.get(x.name, x.name), x.values(), x.arguments) for x in response.tool_calls
        ]
        if _is_left_to_bfcl(response, schemas):
            written, made = made, decoded(response.text, as_in_2024=is_old)
            if expected and written and not made:
                return Outcome(False, _UNDECODED, "breaks-schema")
        elif not expected and any(call.arguments is None for call in made):
            # What cannot be decoded is no call to BFCL.
            made = []
        return judged(made, expected, breaches)

    return test


def _key(value: object) -> list[tuple[str, Accepted]]:
    key = structure_of(value)
    if isinstance(key, list | tuple) and all(isinstance(x, Mapping) and len(x) == 1 for x in key):
        entries = [entry for call in key for entry in call.items()]
        if all(
            isinstance(accepted, Mapping) and all(isinstance(x, list) for x in accepted.values())
            for _, accepted in entries
        ):
            return entries
    raise UsageError(
        f'Its value must be a key such as [{{"area": {{"side": [3]}}}}], and is {quoted(value)}.'
    )


def _is_left_to_bfcl(response: Response, schemas: Mapping[str, Schema]) -> bool:
    """Unless the calls came through an interface, in a model's own tags, or as JSON."""
    if not response.tool_calls:
        return True
    text = response.text
    return (
        calls_in(text, schemas)[0] == response.tool_calls
        and any(f"{call.name}(" in text for call in response.tool_calls)
        and not any(marked_calls(text, schemas))
    )


def _breach(schema: Schema, given: dict[str, Any]) -> str:
    """Types are left to `_fault`, since a key may accept another type than the schema's."""
    for name in schema.get("required", ()):
        if name not in given:
            return f"lacks the required argument {name}"
    unknown = [name for name in given if name not in schema.get("properties", {})]
    return f"has the argument {unknown[0]}, which the tool lacks" if unknown else ""


def _fault(accepted: Accepted, schema: Schema, given: dict[str, Any]) -> str:
    for name, value in given.items():
        if name not in accepted:
            return f"has {name} = {shown(value)}, which was not expected"
        if not _is_accepted(value, accepted[name], schema.get("properties", {}).get(name, {})):
            return f"has {name} = {shown(value)}, which should be {_listed(accepted[name])}"
    for name, values in accepted.items():
        if name not in given and "" not in values:
            return f"lacks {name}, which should be {_listed(values)}"
    return ""


def _listed(values: Sequence[Any]) -> str:
    return " or ".join("left out" if value == "" else shown(value) for value in values)


def _is_accepted(value: Any, accepted: list[Any], schema: Schema) -> bool:
    declared = _TYPES.get(schema.get("type", ""), str)
    inner = _TYPES.get(schema.get("items", {}).get("type", "")) if declared is list else None
    if (declared, type(value)) == (list, tuple):
        value = list(value)
    if (declared, type(value)) == (float, int) and value.bit_length() < 1000:
        value = float(value)
    keyed = _type_of(accepted)
    is_typed = type(value) is declared
    if is_typed and inner and not _has_items_of(inner, value, accepted):
        return False
    if not is_typed or keyed not in (declared, None):
        # A key of another type than the schema's names a variable, and is compared as it stands.
        return (is_typed or type(value) is keyed) and value in accepted
    if declared is dict:
        return any(_is_accepted_object(value, choice) for choice in accepted)
    if inner is dict:
        return any(
            len(value) == len(choice) and all(map(_is_accepted_object, value, choice))
            for choice in accepted
        )
    if declared is list:
        return any(list(map(_plain, value)) == list(map(_plain, choice)) for choice in accepted)
    return _plain(value) in map(_plain, accepted)


def _type_of(accepted: Sequence[Any]) -> type | None:
    return next((type(value) for value in accepted if value != ""), None)


def _has_items_of(declared: type, value: list[Any], accepted: list[Any]) -> bool:
    """In a list, 1 is not accepted for 1.0, unless the list may be left out."""
    return any(
        not isinstance(choice, list) or all(type(x) in (declared, _type_of(choice)) for x in value)
        for choice in accepted
    )


def _is_accepted_object(value: object, accepted: object) -> bool:
    if not (isinstance(value, dict) and isinstance(accepted, dict)):
        return False
    choices = {key: x if isinstance(x, list) else [x] for key, x in accepted.items()}
    return all(_plain(x) in map(_plain, choices.get(key, ())) for key, x in value.items()) and all(
        key in value or "" in values for key, values in choices.items()
    )


def _plain(value: object) -> object:
    return _IGNORED.sub("", value).lower().replace("'", '"') if isinstance(value, str) else value
