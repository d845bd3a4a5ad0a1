"""Find the numbers written in a text, and their exact values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

from measurand.answers.stated import plain

_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), start=2)}
_WORD, _SCALE = "|".join(_WORDS), "|".join(_SCALES)

_IN_DIGITS = re.compile(
    rf"""(?<![\w.^])(?<![\^_]\{{)
    (?P<minus>(?<![\d)%][ ])(?<![)%])-)? (?:\\?[$€£¥₹][ ]?(?P<inner_minus>-)?)?
    (?: (?:(?P<whole>\d{{1,9}})(?:[ ]|(?=\\)))?
        (?P<fraction>\\[dt]?frac\{{-?\d{{1,30}}\}}\{{\d{{1,30}}\}}|\d{{1,30}}/\d{{1,30}}(?![.,]\d))
      | (?P<digits>(?:\d{{1,3}}(?:(?:,|[ ]|\{{,\}}|,\\!|\\,)\d{{3}}){{1,20}}(?!\d)|\d{{1,60}})
                   (?:\.\d{{1,60}})?|\.\d{{1,60}})
        (?:(?:e|[ ]?(?:[x\u00d7*]|\\times|\\cdot)[ ]?10\^\{{?)(?P<exponent>[-+]?\d{{1,3}})\}}?)?
    )(?!\d)(?:[ ](?P<scale>{_SCALE})\b)?""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_IN_WORDS = re.compile(
    rf"\b(?:(?:minus|negative) )?(?:{_WORD}|a(?= (?:{_SCALE})))\b"
    rf"(?:(?: (?:{_SCALE})\b(?: and(?= (?:{_WORD})\b))?|[ -](?:{_WORD})\b)){{0,12}}",
    re.IGNORECASE | re.ASCII,
)
_ENDS_CLAUSE = re.compile(r"[*_]{0,2}(?:[.!,\n]|$)")


@dataclass(frozen=True, slots=True)
class Numeral:
    start: int
    end: int
    value: Fraction


def in_digits(text: str, start: int = 0, end: int | None = None) -> Iterator[Numeral]:
    for match in _IN_DIGITS.finditer(text, start, len(text) if end is None else end):
        if match["fraction"]:
            top, bottom = map(int, re.findall(r"-?\d+", match["fraction"]))
            if not bottom:
                continue
            value = int(match["whole"] or 0) + Fraction(top, bottom)
        else:
            value = Fraction(re.sub(r"[^\d.]", "", match["digits"]))
            value *= Fraction(10) ** int(match["exponent"] or 0)
        value *= _SCALES.get((match["scale"] or "").lower(), 1)
        yield Numeral(*match.span(), -value if match["minus"] or match["inner_minus"] else value)


def in_words(text: str, start: int = 0, end: int | None = None) -> Iterator[Numeral]:
    for match in _IN_WORDS.finditer(text, start, len(text) if end is None else end):
        words = re.findall(r"\w+", match[0].lower())
        # "One of them", "no one" and "this one" count nothing.
        if words == ["one"] and (
            not _ENDS_CLAUSE.match(text, match.end())
            or text[max(0, match.start() - 5) : match.start()].endswith(("no ", "this ", "that "))
        ):
            continue
        total = group = 0
        for word in words:
            if word == "hundred":
                group = (group or 1) * 100
            elif word in _SCALES:
                total, group = total + (group or 1) * _SCALES[word], 0
            else:
                group += _WORDS.get(word, 0)
        sign = -1 if words[0] in ("minus", "negative") else 1
        yield Numeral(*match.span(), Fraction(sign * (total + group)))


def value_of(written: str) -> Fraction | None:
    """The value of a text that is one number, with at most a currency or percent sign."""
    text = plain(written).strip().rstrip("%€£ ").removeprefix("+")
    numeral = next(in_digits(text), None)
    return numeral.value if numeral and (numeral.start, numeral.end) == (0, len(text)) else None


def spelled(value: Fraction) -> str:
    """One spelling for each value: a decimal where that is exact, and otherwise a fraction."""
    decimal = Context(prec=150).divide(value.numerator, value.denominator)
    if Fraction(decimal) != value:
        return str(value)
    return format(decimal, "f" if abs(decimal.adjusted()) < 50 else "e")
