"""Read tools, in OpenAI's, Anthropic's or a bare shape, or from Python functions."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, cast

from docstring_parser import parse
from pydantic import PydanticUserError, TypeAdapter

from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import shortened
from measurand.core.tools import Tool
from measurand.tasks.scripted.cells import entries, first_of, opened, structured

_SCHEMA = ("parameters", "input_schema")
_KEYS = ("name", "description", *_SCHEMA, "result", "results")
# The other keys of the vendors' shapes, and of MCP's.
_PASSED_OVER = (
    *("type", "function", "strict", "cache_control"),
    *("inputSchema", "outputSchema", "title", "annotations"),
)


def holds_tools(cell: Any) -> bool:
    value = opened(cell)
    if isinstance(value, str):
        return bool(re.match(r"""\s*\[?\s*\{\s*['"\u201c](?:type|name|function)\W\s*:""", value))
    return any(
        isinstance(x, Tool)
        or callable(x)
        or (isinstance(x, dict) and bool({"function", *_KEYS[1:]} & set(x)))
        for x in (value if isinstance(value, list) else [value])
    )


def read_tools(given: Any) -> tuple[Tool, ...]:
    given = structured(list(given) if isinstance(given, tuple) else given)
    if isinstance(given, dict) and "name" not in given:
        given = first_of(given, ("tools", "functions")) or given
    return tuple(map(_tool, entries(given)))


def _tool(given: Any) -> Tool:
    if isinstance(given, Tool):
        return given
    if callable(given):
        return _from_function(given)
    given = structured(given)
    inner = given.get("function") if isinstance(given, Mapping) else None
    spec = {**given, **inner} if isinstance(inner, Mapping) else given
    if not isinstance(spec, Mapping) or not spec.get("name"):
        raise UsageError(
            f"a tool is an object with a name, a description and parameters, and this is "
            f"{shortened(str(given), 60)!r}."
        )
    spec = {name: value for name, value in spec.items() if value is not None}
    if strange := [name for name in spec if name not in (*_KEYS, *_PASSED_OVER)]:
        raise UsageError(f"the tool {spec['name']}: {unknown('key', str(strange[0]), _KEYS)}")
    result = spec.get("result")
    if not (isinstance(result, str | None) or callable(result)):
        result = json.dumps(result, ensure_ascii=False)
    tool = Tool(spec["name"], spec.get("description", ""), result=result)
    schema = structured(first_of(spec, _SCHEMA)) or tool.parameters
    return replace(tool, parameters=_without_gaps(schema), results=entries(spec.get("results")))


def _without_gaps(schema: Any) -> Any:
    """`datasets` gives an object the keys of every other row's, as nulls."""
    if not isinstance(schema, dict):
        return schema
    return {
        name: _without_gaps(part)
        for name, part in schema.items()
        if part is not None or name in ("default", "const")
    }


def _from_function(function: Callable[..., object]) -> Tool:
    name = getattr(function, "__name__", "")
    if not name.isidentifier() or inspect.iscoroutinefunction(function) or not _is_plain(function):
        raise UsageError(
            f"The tool {name or function!r} must be a function with a name, not async, whose "
            "arguments can be given by name. Wrap it in one, or pass a Tool."
        )

    # pydantic reads a function, and not a bound method.
    @wraps(function)
    def call(**arguments: Any) -> object:
        return function(**arguments)

    call.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, call))
        schema = adapter.json_schema()
    except (PydanticUserError, NameError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"The arguments of the tool {name} have no JSON Schema: {cause}") from None
    described = parse(inspect.getdoc(function) or "")
    for parameter in schema["properties"].values():
        parameter.pop("title", None)
    for documented in described.params:
        if documented.arg_name in schema["properties"] and documented.description:
            schema["properties"][documented.arg_name]["description"] = documented.description

    @wraps(function)
    def checked(**arguments: Any) -> object:
        """The function gets the dates, enums and models that it declares, and not their JSON."""
        return adapter.validate_python(arguments)

    return Tool(name, (described.description or "").strip(), schema, result=checked)


def _is_plain(function: Callable[..., object]) -> bool:
    if not (inspect.isfunction(inspect.unwrap(function)) or inspect.ismethod(function)):
        return False
    kinds = {parameter.kind for parameter in inspect.signature(function).parameters.values()}
    return not kinds & {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}


def merged(own: Sequence[Tool], shared: Sequence[Tool]) -> tuple[Tool, ...]:
    """An item's tools, then its task's. Of two with one name, the task's gives only results."""
    others = {tool.name: tool for tool in shared}
    kept = []
    for tool in own:
        other = others.pop(tool.name, tool)
        result = other.result if tool.result is None else tool.result
        kept.append(replace(tool, result=result, results=tool.results or other.results))
    return (*kept, *others.values())
