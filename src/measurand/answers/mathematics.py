"""Read which expression a response gives as its answer, and compare expressions by value."""

import re
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from measurand.answers.number import read_number
from measurand.answers.old_cues import before, braced, declarations, denied, sentence_end, sentences
from measurand.answers.stated import Match, Stated, answered, nothing

SECONDS = 5
_DELIMITED = re.compile(
    r"(?<!\\)\$\$?((?:[^$\\]|\\.){1,300})\$\$?|\\\((.{1,300}?)\\\)|\\\[(.{1,300}?)\\\]", re.DOTALL
)
_PROSE = re.compile(r"(?<![\\{A-Za-z])(?!sqrt|sin|cos|tan|log|exp)[A-Za-z]{3,}")
_EARLIER_BOX = re.compile(r"\}[$\\)\s]{0,6}(,|,? ?and|,? ?or)[$\\(\s]{0,6}\\boxed ?$")
_STYLED_INTEGER = re.compile(r"\\(?:text\w*|math\w+)\{\(?(\d+)\)? ?\}")
_ALTERNATIVE = re.compile(r",? or ")


def read_math(text: str, question: str = "", *, cut_off: bool = False) -> Stated:
    for start, corrects in declarations(text):
        if inside := braced(text, start):
            if text[slice(*inside)].strip():
                return _boxed(text, inside)
        elif expression := _expression(text, start, unfinished=cut_off):
            span, end = expression
            if _ALTERNATIVE.match(text, end):
                return nothing("several-answers")
            if not corrects or sentence_end(text, end) == end:
                return answered("declared", span, text[slice(*span)].strip())
    start = len(text) - len(text.lstrip())
    expression = _expression(text, start, unfinished=cut_off)
    if expression and not text[expression[1] :].strip(" ."):
        return answered("opening", expression[0], text[slice(*expression[0])].strip())
    spans = list(sentences(text))
    closing = list(_DELIMITED.finditer(text, *spans[-1])) if spans and not cut_off else []
    if not closing:
        return read_number(text, question, cut_off=cut_off)
    last = closing[-1]
    ends_sentence = last.end() >= spans[-1][1]
    hedged = before(text, last.start()).endswith(" or ")
    if (ends_sentence or len(closing) == 1) and not hedged and not denied(text, *last.span()):
        return answered("closing", _inner(last), text[slice(*_inner(last))].strip())
    return nothing("several-answers")


def _inner(delimited: re.Match[str]) -> tuple[int, int]:
    return delimited.span(delimited.lastindex or 0)


def _expression(text: str, start: int, *, unfinished: bool) -> tuple[tuple[int, int], int] | None:
    """The mathematics that stands at `start`, and where it ends with its delimiters."""
    if delimited := _DELIMITED.match(text, start):
        return _inner(delimited), delimited.end()
    end = sentence_end(text, start)
    written = text[start:end].partition("</")[0].rstrip('*_`" ')
    if written.count("}") > written.count("{"):
        written = written.removesuffix("}").rstrip('" ')
    if not written or _PROSE.search(written) or " or " in written or written.count("$") % 2:
        return None
    return None if unfinished and end == len(text) else ((start, start + len(written)), end)


def _boxed(text: str, inside: tuple[int, int]) -> Stated:
    """Boxes joined by commas or "and" are one list of values; joined by "or", they are a hedge."""
    start, end = inside
    values = [text[start:end].strip()]
    while len(values) < 10 and (joined := _EARLIER_BOX.search(before(text, start - 1))):
        opening = text.rfind("\\boxed{", 0, start - len(joined[0]))
        earlier = braced(text, opening + len("\\boxed")) if opening >= 0 else None
        if earlier is None or earlier[1] != start - 1 - len(joined[0]):
            break
        start, value = earlier[0], text[slice(*earlier)].strip()
        if value not in values:
            if "or" in joined[1]:
                return nothing("several-answers")
            values.insert(0, value)
    return answered("boxed", (start, end), ", ".join(values))


def match_math(stated: str, keys: Sequence[str]) -> Match:
    return Match(any(same_math(stated, key) for key in keys))


def same_math(stated: str, expected: str) -> bool:
    """By math-verify, less its absolute tolerance, which would equate any two tiny values."""
    if "".join(stated.split()) == "".join(expected.split()):
        return True
    from math_verify import verify

    parsed, parsed_key = _parsed(stated), _parsed(expected)
    if not verify(parsed_key, parsed, timeout_seconds=_seconds()):
        return False
    try:
        a, b = complex(parsed[0]), complex(parsed_key[0])
    except (TypeError, ValueError, OverflowError):
        return True
    size = max(abs(a), abs(b))
    return size > 1e-3 or abs(a - b) <= 1e-5 * size


def _seconds() -> int | None:
    # math-verify times out by a signal, which only the main thread can take.
    return SECONDS if threading.current_thread() is threading.main_thread() else None


@lru_cache(maxsize=1024)
def _parsed(written: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    bare = re.sub(r"(?<!\\)\$", "", written)
    # In a text command, math-verify takes digits with a leading zero for a name.
    if styled := _STYLED_INTEGER.fullmatch(bare):
        bare = styled[1]
    return parse(f"$\\boxed{{{bare}}}$", [LatexExtractionConfig()], parsing_timeout=_seconds())
