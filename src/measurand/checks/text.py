"""Checks of a response's words: what it contains, equals or matches, and how long it is."""

import csv
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import regex

from measurand.answers.words import has_no_spaces
from measurand.checks.base import Outcome, Response, Test
from measurand.checks.json_values import equal_json
from measurand.checks.values import allow_options, number_of, quoted, structure_of, text_of
from measurand.core.checks import Check
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import counted, some
from measurand.core.records import Item

UNITS: dict[str, Callable[[str], int]] = {
    "words": lambda text: len(text.split()),
    "characters": len,
    "lines": lambda text: sum(bool(line.strip()) for line in text.splitlines()),
}
_RANGE = re.compile(r"(?P<min>\d+) *(?:-|\u2013|\.\.|to) *(?P<max>\d+)")
_BOUND = re.compile(r"(?P<side><=|>=) *(?P<limit>\d+)")


def _composed(text: str) -> str:
    """An accent is one character or two, and a line break too, by the program that wrote it."""
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n")


def contains(check: Check, item: Item) -> Test:
    """All six types, from contains to icontains-any."""
    allow_options(check)
    texts, needs_all = [check.value], not check.type.endswith("-any")
    if check.type.endswith(("-any", "-all")):
        texts = _listed(check.value)
    wanted = [text_of(text, item) for text in texts]

    def comparable(text: str) -> str:
        return _composed(text).casefold() if check.type.startswith("i") else _composed(text)

    def test(response: Response) -> Outcome:
        text = comparable(response.text)
        found = [part for part in wanted if comparable(part) in text]
        missing = [part for part in wanted if part not in found]
        if found and not (needs_all and missing):
            return Outcome(True, f"contains {some([*map(quoted, found)])}", is_final=True)
        return Outcome(False, f"lacks {some([*map(quoted, missing)])}")

    return test


def _listed(value: object) -> list[object]:
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        value = structure_of(value)
    if isinstance(value, str):
        rows = csv.reader(value.splitlines(), skipinitialspace=True)
        value = [cell.strip() for row in rows for cell in row if cell.strip()]
    if not (isinstance(value, Sequence) and value):
        raise UsageError(f"It needs a list of texts, as in 'red, blue', and got {quoted(value)}.")
    return list(value)


def starts_with(check: Check, item: Item) -> Test:
    allow_options(check)
    start = _composed(text_of(check.value, item))

    def test(response: Response) -> Outcome:
        text = _composed(response.text)
        if text.startswith(start):
            return Outcome(True, f"starts with {quoted(start)}", is_final=True)
        reason = f"does not start with {quoted(start)}"
        return Outcome(False, reason, is_final=not start.startswith(text))

    return test


def equals(check: Check, item: Item) -> Test:
    """A list or a mapping is held against the response as JSON."""
    allow_options(check)
    if isinstance(check.value, Mapping | list | tuple):
        return equal_json(check.value)
    wanted = _composed(text_of(check.value, item)).strip()

    def test(response: Response) -> Outcome:
        if _composed(response.text).strip() == wanted:
            return Outcome(True, f"is {quoted(wanted)}")
        return Outcome(False, f"is {quoted(response.text)}, not {quoted(wanted)}")

    return test


def matches(check: Check, item: Item) -> Test:
    allow_options(check)
    source = text_of(check.value, item)
    try:
        # Unlike `re`, it takes JavaScript's named groups, and lets other threads run.
        pattern = regex.compile(_composed(source))
    except (regex.error, RecursionError, OverflowError) as error:
        raise UsageError(f"{quoted(source)} is no regular expression: {error}.") from None

    def test(response: Response) -> Outcome:
        if found := pattern.search(_composed(response.text)):
            return Outcome(True, f"has {quoted(found[0])}, which matches {quoted(source)}")
        return Outcome(False, f"has no match for {quoted(source)}")

    return test


def length(check: Check, item: Item) -> Test:
    """Also word-count, and the types from min-words to max-lines."""
    side, _, unit = check.type.partition("-")
    if side in ("min", "max"):
        allow_options(check)
        limits: Mapping[str, object] = {side: check.value}
    else:
        allow_options(check, "min", "max", *(["unit"] if check.type == "length" else []))
        limits = {**_limits(check.value), **check.options}
        unit = str(limits.get("unit", "words"))
    if unit not in UNITS:
        raise unknown("unit", unit, UNITS)
    if extra := limits.keys() - {"min", "max", "unit"}:
        raise unknown("limit", str(min(extra)), ("min", "max"))
    least = number_of(limits["min"], "least length") if "min" in limits else 0
    most = number_of(limits["max"], "greatest length") if "max" in limits else math.inf
    if not (limits.keys() - {"unit"} and 0 <= least <= most):
        raise UsageError("It needs a length of 0 or more, or a range, as in 50, 10-50 or <=50.")

    def test(response: Response) -> Outcome:
        if unit == "words" and has_no_spaces(response.text):
            return Outcome(None, "its script has no spaces between words: limit the characters")
        count = UNITS[unit](_composed(response.text))
        has = f"has {counted(count, unit.removesuffix('s'))}"
        if count > most:
            return Outcome(False, f"{has}, more than {most:g}", is_final=True)
        if count < least:
            return Outcome(False, f"{has}, fewer than {least:g}")
        return Outcome(True, has, is_final=most == math.inf)

    return test


def _limits(value: object) -> Mapping[str, object]:
    if isinstance(value, str):
        if between := _RANGE.fullmatch(value):
            return between.groupdict()
        if bound := _BOUND.fullmatch(value):
            return {"max" if bound["side"] == "<=" else "min": bound["limit"]}
        value = structure_of(value)
    if value is None:
        return {}
    return value if isinstance(value, Mapping) else {"min": value, "max": value}
