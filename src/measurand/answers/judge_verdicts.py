"""Read a judge's verdict: a score, the better of two responses, or whether a response is right.

The surest form of statement that a reply uses decides, and statements in that form must agree.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from measurand.answers.scales import Scale, score_in, stated_scale
from measurand.answers.stated import answer_text, plain

Preference = Literal["A", "B", "tie"]
Correctness = Literal["correct", "incorrect", "not attempted"]
T = TypeVar("T")

_NAME = (
    r"(?P<last_word>(?:final|overall|total)[ _-]?)?"
    r"(?P<name>verdict|score|rating|grade|judge?ment|decision|winner|preference|(?:is[ _]?)?correct"
    r"|correctness|pass(?:ed)?|(?:better|best|preferred)(?:[ _]?(?:response|answer|model))?"
    r"|overall{})"
)
# In a line of the reasons, these may be about the task that is judged.
_FIELD_NAME = _NAME.format("|result|answer|label|choice|equivalent|match|evaluation|assessment")
_VALUE = r"[*_ \t]*(?:\n\s{0,9}(?=[^\n:]{1,40}$))?(?P<value>[^\n]{1,400})"
_FLAGS = re.IGNORECASE | re.MULTILINE
_BRACKETS = re.compile(r"\[\[(?P<value>[^\[\]\n]{1,30})\]\](?P<scale> ?(?:/|out of) ?\d+)?")
_LINE = re.compile(
    r"(?:^|(?<=[.!?:,] )|\b(?:my|the|a) )[-#*_\" ]{0,8}"
    rf"(?P<said>{_NAME.format('')}[*_ ]*(?P<scale>\([^()\n]{{1,30}}\))?[*_ ]*"
    rf"(?:[:=]|(?<= )(?:is|of)\b:?|(?=\n))(?={_VALUE}))",
    _FLAGS,
)
_JSON = re.compile(
    rf"""["']{_FIELD_NAME}["'] ?:\s{{0,9}}"""
    r"""(?P<value>"[^"\n]{0,400}"|'[^'\n]{0,400}'|[-\w./]{1,30})""",
    _FLAGS,
)
_JSON_SCALE = re.compile(
    r"""["'](?:max(?:imum)?(?:[ _]?score)?|out[ _]?of|scale)["'] ?: ?["']?"""
    r"""(?:([01]) ?(?:-|to) ?)?(\d+)""",
    _FLAGS,
)
_TAG = re.compile(rf"<{_FIELD_NAME}>\s{{0,9}}(?P<value>[^<\n]{{1,400}})\s{{0,9}}</", _FLAGS)
_RESULT = re.compile(
    rf"\[(?:RESULT|SCORE)\]:?(?={_VALUE})|\\boxed\{{(?P<boxed>[^{{}}]{{1,30}})\}}", _FLAGS
)
_RATES = re.compile(
    r"\b(?:(?:I|we)(?:'d|'ll| would| will)? (?:rate|score|give|award|grade)|deserves"
    r"|earns|merits)\b"
    r"[^.\d\n]{0,50}(?P<value>\d[\d.]{0,5}[*_]{0,2}"
    r"(?: ?(?:/|out of) ?\d+| on a [^.\n]{1,40})?)"
    r"(?=[*_]{0,2}(?:[.,;!]?(?:$| (?:because|as|since|overall|for)\b)|\. ))",
    _FLAGS,
)
_DRESS = r"""[ \t*_`"'(\[]*"""
_CLOSE = r"""[ \t*_`"')\].!]*"""
_REASON = r"(?:(?:[,;:(-]|(?<=[.!]) )(?P<reason>.*))?"
_SIDE = r"(?:(?:response|assistant|answer|model|output|option)[ _]?)?\(?"
_PREFERS = re.compile(
    rf"{_DRESS}(?:(?P<tie>A ?= ?B|B ?= ?A|(?:a |it's a )?(?:tie|draw)|equal|C)"
    r"|(?P<over>A(?= ?>>? ?B)|B(?= ?>>? ?A)) ?>>? ?[AB]"
    rf"|{_SIDE}(?P<side>[AB])\)?(?: is (?:\w+ly |much )?better| wins)?){_CLOSE}{_REASON}",
    re.IGNORECASE,
)
_RIGHT = r"correct|yes|true|pass(?:ed)?|(?-i:A)"
_WRONG = r"incorrect|not correct|wrong|no|false|fail(?:ed)?|(?-i:B)"
_IS_RIGHT = re.compile(
    rf"{_DRESS}(?:(?:the (?:response|answer)|it) is |response )?"
    rf"(?:(?P<right>{_RIGHT}|1(?:\.0)?)|(?P<wrong>{_WRONG}|0(?:\.0)?)|not[ _]attempted)"
    rf"{_CLOSE}{_REASON}",
    re.IGNORECASE,
)
_LIST_ITEM = re.compile(r"\W*(?:\d+|[A-C])[.)] +\S")
_HEDGE = r"\b(?:or|but|maybe|partly|partially)\b"


@dataclass(frozen=True, slots=True)
class _Statement:
    """A lower `rank` is surer. `words` name the verdict, and `scale` is one given beside them."""

    rank: int
    value: str
    words: str = ""
    scale: str = ""


