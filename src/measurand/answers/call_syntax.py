"""Turn JSON and Python's call syntax into tool calls. Nothing is executed."""

import ast
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from measurand.answers.code_blocks import parsed
from measurand.core.tools import ToolCall

# The JSON Schema of each offered tool's arguments, by the tool's name.
Schemas = Mapping[str, Mapping[str, Any]]

LONGEST_CALL = 200_000
DEEPEST_NESTING = 40
# The name of a call that is too malformed to show its own.
UNNAMED = "unnamed"
NAME_KEYS = ("name", "tool_name", "tool", "function", "action", "recipient_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")
_OTHER_KEYS = {"id", "type", "index", "call_id", "tool_call_id"}
_BRACKET_OR_STRING = re.compile(
    r"""[][(){}]|"{3}.*?"{3}|'{3}.*?'{3}|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""", re.DOTALL
)
_NAME_IN_WRECK = re.compile(
    r"""["'](?:tool_)?name["']\s*:\s*["']([\w.-]+)["']|\A[\s\[]*([A-Za-z_][\w.-]*)\("""
)
_JSON_WORDS = {"true": True, "false": False, "null": None}


def bracket_end(text: str, start: int) -> int | None:
    """Where the first bracket from `start` is closed. None if never, or beyond the bounds."""
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start, start + LONGEST_CALL):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth > DEEPEST_NESTING:
            return None
        if depth <= 0 and token[0] in ")]}":
            return token.end()
    return None


def call_with(name: str, arguments: object) -> ToolCall:
    """Arguments that are a text are taken for JSON, as OpenAI's interface gives them."""
    if not isinstance(arguments, str):
        arguments = json.dumps({} if arguments is None else arguments, ensure_ascii=False)
    # An escape may stand for half of a surrogate pair, which no file can hold.
    name, arguments = (x.encode(errors="backslashreplace").decode() for x in (name, arguments))
    return ToolCall(name, arguments.strip() or "{}")


def malformed(written: str, name: str = "") -> ToolCall:
    """A call whose arguments are all that was written, and are no JSON object."""
    if not name and (found := _NAME_IN_WRECK.search(written)):
        name = found[1] or found[2]
    call = call_with(name or UNNAMED, written)
    return call if call.values() is None else call_with(call.name, json.dumps(written.strip()))


def json_value(written: str) -> Any:
    """Raises ValueError. Hermes' own prompt shows a Python dict, so that is read too."""
    if re.match(r"[\[\s]*\{\s*'", written) and (node := expression(written)):
        return literal(node)
    try:
        return json.loads(written, strict=False)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def json_calls(value: object) -> list[ToolCall] | None:
    """Of one call or a list of them. None if any has other keys than a call's."""
    if isinstance(value, dict):
        for wrapper in ("tool_calls", "tool_call", "function_call", "function"):
            if isinstance(value.get(wrapper), dict | list):
                return json_calls(value[wrapper])
        name = next((key for key in NAME_KEYS if isinstance(value.get(key), str)), None)
        arguments = next((key for key in ARGUMENT_KEYS if key in value), None)
        if name is None or value.keys() - {name, arguments} - _OTHER_KEYS:
            return None
        return [call_with(value[name], value.get(arguments))]
    if not isinstance(value, list):
        return None
    parts = [json_calls(part) for part in value]
    return None if None in parts else [call for part in parts for call in part or ()]


def expression(written: str) -> ast.expr | None:
    tree = parsed(written.strip()) if len(written) <= LONGEST_CALL else None
    if tree and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
        return tree.body[0].value
    return None


def dotted_name(node: ast.expr) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        parts.append(node.id)
    return ".".join(reversed(parts))


def _no_literal(node: ast.expr) -> Any:
    raise ValueError(f"{type(node).__name__} is no literal")


def literal(node: ast.expr, otherwise: Callable[[ast.expr], Any] = _no_literal) -> Any:
    """The JSON value that it spells. `otherwise` is given any part that is no literal."""
    match node:
        case ast.Constant(value=str() | float() | None as value):
            return value
        case ast.Constant(value=int() as value) if value.bit_length() < 10_000:
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float()) as number):
            return literal(number) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.Name(id=word) if word in _JSON_WORDS:
            return _JSON_WORDS[word]
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [literal(part, otherwise) for part in parts]
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            pairs = zip(filter(None, keys), values, strict=True)
            return {str(literal(key)): literal(value, otherwise) for key, value in pairs}
    return otherwise(node)


def python_calls(written: str, schemas: Schemas) -> list[ToolCall] | None:
    """Of `f(a=1)` or a list of such. None if it is anything else."""
    # A tool's name may hold a hyphen, which Python's may not.
    for name in (name for name in schemas if "-" in name):
        opening = rf"(\A|\A\[|\),)(\s*){re.escape(name)}\("
        written = re.sub(opening, rf"\1\2{_as_identifier(name)}(", written)
    node = expression(written)
    nodes = node.elts if isinstance(node, ast.List) else [node]
    calls = [x for x in nodes if isinstance(x, ast.Call) and dotted_name(x.func)]
    if len(calls) < len(nodes):
        return None
    return [_python_call(call, written.strip(), schemas) for call in calls]


def _as_identifier(name: str) -> str:
    return re.sub(r"[^\w.]", "_", name)


def _python_call(node: ast.Call, source: str, schemas: Schemas) -> ToolCall:
    name = dotted_name(node.func)
    # Gemma and Gemini print their calls.
    if name == "print" and len(node.args) == 1 and isinstance(node.args[0], ast.Call):
        return _python_call(node.args[0], source, schemas)
    name = offered_name(name, schemas)
    try:
        return call_with(name, _bound(node, list(schemas.get(name, {}).get("properties", ()))))
    except ValueError:
        return malformed(ast.get_source_segment(source, node) or source, name)


def _bound(node: ast.Call, parameters: list[str]) -> dict[str, Any]:
    """Arguments with no name follow the schema's order, unless they are one dict of them all."""
    unnamed = [literal(argument) for argument in node.args]
    if len(unnamed) == 1 and isinstance(unnamed[0], dict) and unnamed[0].keys() <= {*parameters}:
        pairs = list(unnamed[0].items())
    else:
        pairs = list(zip(parameters[: len(unnamed)], unnamed, strict=True))
    pairs += [(keyword.arg, literal(keyword.value)) for keyword in node.keywords]
    arguments = dict(pairs)
    if len(arguments) < len(pairs) or None in arguments:
        raise ValueError("an argument is repeated or unpacked")
    return arguments


def offered_name(name: str, schemas: Schemas) -> str:
    """Less a vendor's namespace, and with the dots or hyphens that a syntax forbade put back."""
    bare = re.sub(r"\A(?:functions|default_api)\.", "", name)
    for spelling in (name, bare):
        if spelling in schemas:
            return spelling
    alike = [x for x in schemas if bare in (_as_identifier(x), re.sub(r"[^\w-]", "_", x))]
    return alike[0] if len(alike) == 1 else bare
