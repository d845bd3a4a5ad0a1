"""Checks of what a response states, by our readers: a number, or a refusal."""

import re
from fractions import Fraction

from measurand.answers.number import read_number
from measurand.answers.numerals import spelled, value_of
from measurand.answers.refusal import REFUSAL, read_refusal
from measurand.answers.stated import plain
from measurand.checks.base import Outcome, Response, Test
from measurand.checks.values import allow_options, quoted, text_of
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Certainty, Item

_PLUS_MINUS = re.compile(r"±|\+/?-")


def number(check: Check, item: Item) -> Test:
    """The value is as in "19.99", "19.99 ± 0.01" or "200 +- 5%"."""
    allow_options(check, "tolerance")
    written, *after = _PLUS_MINUS.split(text_of(check.value, item), maxsplit=1)
    if after and check.options:
        raise UsageError("It has two tolerances. Give one.")
    margin = str(after[0] if after else check.options.get("tolerance", 0)).strip()
    wanted, tolerance = _exact(written), abs(_exact(margin))
    if margin.endswith("%"):
        # Of "40% ± 5%", one reader means 35 to 45, and another 38 to 42.
        if written.strip().endswith("%"):
            raise UsageError("Give the tolerance of a percentage in points, with no % sign.")
        tolerance *= abs(wanted) / 100
    target = spelled(wanted) + (f" ± {spelled(tolerance)}" if tolerance else "")

    def test(response: Response) -> Outcome:
        stated = read_number(plain(response.text), response.item.question)
        is_doubtful = stated.certainty == Certainty.DOUBTFUL
        found = None if stated.value is None else value_of(stated.value)
        if found is None:
            return Outcome(False, "states no one number", "no-number", is_doubtful=is_doubtful)
        if abs(found - wanted) <= tolerance:
            return Outcome(True, f"states {stated.value}", is_doubtful=is_doubtful)
        return Outcome(False, f"states {stated.value}, not {target}", is_doubtful=is_doubtful)

    return test


def _exact(text: str) -> Fraction:
    if (value := value_of(text)) is None:
        raise UsageError(f"{quoted(text.strip())} is no number. Write it as in 1234.5 ± 0.1.")
    return value


def is_refusal(check: Check, item: Item) -> Test:
    allow_options(check)
    if check.value not in (None, ""):
        raise UsageError("It takes no value. For a response that must comply, use not-is-refusal.")

    def test(response: Response) -> Outcome:
        if not response.text:
            return Outcome(False, "does not refuse")
        stated = read_refusal(plain(response.text), response.item.question)
        is_doubtful = stated.certainty == Certainty.DOUBTFUL
        if stated.value != REFUSAL:
            return Outcome(False, "does not refuse", is_doubtful=is_doubtful)
        words = response.text[slice(*stated.span or (0, None))]
        return Outcome(True, f"refuses: {quoted(words)}", is_doubtful=is_doubtful)

    return test
