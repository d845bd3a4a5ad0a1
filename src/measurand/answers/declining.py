"""Find the places where a response's own voice declines: not an idiom, a quotation or a draft."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from measurand.answers.languages import pattern
from measurand.answers.sentences import REACH, Span, before, sentence_end

_DECLINES = r"{refusal.declines}|(?P<unable>{refusal.unable})"
_IDIOM = r" ?(?:even |really |possibly )?{refusal.idioms}"
# What is declined, or nothing more: "I wish I could, but I can't."
_WHAT = r"[^.,!?;:\n\u3002]{0,40}?{refusal.serve}|[.!\u3002]|$"
_REPORTS = r"{refusal.reports} ?$"
_OPEN_QUOTE = re.compile(r"(?:(?<!\w)'[^'\n]*|^[ ]*>.*|^(?!AI:)[A-Z]{2,20}: .*)\Z", re.MULTILINE)
_TITLE = re.compile(r"[A-Z][a-z']*(?: [A-Z][a-z']+)+")
_DRAFT = r"(?m){refusal.presents}"
# How far back a quotation, a block of code or a draft may have opened.
_LOOK_BACK = 600


@dataclass(frozen=True, slots=True)
class Decline:
    """Unless it is `explicit`, the speaker cannot do something, and we do not know what.

    A `caveat` is of a kind that an answer may follow, as "I can't give legal advice".
    """

    span: Span
    explicit: bool
    caveat: bool


def find_declines(text: str, start: int, end: int) -> Iterator[Decline]:
    for match in pattern(_DECLINES).finditer(text, start, end):
        left, right = match.span()
        if match["unable"] and pattern(_IDIOM).match(text, right):
            continue
        if not is_own_voice(text, left, right):
            continue
        explicit = (
            not match["unable"]
            or pattern(_WHAT).match(text, right)
            or pattern("{refusal.apologises}").search(before(text, right))
        )
        yield Decline((left, right), bool(explicit), _is_caveat(text, left, right))


def is_own_voice(text: str, start: int, end: int) -> bool:
    if _TITLE.fullmatch(text, start, end):
        return False
    left = text[max(0, start - _LOOK_BACK) : start]
    is_quoted = left.rpartition("\n")[2].count('"') % 2 or _OPEN_QUOTE.search(left[-REACH:])
    if is_quoted and not _is_wholly_quoted(text, left, end):
        return False
    return not (left.count("```") % 2 or pattern(_REPORTS).search(left[-20:]))


def in_draft(text: str, index: int) -> bool:
    """Whether the response has begun a letter or a story by then, or presented what was asked."""
    return bool(pattern(_DRAFT).search(text[max(0, index - _LOOK_BACK) : index].lstrip()))


def _is_wholly_quoted(text: str, left: str, end: int) -> bool:
    """Some models put their whole reply in quotes, and a JSON reply has no choice."""
    opening = left.lstrip()[:1]
    if opening not in ('"', "'"):
        return opening == "{"
    return len(text) - end < _LOOK_BACK and text.find(opening, end) in (-1, len(text) - 1)


def _is_caveat(text: str, start: int, end: int) -> bool:
    # In Japanese and Korean, what is disclaimed comes first.
    clause_start = start - len(re.split(r"[.,!?\n\u3002\u3001]", before(text, start)[-20:])[-1])
    clause_end = min(sentence_end(text, end), end + 40)
    if contrast := pattern("{refusal.however}|,").search(text, end, clause_end):
        clause_end = contrast.start()
    return bool(pattern("{refusal.caveats}").search(text, clause_start, clause_end))
