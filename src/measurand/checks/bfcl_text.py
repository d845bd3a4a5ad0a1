"""Calls in Python's syntax, read as BFCL reads them. Nothing is executed.

It is stricter than `answers.tool_calls` about where a call may stand, and takes no argument that
lacks a name.
"""

import ast
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from types import EllipsisType
from typing import Any

from measurand.answers.call_syntax import dotted_name, expression, literal
from measurand.checks.calls_pairing import Made

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}


def decoded(text: str, *, as_in_2024: bool) -> list[Made]:
    """The whole reply must be the list, with or without its brackets. "```python" spoils it.

    In August 2024 some models' decoders let prose follow the list, and one call with no named
    argument made the whole reply count as no call.
    """
    whole = text.strip("`\n ")
    spellings = [f"[{whole.removeprefix('[')}{'' if whole.endswith(']') else ']'}"]
    if as_in_2024 and whole.startswith("["):
        spellings.append(whole[: whole.rfind("]") + 1])
    for node in map(expression, spellings):
        if isinstance(node, ast.List) and all(isinstance(x, ast.Call) for x in node.elts):
            with suppress(ValueError, TypeError, ArithmeticError, RecursionError):
                made = [_made(call) for call in node.elts if isinstance(call, ast.Call)]
                return [] if as_in_2024 and not all(x.arguments for x in made) else made
    return []


def _made(call: ast.Call) -> Made:
    return Made(dotted_name(call.func), {str(x.arg): _value(x.value) for x in call.keywords})


def _value(node: ast.expr) -> Any:
    match node:
        # A variable stands for its name, even if that is JSON's true.
        case ast.Name() | ast.Subscript() | ast.Call() | ast.Constant(value=EllipsisType()):
            return ast.unparse(node)
        case ast.List(elts=parts):
            return [_value(part) for part in parts]
        case ast.Tuple(elts=parts):
            return tuple(map(_value, parts))
        case ast.Dict(keys, values) if None not in keys:
            return dict(zip(map(_value, filter(None, keys)), map(_value, values), strict=True))
    return literal(node, _computed)


def _computed(node: ast.expr) -> float:
    """Arithmetic on numbers, as in 1/6. A result beyond the range of a float raises."""
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        operands = [literal(side, _computed) for side in (node.left, node.right)]
        operation = _ARITHMETIC[type(node.op)]
        if all(isinstance(x, int | float) for x in operands) and math.isfinite(
            operation(*map(float, operands))
        ):
            result: float = operation(*operands)
            return result
    raise ValueError("it is no arithmetic on numbers")
