"""Fill the {{placeholders}} and ${VARIABLES} of a body. It stays a tree of values, never text."""

import re
from collections.abc import Mapping
from typing import Any

from measurand.core.secrets import texts_in

SLOT = re.compile(r"\{\{\s*(.*?)\s*\}\}|\$\{(\w+)\}")
# Those that stand for text, and so may be part of a longer one.
TEXTS = ("message", "system", "session", "content")
IN_BODY = (
    *("message", "messages", "history", "system", "tools", "session"),
    *("temperature", "top_p", "seed", "max_tokens"),
)


def placeholders(template: Any) -> set[str]:
    return {x[1] for _, text in texts_in(template) for x in SLOT.finditer(text) if x[2] is None}


def variables(template: Any) -> set[str]:
    return {x[2] for _, text in texts_in(template) for x in SLOT.finditer(text) if x[2]}


def filled(template: Any, values: Mapping[str, Any], environment: Mapping[str, str]) -> Any:
    """An entry whose placeholder has no value is left out.

    In one pass, so that a user's text that looks like a placeholder or a variable stays text.
    """

    def whole(part: Any) -> str | None:
        slots = list(SLOT.finditer(part)) if isinstance(part, str) else []
        return slots[0][1] if slots and slots[0][0] == part else None

    def has_value(part: Any) -> bool:
        return (name := whole(part)) is None or values[name] is not None

    def fill(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {key: fill(value) for key, value in part.items() if has_value(value)}
        if isinstance(part, list):
            return [fill(value) for value in part if has_value(value)]
        if name := whole(part):
            return values[name]
        if isinstance(part, str):
            return SLOT.sub(lambda x: environment[x[2]] if x[2] else values[x[1]] or "", part)
        return part

    return fill(template)
