"""A recorded call as a line to type, for a result that says what to run next."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from measurand.core.settings import InMemory, flag
from measurand.session.parameters import IN_MEMORY

_POSITIONAL = ("task", "tasks")
_WITH_COMMAS = ("readout", "factors", "think_tags", "tolerance", "fail_on")


def command_line(call: Mapping[str, Any], **changes: Any) -> str | None:
    """A change to None leaves a flag out. None if the call holds what only Python can give."""
    values = {**call["arguments"], **call["settings"], **changes}
    words = ["measurand", *call["command"].split()]
    for name, value in values.items():
        if value == IN_MEMORY or str(value).startswith(InMemory.PREFIX):
            return None
        if name in _POSITIONAL:
            words += value if isinstance(value, list) else [value]
        elif value is not None and not (value is False and name in call["arguments"]):
            words += _flags(name, value)
    return shlex.join(words)


def _flags(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag(name if value else f"no_{name}")
        return
    if name in _WITH_COMMAS and not isinstance(value, str):
        value = ",".join(value)
    elif name == "price":
        value = [f"{payee}={_price_text(price)}" for payee, price in value.items()]
    elif name == "http_header":
        value = [f"{header}: {mask}" for header, mask in value.items()]
    elif name == "template_arg":
        value = [f"{key}={_text(x)}" for key, x in value.items()]
    for each in value if isinstance(value, list | tuple) else [value]:
        yield from ("-m" if name == "model" else flag(name), _text(each))


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _price_text(price: Mapping[str, float | None]) -> str:
    by_token = [f"{price[x]:g}" for x in ("input", "output", "cached") if price.get(x) is not None]
    by_request = "" if price.get("request") is None else f"{price['request']:g}/request"
    return "+".join(filter(None, ["/".join(by_token), by_request]))