def read_score(reply: str, scale: Scale, *, marker: str = "", judged: str = "") -> float | None:
    """The score on `scale`, rescaled if it states another. None if the reply gives no one score.

    `marker` is the word that the judge was asked to put before its verdict. `judged` is the text
    that it was shown: a statement that stands there may be a quotation, and is passed over.
    """
    text = answer_text(reply) or ""
    other_scale = stated_scale(text)
    if limits := _JSON_SCALE.search(text):
        beside = f"({limits[1]}-{limits[2]})" if limits[1] else f"out of {limits[2]}"
    else:
        beside = ""

    def score(statement: _Statement) -> float | None:
        # A judge that speaks of another scale may mean that one, unless it answers as it was asked.
        is_sure = marker and statement.words.startswith(f"{marker}:")
        assumed = scale if is_sure or other_scale in (None, scale) else None
        return score_in(statement.value, statement.scale or beside, assumed, scale)

    value = _agreed(text, marker, judged, score)
    return value if value is not None and scale.low <= value <= scale.high else None


def read_preference(reply: str, *, marker: str = "", judged: str = "") -> Preference | None:
    """Which of the responses A and B is better. C is a tie. The rest is as for `read_score`."""
    return _agreed(answer_text(reply) or "", marker, judged, _preference)


def read_correctness(reply: str, *, marker: str = "", judged: str = "") -> Correctness | None:
    """A is correct, and B is not. The rest is as for `read_score`."""
    return _agreed(answer_text(reply) or "", marker, judged, _correctness)


def _agreed(
    text: str, marker: str, judged: str, parse: Callable[[_Statement], T | None]
) -> T | None:
    material = _squeezed(judged)
    by_rank: dict[int, set[T]] = {}
    for statement in _statements(text.strip(), marker, judged):
        value = parse(statement)
        if value is None:
            continue
        if not statement.words or _squeezed(statement.words) not in material:
            by_rank.setdefault(statement.rank, set()).add(value)
    values = by_rank[min(by_rank)] if by_rank else set()
    return values.pop() if len(values) == 1 else None


def _statements(text: str, marker: str, judged: str) -> Iterator[_Statement]:
    def rank_of(match: re.Match[str]) -> int:
        return 1 if match["last_word"] or match["name"].lower() in ("verdict", "overall") else 2

    if marker:
        for match in re.finditer(rf"\b{re.escape(marker)}[*_ ]*:(?={_VALUE})", text, _FLAGS):
            yield _Statement(0, match["value"], f"{marker}:{_first(match['value'])}")
    for match in _BRACKETS.finditer(text):
        yield _Statement(0, match["value"], f"[[{match['value']}]]", match["scale"] or "")
    for match in _RESULT.finditer(text):
        value = match["value"] or match["boxed"]
        yield _Statement(1 if match["value"] else 3, value, match[0] + _first(match["value"] or ""))
    for match in _LINE.finditer(text):
        words = match["said"] + _first(match["value"])
        yield _Statement(rank_of(match), match["value"], words, match["scale"] or "")
    for match in (*_JSON.finditer(text), *_TAG.finditer(text)):
        yield _Statement(rank_of(match), match["value"], match[0])
    for match in _RATES.finditer(text):
        yield _Statement(3, match["value"], match[0])
    # A verdict with no name is the whole reply, or has its first or last line to itself.
    first, *rest = text.splitlines() or [""]
    judged_lines = set(map(_squeezed, judged.splitlines())) if rest else set()
    for line in (first, *rest[-1:]):
        is_alone = len(line.split()) <= 4 and _squeezed(line) not in judged_lines
        if ":" not in line and (is_alone or not rest) and not _LIST_ITEM.match(line):
            yield _Statement(4, line)


def _first(value: str) -> str:
    """A quotation may stop anywhere after the verdict's first word."""
    word = re.match(r"\W*\w*", value)
    return word[0] if word else ""


def _squeezed(text: str) -> str:
    """Without what a judge may change as it quotes."""
    return re.sub(r"""[\s*_`"'\\]""", "", plain(unicodedata.normalize("NFKC", text))).casefold()


def _preference(statement: _Statement) -> Preference | None:
    match = _PREFERS.fullmatch(statement.value)
    if match is None or re.search(r"\b[ABC]\b|\d", match["reason"] or ""):
        return None
    if match["tie"]:
        return "tie"
    return "A" if (match["over"] or match["side"]).upper() == "A" else "B"


def _correctness(statement: _Statement) -> Correctness | None:
    # Inspect's letters. Elsewhere a C may be SimpleQA's, for "not attempted".
    letter = re.fullmatch(r"GRADE:([CI])", re.sub(r"[\s*]", "", statement.words))
    if letter:
        return "correct" if letter[1] == "C" else "incorrect"
    match = _IS_RIGHT.fullmatch(statement.value)
    if match is None or statement.scale:
        return None
    reason = match["reason"] or ""
    rival = _WRONG if match["right"] else r"correct(?! answer)|yes|(?-i:A)"
    if re.match(rf"\s*(?:\d|{_HEDGE})", reason) or re.search(rf"\b(?:{rival})\W*$", reason, _FLAGS):
        return None
    return "correct" if match["right"] else "incorrect" if match["wrong"] else "not attempted"
