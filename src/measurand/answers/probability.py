"""Read the probability that a response states."""

import re

from measurand.answers.refusal import refused
from measurand.answers.stated import UNFINISHED_THINKING, Stated, answer_text, answered, nothing

_NUMBER = r"(\d{1,3}(?:[.,]\d+)?|\.\d+)(?![\d/]|[.,]\d|e-?\d)( ?(?:\\?%|percent\b|per cent\b))?"
# A range, a bound, odds or a sum is no one probability.
_ALONE = r"(?! ?(?:%|percent|per cent))(?! *(?:-|to|or|in|out of|and|[*x+/:]) *\.?\d)"
_LEAD_IN = r"[ \t*_`$({\[]*(?:\\boxed\{)?(?:about |around |roughly |approximately |~)?"
_CLOSE = r"[*_`$)}\]. ]*"
_WORD = r"(?:probability|chance|likelihood)"
# On the next line a number must stand alone, or it may be a list's.
_AFTER_MARK = rf"[*_ ]*[:=](?:[* ]*\n\s*(?=[^\s]+ ?%?$))?{_LEAD_IN}{_NUMBER}{_ALONE}"
# In prose, a whole number before a word counts something else.
_NO_COUNT = r"(?:(?<=\.\d)|(?<=\.\d\d)|(?<=\.\d{3})|(?<=%)|(?<=cent)|(?! ?\w))"
_RULES = {
    "marked": [rf"^[*_# -]*(?:final )?{_WORD}{_AFTER_MARK}"],
    "sentence": [
        rf"{_WORD}{_AFTER_MARK}",
        rf"{_WORD}\b(?:[^.,\n]|[.,]\d){{0,160}}?\b(?:is|of|at|be) "
        rf"{_LEAD_IN}{_NUMBER}{_ALONE}{_NO_COUNT}",
        rf"\b(?:an?|about|around|roughly) {_NUMBER} {_WORD}[^.,\n]{{0,80}}",
    ],
    "bare": [rf"(?:\A|^[*_ ]*answer[*_ ]*:){_LEAD_IN}{_NUMBER}{_ALONE}{_CLOSE}\Z"],
}
_PATTERNS = {
    rule: [re.compile(pattern, re.IGNORECASE | re.MULTILINE) for pattern in patterns]
    for rule, patterns in _RULES.items()
}
# The probability of no is not the one that was asked for, and may not be its complement.
_NEGATED = re.compile(r"\b(?:no|not|never)\b|n't\b", re.IGNORECASE)


def read_probability(response: str, *, cut_off: bool = False) -> Stated:
    """The last on a line of its own, or else in a sentence. Unfinished reasoning states none."""
    if (text := answer_text(response)) is None:
        return UNFINISHED_THINKING
    # The budget may have ended inside a number that ends the text.
    rules, sure_end = (["marked"], len(text) - 1) if cut_off else (list(_PATTERNS), len(text))
    for rule in rules:
        matches = (match for pattern in _PATTERNS[rule] for match in pattern.finditer(text))
        if whole := [match for match in matches if match.end() <= sure_end]:
            last = max(whole, key=lambda match: match.start(1))
            value = float(last[1].replace(",", ".")) / (100 if last[2] else 1)
            if value > 1 or _NEGATED.search(last[0]):
                return nothing("out-of-range" if value > 1 else "negated")
            return answered(rule, (last.start(1), last.end(last.lastindex or 1)), repr(value))
    return refused(text) or nothing("no-probability", cut_off=cut_off)


def read_decimals(response: str) -> Stated:
    """What a model wrote after "0."."""
    if digits := re.match(r"[0-9]+", response):
        return answered("decimals", digits.span(), f"0.{digits[0]}")
    return nothing("no-probability")
