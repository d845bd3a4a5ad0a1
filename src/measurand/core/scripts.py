"""An item's script, as plain JSON values: its earlier and later turns, its tools and its checks.

It is what a data hash and the observations hold. A part is left out while it is empty, and a
Python function is held by its name alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from measurand.core.checks import Check
from measurand.core.records import Item, as_dicts
from measurand.core.tools import Tool

IN_MEMORY = "in_memory"


def script_of(item: Item) -> dict[str, Any]:
    if not (item.history or item.follow_ups or item.tools or item.checks or item.paraphrases):
        return {}
    return _if_set(
        history=as_dicts(item.history),
        follow_ups=[_turn(turn) for turn in item.follow_ups],
        tools=[_tool(tool) for tool in item.tools],
        checks=[_check(check) for check in item.checks],
        paraphrases=list(item.paraphrases),
    )


def with_script(item: Item, script: Mapping[str, Any]) -> Item:
    """The inverse of `script_of`, but that a function stays `{"in_memory": NAME}`."""
    return replace(
        item,
        history=script.get("history", ()),
        follow_ups=tuple(
            with_script(
                Item("", x["question"], answers=x["answers"], kind=x["kind"], fields=x["fields"]), x
            )
            for x in script.get("follow_ups", ())
        ),
        tools=tuple(Tool(**tool) for tool in script.get("tools", ())),
        checks=tuple(Check(**check) for check in script.get("checks", ())),
        paraphrases=script.get("paraphrases", ()),
    )


def _turn(turn: Item) -> dict[str, Any]:
    asked = {"question": turn.question, "answers": turn.answers, "kind": turn.kind}
    return {**asked, "fields": turn.fields, **script_of(turn)}


def _tool(tool: Tool) -> dict[str, Any]:
    offered = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return offered | _if_set(result=_stored(tool.result), results=list(tool.results))


def _check(check: Check) -> dict[str, Any]:
    asked = {"type": check.type, "value": _stored(check.value)}
    return asked | _if_set(name=check.name, options=dict(check.options))


def _stored(value: object) -> object:
    if callable(value):
        return {IN_MEMORY: getattr(value, "__qualname__", type(value).__name__)}
    return value


def _if_set(**parts: object) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part}
