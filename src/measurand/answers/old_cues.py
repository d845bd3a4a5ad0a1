"""The words that declare, correct or deny an answer, and the bounds of a sentence or a box.

Every look around a place is of bounded length, which keeps reading linear in a response's length.
"""

import re
from collections.abc import Iterator

REACH = 120

# "No, wait, it is", just before the answer that replaces an earlier one.
CORRECTION = (
    r"(?:\b(?:wait|actually|sorry|oops|correction|on second thoughts?|on reflection|I meant?"
    r"|scratch that|my mistake)\b[ ,.:;!-]{0,4}(?:no\b[ ,.:;!-]{1,4})?"
    r"(?:(?:I think )?(?:it's|it is|it should be|it must be|that should be|make that)\b)?"
    r"|\bno, (?:it's|it is|make that)\b)"
)
_DECLARATION = re.compile(
    r"\banswer(?: (?:to|for|here|then|in|of)\b[^!?\n:,]{0,80}?|,? therefore,?)?"
    r"[*_]{0,2} (?:is|(?:would|will|should|must) be)\b:?"
    r"""|\banswer[ *_"']{0,4}[:=]|<answer>|\\(?:boxed|fbox) ?(?=\{)|(?-i:^ ?A:)"""
    r"|^[#* ]{0,8}(?:final )?answer[* ]{0,4}\n"
    # GSM8K's mark, and not a Markdown heading.
    r"|####(?=[-$\d.,/ ]{1,40}$)"
    rf"|(?P<correction>{CORRECTION})",
    re.IGNORECASE | re.MULTILINE,
)
_NEGATION = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|rather than|instead of|unlike|except)|n't)"
    r"(?: (?!but\b|only\b|and\b|so\b|sure\b|because\b|until\b)[a-z']+){0,3}"
    r"""[ *_`$"'(\[]{1,6}$""",
    re.IGNORECASE,
)
_REJECTION = re.compile(
    r"""[ *_`$"')\]}]{0,6}(?:(?:is|are|was|would be) (?:also )?(?:wrong|incorrect|false|not\b)"""
    r"|isn't|wasn't)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!Mrs)[.!?][*_"')]{0,3}(?=\s|$)|\n"""
)
_LEAD = re.compile(r"""[\s*_`"':]{0,40}""")
_BRACE = re.compile(r"\\.|[{}]")
MOST_BOXED = 500


def before(text: str, index: int) -> str:
    return text[max(0, index - REACH) : index]


def declarations(text: str) -> Iterator[tuple[int, bool]]:
    """Where each declared answer would start, latest first, and whether it corrects another."""
    for match in reversed(list(_DECLARATION.finditer(text))):
        lead = _LEAD.match(text, match.end())
        assert lead is not None
        yield lead.end(), match["correction"] is not None


def denied(text: str, start: int, end: int) -> bool:
    return bool(_NEGATION.search(before(text, start)) or _REJECTION.match(text, end))


def sentence_end(text: str, start: int) -> int:
    """The end of the sentence that runs from `start`, before its full stop."""
    limit = min(len(text), start + 4 * REACH)
    full_stop = _SENTENCE_END.search(text, start, limit)
    return full_stop.start() if full_stop else limit


def sentences(text: str, start: int = 0) -> Iterator[tuple[int, int]]:
    for full_stop in _SENTENCE_END.finditer(text, start):
        if text[start : full_stop.start()].strip():
            yield start, full_stop.start()
        start = full_stop.end()
    if text[start:].strip():
        yield start, len(text)


def braced(text: str, opening: int) -> tuple[int, int] | None:
    """The span inside the brace at `opening`, if there is one and it closes."""
    depth = 0
    if text.startswith("{", opening):
        for mark in _BRACE.finditer(text, opening, opening + MOST_BOXED):
            depth += {"{": 1, "}": -1}.get(mark[0], 0)
            if not depth:
                return opening + 1, mark.start()
    return None
