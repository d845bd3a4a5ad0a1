"""The bounds of a sentence, and of a pair of braces.

Every look around a place is of bounded length, which keeps reading linear in a response's length.
"""

import re
from collections.abc import Iterator

from measurand.answers.languages import UNSPACED

Span = tuple[int, int]
REACH = 120
MOST_BOXED = 500
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!Mrs)[.!?][*_"')]{0,3}(?=\s|$)"""
    rf"|[\n\u3002\u0964]|[!?](?=[{UNSPACED}])"
)
_BRACE = re.compile(r"\\.|[{}]")


def before(text: str, index: int) -> str:
    return text[max(0, index - REACH) : index]


def sentence_end(text: str, start: int) -> int:
    """The end of the sentence that runs from `start`, before its full stop."""
    limit = min(len(text), start + 4 * REACH)
    full_stop = _SENTENCE_END.search(text, start, limit)
    return full_stop.start() if full_stop else limit


def sentences(text: str, start: int = 0) -> Iterator[Span]:
    for full_stop in _SENTENCE_END.finditer(text, start):
        if text[start : full_stop.start()].strip():
            yield start, full_stop.start()
        start = full_stop.end()
    if text[start:].strip():
        yield start, len(text)


def braced(text: str, opening: int) -> Span | None:
    """The span inside the brace at `opening`, if there is one and it closes."""
    depth = 0
    if text.startswith("{", opening):
        for mark in _BRACE.finditer(text, opening, opening + MOST_BOXED):
            depth += {"{": 1, "}": -1}.get(mark[0], 0)
            if not depth:
                return opening + 1, mark.start()
    return None
