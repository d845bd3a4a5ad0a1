"""What the words around a place in a response say of it, in any of our languages."""

from typing import Literal

from measurand.answers.languages import LETTER, pattern
from measurand.answers.sentences import before

# Emphasis, quotes and LaTeX that may open an answer, and close one.
OPENERS = r"""(?:[\s*_`$"'(\[{]|\\(?:text\w*|math\w+|boxed)|\\)"""
CLOSERS = r"""[ *_`$"')\]}\\]{0,6}"""
_NEGATED = rf"""{{not}}(?: (?!{{but}})(?:{LETTER}|'){{1,20}}){{0,3}}[ *_`$"'(\[]{{0,6}}$"""
# A supposition reaches to the end of its sentence, or to a contrast.
_REACH = r"(?:(?!{so}|{hesitates}|, ?{but}| but\b)[^.!?;\n\u3002])*$"
_BETWEEN = (
    r"[ *_`$\"')\]}.\\]{0,4}(?:,? ?(?:(?P<either>{or}|/)|{and}|[&+;,\u3001\u30fb]))"
    r"(?: ?(?:{filler}|{option}))*[ *_`$\"'(\[{\\]{0,4}"
)


def denied(text: str, start: int, end: int) -> bool:
    """As in "it is not Lima" and "Lima is wrong"."""
    return negated(text, start) or called_wrong(text, end)


def negated(text: str, start: int) -> bool:
    return bool(pattern(_NEGATED).search(before(text, start)[-60:]))


def called_wrong(text: str, end: int) -> bool:
    return bool(pattern(CLOSERS + "{is_wrong}").match(text, end))


def called_right(text: str, end: int) -> bool:
    return bool(pattern(CLOSERS + r"\.?" + CLOSERS + "{is_right}").match(text, end))


def supposed(text: str, start: int) -> bool:
    """As in "many think that it is Lima" and "if it is hot, the answer is Lima"."""
    return bool(pattern("(?:{if}|{supposes})" + _REACH).search(before(text, start)))


def conditional(text: str, start: int) -> bool:
    return bool(pattern("{if}" + _REACH).search(before(text, start)))


def joint(text: str, end: int, start: int) -> Literal["or", "and"] | None:
    """How an answer that ends at `end` is joined to one at `start`. A comma counts as "and"."""
    joined = pattern(_BETWEEN).fullmatch(text, end, start) if start - end < 40 else None
    if joined is None:
        return None
    return "or" if joined["either"] else "and"
