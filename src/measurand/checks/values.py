"""A check's value and options, as its type needs them. A spreadsheet gives everything as text."""

import math
import re
from collections.abc import Mapping

import yaml

from measurand.core.checks import Check
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import shortened
from measurand.core.records import Item
from measurand.files.documents import PlainLoader

_VARIABLE = re.compile(r"\{\{\s*([^\W\d][^{}]*?)\s*\}\}")


def quoted(value: object) -> str:
    return repr(shortened(value, 60)) if isinstance(value, str) else shortened(repr(value), 60)


def allow_options(check: Check, *names: str) -> None:
    if extra := [name for name in check.options if name not in names]:
        if not names:
            raise UsageError(f"It takes no option {extra[0]!r}. Leave that out.")
        raise unknown("option", str(extra[0]), names)


def text_of(value: object, item: Item) -> str:
    """As in promptfoo, {{ name }} stands for the item's value of that name."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float) or value == "":
        raise UsageError(f"It needs a text as its value, and got {quoted(value)}.")
    known: Mapping[str, str] = {"question": item.question, **item.groups, **item.fields}

    def filled(variable: re.Match[str]) -> str:
        if not known.get(variable[1]):
            raise UsageError(f"The item has no value for {variable[0]}. Write the text itself.")
        return known[variable[1]]

    return _VARIABLE.sub(filled, str(value))


def number_of(value: object, what: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(str(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(f"Its {what} must be a number, and is {quoted(value)}.")
    return number


def structure_of(value: object) -> object:
    """A text is read as JSON or YAML."""
    if not isinstance(value, str):
        return value
    try:
        return yaml.load(value.expandtabs(2), PlainLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(getattr(error, "problem", error)).split())
        raise UsageError(f"{quoted(value)} is not valid JSON or YAML: {cause}.") from None
