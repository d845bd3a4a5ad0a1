"""Read which number a response gives as its answer. When unsure, say so: never guess."""

import re
from collections.abc import Sequence

from measurand.answers.numerals import Numeral, in_digits, in_words, spelled
from measurand.answers.old_cues import REACH, before, declarations, denied, sentence_end, sentences
from measurand.answers.refusal import refused
from measurand.answers.stated import Stated, answered, nothing

_MARKUP = r"[\s*_`$\"'(\[{~≈]|\\(?:text\w*|math\w+|boxed|approx|[(\[])"
_LEADS_IN = re.compile(
    rf"(?:{_MARKUP}|[a-z] ?=|\b(?:about|approximately|roughly|exactly|just|therefore|indeed|simply"
    r"|still|clearly|probably|actually|equal to)\b)*",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r", |;| \((?![-\d])| (?:because|since|as|which|so)\b|</|\",")
_RESULT = re.compile(rf"(?:[=≈]|\\approx|\bequals)(?:{_MARKUP}|<<[^>]*>>)*$")
# After a number: it is one of several, or part of something larger, such as 3:30 or 2^10.
_GOES_ON = re.compile(
    r"[%*$})]{0,3}(?:(?: [a-z]+)?,? or (?:maybe |perhaps |possibly )?| to |,|:| ?[-+*/^\u00d7] ?)"
    r"[*$\\{(]{0,3}(?:boxed\{)?-?\d"
)
_FOLLOWS_OTHER = re.compile(
    r"\d[%*$}]{0,3}(?:(?: [a-z]+)?,? or (?:maybe |perhaps |possibly )?|[-,:])[*$]{0,3}"
    r"(?:\\boxed\{)?$|\bbetween \$?[\d.,]+ and $|\\sqrt\{?$"
)
_ASIDE = re.compile(
    r"\W{0,9}(?:(?:let me|let's|we can|to) )?(?:double[- ])?"
    r"(?:check|checking|verify|verifying|verification|confirm|note)\b",
    re.IGNORECASE,
)
_NUMBERING = re.compile(r"(?:^|\n)[ *#]*(?:step )?$|\bstep $", re.IGNORECASE)
_UNIT = re.compile(r"[ *_`$%.)\]}\\]*(?:[A-Za-z]+[.*]*)?")


def read_number(text: str, question: str = "", *, cut_off: bool = False) -> Stated:
    """The question's own numbers are passed over where a closing sentence holds several."""
    # The budget may have ended inside a number.
    sure_end = len(text.rstrip("0123456789,")) if cut_off else len(text)
    last_equals, begin = text.rfind("="), 0
    for start, corrects in declarations(text):
        declared = _declared(text, start, last_equals, corrects)
        if declared and declared.end <= sure_end:
            return _stated(text, "declared", declared)
        if not corrects and not begin and re.search(r"\d", text[start : start + REACH]):
            begin = start
    if opening := _opening(text, sure_end):
        return _stated(text, "opening", opening)
    if refusal := refused(text):
        return refusal
    if cut_off:
        return nothing("no-number", cut_off=True)
    closing = _closing(text, begin)
    chosen = _narrowed(text, closing, question)
    if len({numeral.value for numeral in chosen}) == 1:
        return _stated(text, "closing", chosen[-1])
    return nothing("several-numbers" if closing else "no-number")


def _stated(text: str, rule: str, numeral: Numeral) -> Stated:
    if _GOES_ON.match(text, numeral.end) or _FOLLOWS_OTHER.search(before(text, numeral.start)):
        return nothing("several-numbers")
    return answered(rule, (numeral.start, numeral.end), spelled(numeral.value))


def _declared(text: str, start: int, last_equals: int, corrects: bool) -> Numeral | None:
    """The number that follows at once, or the result of the sum that does."""
    end = sentence_end(text, start)
    if clause := _CLAUSE_END.search(text, start, end):
        end = clause.start()
    numerals = list(in_digits(text, start, end)) or list(in_words(text, start, end))
    if not numerals or not _LEADS_IN.fullmatch(text, start, min(numerals[0].start, start + 40)):
        return None
    first = numerals[0]
    if "=" not in text[first.end : end]:
        # "Wait, 3 of them are red" goes on with the working.
        return None if corrects and not _UNIT.fullmatch(text, first.end, end) else first
    results = [numeral for numeral in numerals if _RESULT.search(before(text, numeral.start))]
    # With more sums to come, this one only opens the working.
    return results[-1] if results and last_equals < end and not corrects else None


def _opening(text: str, sure_end: int) -> Numeral | None:
    """A first line, or first sentence, that is a number and at most a unit."""
    start = len(text) - len(text.lstrip())
    end = sentence_end(text, start)
    first = next(in_digits(text, start, end), None)
    if first is None or first.end > sure_end or not _LEADS_IN.fullmatch(text, start, first.start):
        return None
    opens_list = text[start : end + 2] == "1. " and ("\n2." in text or "=" in text)
    return first if _UNIT.fullmatch(text, first.end, end) and not opens_list else None


def _closing(text: str, begin: int) -> list[Numeral]:
    """The numbers of the last sentence that asserts any."""
    spans = [span for span in sentences(text, begin) if not text.startswith("?", span[1])]
    for find in (in_digits, in_words):
        for start, end in reversed(spans):
            numerals = [n for n in find(text, start, end) if not _is_numbering(text, n)]
            if numerals and not _ASIDE.match(text, start):
                return [n for n in numerals if not denied(text, n.start, n.end)]
    return []


def _is_numbering(text: str, numeral: Numeral) -> bool:
    marked = text.startswith((". ", ") ", ":"), numeral.end)
    return marked and bool(_NUMBERING.search(before(text, numeral.start)))


def _narrowed(text: str, numerals: Sequence[Numeral], question: str) -> Sequence[Numeral]:
    if len({numeral.value for numeral in numerals}) < 2:
        return numerals
    if bold := [n for n in numerals if before(text, n.start).endswith((" **", "\n**"))]:
        return bold
    if results := [n for n in numerals if _RESULT.search(before(text, n.start))]:
        return results[-1:]
    given = {numeral.value for find in (in_digits, in_words) for numeral in find(question)}
    return [numeral for numeral in numerals if numeral.value not in given]
