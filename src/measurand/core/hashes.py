"""The hashes that users store, and the plain values that they are taken of.

Each record is written out field by field, so that a new field changes no stored hash. One that
can change a reply must join its serialiser here, and be left out while it has its default.
"""

import hashlib
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_json

from measurand.core.records import Context, Item, Message
from measurand.core.scripts import script_of


def digest(*parts: object) -> str:
    """Of plain JSON values, and never of a record. The order of a dict's keys counts."""
    return hashlib.sha256(to_json(parts)).hexdigest()


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def context_as_pairs(context: Context) -> str | list[tuple[object, ...]]:
    """As cache keys and the seeds of samples hold it."""
    if isinstance(context, str):
        return context
    return [(turn.role, turn.content, *_of_tools(turn)) for turn in context]


def _of_tools(turn: Message) -> tuple[object, ...]:
    if not (turn.tool_calls or turn.tool_call_id):
        return ()
    return [(call.name, call.arguments, call.id) for call in turn.tool_calls], turn.tool_call_id


def context_as_objects(context: Context) -> str | list[dict[str, str]]:
    """As a frozen gate holds it."""
    if isinstance(context, str):
        return context
    return [{"role": turn.role, "content": turn.content} for turn in context]


def item_as_object(item: Item) -> dict[str, object]:
    """As a task's data hash holds it. Paraphrases are left out, since no score rests on them."""
    return {
        "id": item.id,
        "question": item.question,
        "options": item.options,
        "target": item.target,
        "groups": item.groups,
        "answers": item.answers,
        "kind": item.kind,
        "solution": item.solution,
        "fields": item.fields,
        **script_of(replace(item, paraphrases=()) if item.paraphrases else item),
    }
