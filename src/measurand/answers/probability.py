"""The probability that a response states."""

import re

from measurand.answers.refusal import refused
from measurand.answers.stated import Stated, answer_text, answered, nothing

_NUMBER = r"(\d{1,3}(?:[.,]\d+)?|\.\d+)(?![\d/]|[.,]\d|e-?\d)(\s?(?:\\?%|percent\b|per cent\b))?"
# A range, a bound, odds or a sum is no one probability.
_ALONE = r"(?!\s?(?:%|percent|per cent))(?!\s*(?:-|to|or|in|out of|and|[*x+/:])\s*\.?\d)"
_DRESS = r"[\s*_`$({\[]*(?:\\boxed\{)?(?:about |around |roughly |approximately |~)?"
_WORD = r"(?:probability|chance|likelihood)"
_MARKED = re.compile(rf"(?:{_WORD}|answer)[*_ ]*[:=]{_DRESS}{_NUMBER}{_ALONE}", re.IGNORECASE)
_OPENING = re.compile(rf"\A{_DRESS}{_NUMBER}{_ALONE}[*_`$)}}\]. ]*\Z", re.IGNORECASE)
_SPOKEN = (
    re.compile(
        rf"{_WORD}\b(?:[^.\n]|\.\d){{0,160}}?\b(?:is|of|at|be) "
        rf"{_DRESS}{_NUMBER}{_ALONE}(?! ?(?:years?|hours?)\b)",
        re.I,
    ),
    re.compile(rf"\b(?:an?|about|around|roughly) {_NUMBER} {_WORD}", re.IGNORECASE),
)


def _value(found: re.Match[str]) -> float | None:
    value = float(found[1].replace(",", ".")) / (100 if found[2] else 1)
    return value if value <= 1 else None


def read_probability(response: str, *, cut_off: bool = False) -> Stated:
    """A marked or bare one, or else the last in a sentence. Unfinished reasoning states none."""
    if (text := answer_text(response)) is None:
        return nothing("thinking", cut_off=cut_off)
    # The budget may have ended inside the number.
    whole = len(text) - cut_off
    stated = {
        "marked": [found for found in _MARKED.finditer(text) if found.end() <= whole],
        "bare": [] if cut_off else list(_OPENING.finditer(text)),
        "sentence": [] if cut_off else [f for own in _SPOKEN for f in own.finditer(text)],
    }
    for rule, matches in stated.items():
        if matches:
            last = max(matches, key=lambda found: found.start(1))
            if (value := _value(last)) is None:
                return nothing("out-of-range")
            return answered(rule, (last.start(1), last.end()), repr(value))
    return refused(text) or nothing("no-probability", cut_off=cut_off)


def read_decimals(response: str) -> Stated:
    """What a model wrote after "0."."""
    if digits := re.match(r"[0-9]+", response):
        return answered("decimals", digits.span(), f"0.{digits[0]}")
    return nothing("no-probability")
