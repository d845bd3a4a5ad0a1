"""Checks that a response is JSON, or holds some, and that it fits a schema."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from measurand.checks.base import Outcome, Response, Test
from measurand.checks.values import allow_options, quoted, structure_of
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Item

# What is wrong with a value, or nothing.
Fault = Callable[[Any], str]
_OPENING = re.compile(r'\{\s*["}]|\[')


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON value")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


def is_json(check: Check, item: Item) -> Test:
    allow_options(check)
    return _of_whole(schema_fault(check.value), "is JSON of that form")


def equal_json(wanted: object) -> Test:
    from jsonschema import Draft202012Validator

    # To Python, true equals 1.
    validator = Draft202012Validator({"const": json.loads(_as_json(wanted))})
    differs = f"is other JSON than {shortened(_as_json(wanted))}"
    return _of_whole(lambda value: "" if validator.is_valid(value) else differs, "is that JSON")


def _of_whole(fault: Fault, if_passed: str) -> Test:
    def test(response: Response) -> Outcome:
        try:
            value = _DECODER.decode(response.text)
        except ValueError as error:
            why = "it is in a code fence" if response.text.startswith("```") else error
            return Outcome(False, f"is not JSON: {why}", "not-json")
        if wrong := fault(value):
            return Outcome(False, wrong, "wrong-json")
        return Outcome(True, if_passed)

    return test


def contains_json(check: Check, item: Item) -> Test:
    allow_options(check)
    fault = schema_fault(check.value)

    def test(response: Response) -> Outcome:
        values = list(_values_in(response.text))
        if check.value in (None, ""):
            # A citation such as [1] is JSON too, and nobody means it.
            values = [x for x in values if isinstance(x, dict) or any(map(_is_rich, x))]
        faults = [fault(value) for value in values]
        if "" in faults:
            return Outcome(True, "contains JSON of that form")
        if faults:
            return Outcome(False, faults[-1], "wrong-json")
        return Outcome(False, "contains no JSON", "not-json")

    return test


def _is_rich(value: object) -> bool:
    return isinstance(value, str | dict | list)


def _values_in(text: str) -> Iterator[Any]:
    """The outermost objects and arrays."""
    start = 0
    while opening := _OPENING.search(text, start):
        try:
            value, start = _DECODER.raw_decode(text, opening.start())
        except ValueError as error:
            # What lies within a broken value is a part of it, and no value of its own.
            start = max(getattr(error, "pos", 0), opening.start() + 1)
        else:
            yield value


def schema_fault(value: object) -> Fault:
    if value in (None, ""):
        return lambda _: ""
    schema = structure_of(value)
    if not isinstance(schema, Mapping):
        raise UsageError(f"Its value must be a JSON Schema, and is {quoted(value)}.")
    return _compiled(_as_json(schema))


def _as_json(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise UsageError(f"Its value must be JSON: {error}.") from None


@lru_cache(256)
def _compiled(source: str) -> Fault:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(source)
    dialect = validator_for(schema, Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise UsageError(f"Its schema is not valid: {shortened(error.message, 160)}.") from None
    if schema and not schema.keys() & dialect.VALIDATORS.keys():
        raise UsageError(
            f"{shortened(source)} has no keyword of JSON Schema, so any JSON would fit it. Give "
            'a schema, as in {"type": "object", "required": ["id"]}.'
        )
    resolver = Registry().resolver_with_root(Resource.from_contents(schema, DRAFT202012))
    for reference in _references(schema):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise UsageError(
                f"Its schema refers to {reference}, which is not in it, and none is fetched. "
                "Put that part in $defs."
            ) from None
    # An empty registry, since the default one fetches what it lacks.
    validator = dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)

    def fault(value: Any) -> str:
        error = best_match(validator.iter_errors(value))
        if error is None:
            return ""
        return f"breaks the schema at {error.json_path}: {shortened(error.message, 160)}"

    return fault


def _references(part: object) -> Iterator[str]:
    if isinstance(part, dict):
        if isinstance(part.get("$ref"), str):
            yield part["$ref"]
        part = list(part.values())
    if isinstance(part, list):
        for inner in part:
            yield from _references(inner)
