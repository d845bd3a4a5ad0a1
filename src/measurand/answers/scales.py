"""The scale that a score is on: as a prompt states it, and as a score such as "8/10" does."""

import re
from typing import NamedTuple

_LIMITS = (
    r"(?P<low>[01])(?:\.0)?(?: ?\([^()\n]{1,40}\))? ?(?:-|to|and) ?"
    r"(?P<high>\d{1,3})(?:\.0)?(?![.,]?\d)"
)
_STATES_SCALE = (
    re.compile(
        r"\b(?:scale(?: of| from)?:?"
        r"|(?:scor|rat|grad)(?:e|es|ing)\b[^.\n]{0,60}?\b(?:from|between))"
        rf" \(?{_LIMITS}",
        re.IGNORECASE,
    ),
    re.compile(rf"(?<![\d.]){_LIMITS}(?:[- ]point)? scale\b", re.IGNORECASE),
)
_BESIDE = re.compile(
    rf"[ (]*(?:(?:/|(?:out )?of) ?(?P<top>\d{{1,3}})(?:\.0)?(?![.,]?\d)|(?P<percent>%)"
    rf"|(?:\(|on an? (?:scale (?:of |from )?)?){_LIMITS}(?: scale)?)",
    re.IGNORECASE,
)
_SCORE = re.compile(
    r"""[\s*_`"'(\[]*(?:an? )?(?P<number>-?(?:\d{1,4}(?:[.,]\d{1,6})?|\.\d{1,6}))[*_\]]*"""
)
# A reason may follow, unless it offers another score or a scale.
_END = re.compile(
    r"""(?: (?:points?|stars?))?[ \t*_`"')\].!]*"""
    r"""(?:[,;:(]\D*|(?:(?<=[.!]) |[-\u2014] ?)(?!or\b)[^\W\d].*)?"""
)


class Scale(NamedTuple):
    low: int
    high: int

    def share(self, score: float) -> float:
        """From 0, at the scale's low end, to 1."""
        return (score - self.low) / (self.high - self.low)


def stated_scale(text: str) -> Scale | None:
    """As in "on a scale of 1 to 10". The widest, since others may be of a part of the score."""
    matches = (match for phrase in _STATES_SCALE for match in phrase.finditer(text))
    scales = [Scale(int(match["low"]), int(match["high"])) for match in matches]
    return max((x for x in scales if x.low < x.high), key=lambda x: x.high, default=None)


def score_in(value: str, beside: str, assumed: Scale | None, asked: Scale) -> float | None:
    """The score that opens `value`, on the `asked` scale. None if it is not one number.

    Its own scale follows it, or is in `beside`, or else is `assumed`. It is NaN if that is
    unknown, and off the asked scale if it is off its own.
    """
    number = _SCORE.match(value)
    if number is None:
        return None
    after = _BESIDE.match(value, number.end())
    if not _END.fullmatch(value, (after or number).end()):
        return None
    score = float(number["number"].replace(",", "."))
    stated = after or _BESIDE.match(beside)
    scale = _scale_of(stated, score, asked) if stated else assumed
    if scale is None or scale.low >= scale.high:
        return float("nan")
    return score if scale == asked else asked.low + (asked.high - asked.low) * scale.share(score)


def _scale_of(stated: re.Match[str], score: float, asked: Scale) -> Scale:
    if stated["high"]:
        return Scale(int(stated["low"]), int(stated["high"]))
    top = 100 if stated["percent"] else int(stated["top"])
    if top == asked.high and score >= asked.low:
        return asked
    # By custom, ratings out of 3 to 10 start at 1, and other scores at 0.
    return Scale(1 if 3 <= top <= 10 and score >= 1 else 0, top)
