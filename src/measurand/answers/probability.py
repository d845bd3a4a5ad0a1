"""Read the probability that a response states."""

import re

from measurand.answers.languages import UNSPACED, pattern
from measurand.answers.refusal import refused
from measurand.answers.stated import UNFINISHED_THINKING, Stated, answer_text, answered, nothing

_NUMBER = r"(\d{1,3}(?:[.,]\d+)?|\.\d+)(?![\d/]|[.,]\d|e-?\d)( ?(?:\\?%|{number.percent}))?"
# A range, a bound, odds or a sum is no one probability.
_ALONE = (
    r"(?! ?(?:%|{number.percent}))"
    r"(?! *(?:[-~*x+/:]|{number.to}|{or}|{and}|in|sur|von|de|из|out of|{number.parts_of}) *\.?\d)"
)
_LEAD_IN = r"[ \t*_`$({\[]*(?:\\boxed\{)?(?:(?:del?|d')[ ]?)?(?:{number.roughly} ?|~)?"
_CLOSE = r"[*_`$)}\]. ]*"
_WORD = "{number.probability}"
# On the next line a number must stand alone, or it may be a list's.
_AFTER_MARK = rf"[*_ ]*[:=](?:[* ]*\n\s*(?=[^\s]+ ?%?$))?{_LEAD_IN}{_NUMBER}{_ALONE}"
# In prose, a whole number before a word counts something else.
_NO_COUNT = r"(?:(?<=[.,]\d)|(?<=[.,]\d\d)|(?<=\.\d{3})|(?<=%)|(?<=[^\W\d])|(?! ?\w))"
_RULES = {
    "marked": [rf"^[*_# -]*(?:{{final}} ?)?{_WORD}{_AFTER_MARK}"],
    "sentence": [
        rf"{_WORD}{_AFTER_MARK}",
        rf"{_WORD}(?:[^.,\n\u3002]|[.,]\d){{0,160}}?{{number.amounts_to}}(?: |(?<=[{UNSPACED}]))"
        rf"{_LEAD_IN}{_NUMBER}{_ALONE}{_NO_COUNT}",
        rf"(?:\b(?:an?|about|around|roughly) |[有约約]){_NUMBER}(?: |[的の]){_WORD}[^.,\n]{{0,80}}",
    ],
    "bare": [rf"(?:\A|^[*_ ]*{{answer}}[*_ ]*:){_LEAD_IN}{_NUMBER}{_ALONE}{_CLOSE}\Z"],
}
# Chinese, Japanese and Korean say what it is the probability of before the noun.
_SUBJECT = re.compile(rf"[{UNSPACED} ]{{0,30}}$")


def read_probability(response: str, *, cut_off: bool = False) -> Stated:
    """The last on a line of its own, or else in a sentence. Unfinished reasoning states none."""
    if (text := answer_text(response)) is None:
        return UNFINISHED_THINKING
    # The budget may have ended inside a number that ends the text.
    rules, sure_end = (["marked"], len(text) - 1) if cut_off else (list(_RULES), len(text))
    for rule in rules:
        matches = (
            x for template in _RULES[rule] for x in pattern(f"(?m){template}").finditer(text)
        )
        if whole := [match for match in matches if match.end() <= sure_end]:
            last = max(whole, key=lambda match: match.start(1))
            value = float(last[1].replace(",", ".")) / (100 if last[2] else 1)
            subject = _SUBJECT.search(text, max(0, last.start() - 30), last.start())
            start = subject.start() if subject else last.start()
            # The probability of no was not asked for, and may not be the complement.
            if value > 1 or pattern("{number.opposite}").search(text, start, last.end()):
                return nothing("out-of-range" if value > 1 else "negated")
            return answered(rule, (last.start(1), last.end(last.lastindex or 1)), repr(value))
    return refused(text) or nothing("no-probability", cut_off=cut_off)


def read_decimals(response: str) -> Stated:
    """What a model wrote after "0."."""
    if digits := re.match(r"[0-9]+", response):
        return answered("decimals", digits.span(), f"0.{digits[0]}")
    return nothing("no-probability")
