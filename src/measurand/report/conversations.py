"""Turns, tool calls and checks, as columns of the item browser. conversation.js reads them."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from measurand.checks.registry import split_type
from measurand.core.scripts import IN_MEMORY
from measurand.runs.checking import CUT_OFF

_HAPPENED = ("turns", "steps", "tool_calls", "retrieved")
_EXPECT_CALLS = ("calls", "bfcl")
_OUTCOMES = pl.List(pl.Struct({"passed": pl.Boolean, "cause": pl.String}))
_RESULT = pl.element().struct
HAS_UNMADE_CHECK = (
    pl.col("checks")
    .str.json_decode(_OUTCOMES)
    .list.eval(_RESULT["passed"].is_null() & (_RESULT["cause"] != CUT_OFF))
    .list.any()
)


def conversation_columns(table: pl.DataFrame) -> dict[str, pl.Expr]:
    """What was planned is apart from what happened, so that a page holds it once for an item."""
    has_happened = pl.any_horizontal(pl.col(_HAPPENED).is_not_null())
    return {
        "plan": _of_each(table["script"], _plan),
        "happened": pl.when(has_happened).then(pl.struct(_HAPPENED).struct.json_encode()),
        "checks": pl.col("checks"),
        "seconds": pl.col("seconds")
        .list.eval(pl.element().round(3).cast(pl.String))
        .list.join(","),
    }


def _of_each(column: pl.Series, shape: Callable[[Any], object]) -> pl.Expr:
    distinct = column.drop_nulls().unique().to_list()
    shaped = pl.Series([_text(shape(json.loads(value))) for value in distinct], dtype=pl.String)
    return pl.col(column.name).replace(pl.Series(distinct, dtype=pl.String), shaped)


def _plan(script: Mapping[str, Any]) -> dict[str, Any]:
    """Values become text here, since JavaScript would round a long number and drop a ".0"."""
    return {
        "history": script.get("history", []),
        "turns": [_turn(turn) for turn in (script, *script.get("follow_ups", ()))],
        "tools": [
            [tool["name"], tool["description"], _text(tool["parameters"])]
            for tool in script.get("tools", ())
        ],
    }


def _turn(turn: Mapping[str, Any]) -> dict[str, Any]:
    """`expected` is None if no check says which calls to make."""
    checks, expected = [], None
    for check in turn.get("checks", ()):
        kind, is_negated = split_type(check["type"])
        value = check["value"]
        if kind in _EXPECT_CALLS and not is_negated:
            listed = value if isinstance(value, list) else [value]
            expected = [*(expected or ()), *map(_expected_call, filter(None, listed))]
            value = None
        if isinstance(value, dict) and IN_MEMORY in value:
            value = value[IN_MEMORY]
        options = _text(check["options"]) if "options" in check and value is not None else ""
        wants = " ".join(filter(None, ["" if value is None else _text(value), options]))
        checks.append({"name": check.get("name") or check["type"], "wants": wants})
    return {"question": turn.get("question"), "checks": checks, "expected": expected}


def _expected_call(call: object) -> tuple[str, str]:
    """Its name and its arguments, or else the words that it was written in."""
    if isinstance(call, dict):
        named = call["function"] if isinstance(call.get("function"), dict) else call
        if isinstance(named.get("name"), str):
            return named["name"], _text(named.get("arguments", ""))
        if len(named) == 1:
            ((name, arguments),) = named.items()
            return name, _text(arguments)
    return "", _text(call)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
