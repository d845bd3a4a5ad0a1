"""`Stated`, the result of reading a response, and the cleaning that all readers share."""

from dataclasses import dataclass
from typing import NamedTuple

from measurand.answers.thinking import answer_end, answer_start
from measurand.core.records import Certainty, Status

# One character for one, so that a span in the cleaned text is a span in the response.
_PLAIN: dict[int, int] = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **{code: ord(str(int(chr(code)))) for code in range(0x80, 0x1F000) if chr(code).isdecimal()},
    **str.maketrans("\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb", "''" + '"' * 5),
    **str.maketrans("\u300c\u300d\u300e\u300f\u3010\u3011", '""""[]'),
    **str.maketrans("\u2212\u2013\u066b\u066c\u060c", "--.,,"),
    **str.maketrans("\u00a0\u2009\u202f\u3000\r\u200e\u200f", " " * 7),
}


@dataclass(frozen=True, slots=True)
class Stated:
    """`position` is the option chosen, in the order shown, and `value` any other kind of answer.

    `span` indexes the response.
    """

    status: Status
    rule: str
    position: int | None = None
    span: tuple[int, int] | None = None
    value: str | None = None
    certainty: Certainty | None = None


class Match(NamedTuple):
    """An answer against the key. `right` is None if the comparison did not end in time.

    With `doubtful`, the rules cannot tell, and `right` is their best guess.
    """

    right: bool | None
    doubtful: bool = False


UNFINISHED_THINKING = Stated(Status.CUT_OFF, "unfinished-thinking")


def plain(text: str) -> str:
    """With ASCII digits, quotes and spaces. A Chinese full stop stays, being no decimal point."""
    return text.translate(_PLAIN)


def answer_text(response: str) -> str | None:
    """The response with its thinking blanked out. None while thinking is unfinished."""
    start = answer_start(response)
    return (
        None
        if start is None
        else " " * start + plain(response[start : answer_end(response)]).rstrip()
    )


def answered(
    rule: str, span: tuple[int, int], value: str, certainty: Certainty = Certainty.INFERRED
) -> Stated:
    return Stated(Status.ANSWERED, rule, None, span, value, certainty)


def in_doubt(rule: str, span: tuple[int, int] | None = None) -> Stated:
    """There is an answer, or several, and the rules cannot tell which or what it is."""
    return Stated(Status.UNREADABLE, rule, span=span, certainty=Certainty.DOUBTFUL)


def nothing(rule: str, *, cut_off: bool = False) -> Stated:
    return Stated(Status.CUT_OFF if cut_off else Status.UNREADABLE, rule)
