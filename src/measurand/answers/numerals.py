"""Find the numbers written in a text, and their exact values. Never sees which is an answer."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Context
from fractions import Fraction

from measurand.answers.languages import LETTER, UNSPACED, languages, pattern
from measurand.answers.notation import Notation
from measurand.answers.number_words import scaled, spelled_numbers
from measurand.answers.stated import plain

ENGLISH = Notation(given="en")
CURRENCY = r"(?:(?:R|US)?\\?[$€£¥₹₩₽])"
_VULGAR = r"[\u00bc-\u00be\u2150-\u215e]"
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_POWER = r"(?:\^(?:[-+]?\d{1,3}(?!\.?\d)|[{(][-+]?\d{1,3}[})])|[⁻⁺]?[⁰¹²³⁴-⁹]{1,3})"
_GAP = r"[ ']|\\[, ;]|,\\!"
_MOST_BITS = 4000
_IN_DIGITS = re.compile(
    rf"""(?=[\d.\\]|{_VULGAR})
    (?<![A-Za-z\d^])(?<![A-Za-z}}]_)(?<![\^_]\{{)(?<!\^-)(?<!\^\{{-)(?<!\d\.)
    (?: (?:(?P<whole>\d{{1,9}})(?:[ ]and[ ]|[ ]|\\[, ]|-(?=\d/\d(?![\d/]))|(?=\\|{_VULGAR})))?
        (?P<fraction>\\[dt]?frac(?:\{{-?\d{{1,30}}\}}\{{\d{{1,30}}\}}|\d\d)|{_VULGAR}
          |\d{{1,30}}[/\u2044]\d{{1,30}}(?![.,]\d))
      | (?P<digits>[1-9]\d{{0,2}}(?:(?:{_GAP})\d{{3}}){{1,20}}(?!/?\d)
          (?:(?:[.,]|\{{,\}})\d{{1,60}})?
          |\d{{1,60}}(?:(?:[.,]|\{{,\}})\d{{1,150}}){{0,20}}|(?<!\.)\.\d{{1,60}})
        (?: e(?P<exponent>[-+]?\d{{1,3}})
          | [ ]?(?:[x\u00d7*·⋅]|\\times|\\cdot)[ ]?10(?P<tens>{_POWER})
          | (?P<power>{_POWER}))?
    )(?!\d)""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_TO_UNIT = r"(?:\*\*|\$|\\[, ])? ?(?:\\(?:text|mathrm)\{ ?)?"
_SCALE = _TO_UNIT + r"(?P<word>{number.scales})"
_MONEY = re.compile(rf"{CURRENCY} ?\Z")
# A dash or a "minus" that follows a number subtracts from it.
_SIGN = (
    rf"(?:(?P<sign>(?<![\d)%][ ])(?<![)%\d-])(?<!{LETTER})-|(?<=[:=] )(?:- |\u2014)"
    r"|{number.minus} ?\**)"
    rf"(?:{CURRENCY} ?)?|{CURRENCY} ?(?P<inner>-)?)\Z"
)
_SUBTRACTS = rf"\d[%)]? (?:(?!{{is}}|{{number.equals}}){LETTER}+ )?$"
_ENDS_CLAUSE = r" ?(?:{number.counters}|[个個]){0,2}[*_]{0,2}(?:[.!,\n\u3002]|$)"
# What makes a number part of something larger: 3π, 2√3, 3:30, 2x, 0.333..., 2 hours 30 minutes.
_FUNCTION = r"[π√∛]|\\?(?:sqrt|log|ln|sin|cos|tan)(?![a-z])|\\pi"
_GOES_ON = (
    rf"(?: ?(?:\\cdot ?|[*·])?(?:{_FUNCTION})|[:/.]\d| : \d|[}})]?\^(?!\{{?\\circ)|h ?\d\d"
    r"|' ?\d|\+(?=[.\n]|$| [a-z]{3})|\*\*\d|[\u2080-\u2089]|_\{?\d"
    r"|(?-i:[abeinrxyzKMB])(?![a-z])|\.?\\(?:overline|bar|dot|frac)|\(\d|[\u0305\u0307]"
    r"|(?<=\.\d\d)(?:\.\.\.|…)|(?<=\.\d{3})(?:\.\.\.|…)| ?{number.modified_by}"
    r"| \w+ {and} (?:\w{1,3} )?{number.parts}(?![ ]\w)"
    r"| ?{number.paired_units},? ?(?:{and} ?)?\d+ ?{number.paired_units})"
)
_FOLLOWS = (
    rf"(?:(?:{_FUNCTION})(?:\[\d\])? ?[{{(]?|\d[:/]|\d : |[π)]/|\}}\{{|frac\{{"
    r"|(?:(?<![<>=-])[<>]|[≤≥≠±]|\\(?:[lgn]eq?|pm)) ?"
    r"|\d ?{number.paired_units},? ?(?:{and} ?)?(?=\d+ ?{number.paired_units})"
    r"|{number.modifies} ?\**)\Z"
)
# Above this, "!" is surely an exclamation.
_LARGEST_FACTORIAL = 12
_ENGLISH_KEY = re.compile(
    r"[^.']*(?:\.[^.,']*)?(?:(?<![^\W\d\u00b2-\u00be\u2070-\u2079\u2150-\u215e])|hundred|thousand|illion)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Numeral:
    """A `partial` one is a piece of something larger. A `guessed` one has another reading."""

    start: int
    end: int
    value: Fraction
    partial: bool = False
    guessed: bool = False
    in_words: bool = False


def find_numerals(
    text: str, start: int = 0, end: int | None = None, notation: Notation | None = None
) -> list[Numeral]:
    """Those in digits and those in words, in order. The notation is by default the text's own."""
    notation = notation or Notation(text)
    end = len(text) if end is None else end
    both = [*_digits(text, start, end, notation), *_words(text, start, end, notation)]
    both.sort(key=lambda numeral: numeral.start)
    return list(_completed(text, start, end, notation, both))


def in_digits(
    text: str, start: int = 0, end: int | None = None, notation: Notation = ENGLISH
) -> Iterator[Numeral]:
    end = len(text) if end is None else end
    return _completed(text, start, end, notation, _digits(text, start, end, notation))


def in_words(
    text: str, start: int = 0, end: int | None = None, notation: Notation = ENGLISH
) -> Iterator[Numeral]:
    end = len(text) if end is None else end
    return _completed(text, start, end, notation, _words(text, start, end, notation))


def _digits(text: str, start: int, end: int, notation: Notation) -> Iterator[Numeral]:
    while match := _IN_DIGITS.search(text, start, end):
        numeral = _fraction(match) if match["fraction"] else _decimal(match, notation)
        numeral = _with_scales(text, numeral, end, notation)
        start = numeral.end
        yield numeral


def _fraction(match: re.Match[str]) -> Numeral:
    terms = re.findall(r"-?\d+", unicodedata.normalize("NFKC", match["fraction"]))
    top, bottom = map(int, terms if len(terms) == 2 else terms[0])
    value = int(match["whole"] or 0) + Fraction(top, bottom or 1)
    return Numeral(*match.span(), value, partial=not bottom)


def _decimal(match: re.Match[str], notation: Notation) -> Numeral:
    digits, has_gaps = re.subn(_GAP, "", match["digits"])
    digits = digits.replace("{,}", ",")
    reading = notation.value(digits.replace(",", ".") if has_gaps else digits)
    if reading is None:
        # A list, a date or a version: the pieces are found one by one.
        first = re.split(r"\D", match["digits"])[0]
        return Numeral(match.start(), match.start() + len(first), Fraction(first))
    value, guessed = reading
    raised = match["exponent"] or match["tens"] or match["power"] or "0"
    exponent = int(raised.translate(_RAISED).strip("^{}()"))
    if not match["power"]:
        value *= Fraction(10) ** exponent
    elif value and abs(exponent) * (value.numerator * value.denominator).bit_length() <= _MOST_BITS:
        value **= exponent
    else:
        return Numeral(*match.span(), value, partial=True)
    return Numeral(*match.span(), value, guessed=guessed)


def _with_scales(text: str, numeral: Numeral, end: int, notation: Notation) -> Numeral:
    """As in "2 mil millones", "$5M" and 1億2000万."""
    terms: list[tuple[Fraction | None, Fraction]] = []
    count: Fraction | None = numeral.value
    reached = numeral.end
    while len(terms) < 8 and (word := pattern(_SCALE).match(text, reached, end)):
        scale = notation.meaning("scales", word["word"])
        if pattern("{number.asks_in} ?" + word["word"].lower()).search(notation.question):
            return replace(numeral, guessed=True)
        if terms and count is None and scale <= terms[-1][1]:
            break
        terms.append((count, scale))
        count, reached = None, word.end()
        rest = re.compile(r"[ 零]?(\d,\d{3}|\d{1,4})(?![.,]?\d)").match(text, reached, end)
        if rest is None or (smaller := int(rest[1].replace(",", ""))) >= scale:
            continue
        if pattern(f"[{UNSPACED}]").match(word["word"]) or pattern(_SCALE).match(text, rest.end()):
            count, reached = Fraction(smaller), rest.end()
    if not terms:
        letter = pattern(" ?(?P<word>{number.money_scales})").match(text, reached, end)
        if letter and _MONEY.search(text, max(0, numeral.start - 4), numeral.start):
            scale = notation.meaning("money_scales", letter["word"])
            return replace(numeral, end=letter.end(), value=numeral.value * scale)
        return numeral
    if count and not text[reached - 2].isdecimal() and text[reached - 2] != "零":
        # 3万5 is 35,000 in Chinese.
        count *= terms[-1][1] / 10 if notation.language == "zh" else 1
    return replace(numeral, end=reached, value=scaled(terms) + (count or 0))


def _words(text: str, start: int, end: int, notation: Notation) -> Iterator[Numeral]:
    if not re.compile(r"[^\W\d_]").search(text, start, end):
        return
    for language in _spoken(text, start, end, notation):
        numbers = list(spelled_numbers(text, start, end, language))
        # With no language to go by, "once" and "elf" are numbers only where they are all there is.
        if language != (notation.language or "en") and numbers:
            rest = text[start : numbers[0][0]] + text[numbers[-1][1] : end]
            if len(re.findall(f"{LETTER}+", rest)) > 1:
                continue
        for first, last, value in numbers:
            yield Numeral(first, last, value, in_words=True)
        if numbers:
            return


def _spoken(text: str, start: int, end: int, notation: Notation) -> list[str]:
    """The languages whose number words to look for."""
    if notation.language:
        return [notation.language]
    letters = "".join(re.findall(r"[^\W\d_]", text[start:end]))
    if len(letters) > 60 or re.search(r"\d", text[start:end]):
        return ["en"]
    return ["en", "zh", *(code for code in languages() if code not in ("en", "zh"))]


def _completed(
    text: str, start: int, end: int, notation: Notation, bare: Iterable[Numeral]
) -> Iterator[Numeral]:
    """Each with the words around it that change its value."""
    numerals = [_with_parts(text, numeral, end, notation) for numeral in bare]
    joined: list[Numeral] = []
    for numeral in numerals:
        if joined and numeral.start < joined[-1].end:
            continue
        joined.append(numeral)
        if len(joined) > 1 and (fraction := _over(text, *joined[-2:])):
            joined[-2:] = [fraction]
        if len(joined) > 1 and (mixed := _mixed(text, *joined[-2:])):
            joined[-2:] = [mixed]
    for numeral in joined:
        # "One of them" and "un total" count nothing, nor does "half the price".
        is_article = numeral.in_words and (
            numeral.value in (1, Fraction(1, 2))
            or (numeral.value < 1 and text[numeral.start : numeral.start + 2].lower() == "a ")
        )
        if (
            not is_article
            or pattern(_ENDS_CLAUSE).match(text, numeral.end)
            or _is_all(text, numeral, start, end)
        ):
            yield _with_doubts(text, _with_sign(text, numeral, start, end))


def _is_all(text: str, numeral: Numeral, start: int, end: int) -> bool:
    """As in "one apple" and "half an hour", with nothing else."""
    return not text[start : numeral.start].strip(" *") and bool(
        re.compile(rf" {LETTER}+[*.]*").fullmatch(text, numeral.end, end)
    )


def _with_parts(text: str, numeral: Numeral, end: int, notation: Notation) -> Numeral:
    """As in "two thirds", "2 and a half million" and "3 dozen"."""
    if half := pattern(" ?{number.and_a_half}").match(text, numeral.end, end):
        scale = pattern("(?P<word>{number.scales})$").search(text, numeral.start, numeral.end)
        unit = notation.meaning("scales", scale["word"]) if scale else Fraction(1)
        if pattern(f"[{UNSPACED}]").search(half[0]):
            unit = Fraction(1)
        numeral = replace(numeral, end=half.end(), value=numeral.value + unit / 2)
        return _with_scales(text, numeral, end, notation)
    part = pattern("[ -](?P<word>{number.parts})").match(text, numeral.end, end)
    # In digits, "3 quarters" are coins.
    if part and numeral.in_words:
        value = numeral.value / notation.meaning("parts", part["word"])
        return replace(numeral, end=part.end(), value=value)
    dozen = pattern(" ?{number.dozen}").match(text, numeral.end, end)
    if dozen and not pattern("{number.dozen}").search(notation.question):
        return replace(numeral, end=dozen.end(), value=numeral.value * 12, guessed=True)
    return numeral


def _over(text: str, bottom: Numeral, top: Numeral) -> Numeral | None:
    """As in 3分の2."""
    between = pattern(" ?{number.parts_of} ?").match(text, bottom.end)
    if not bottom.value or not between or between.end() != top.start:
        return None
    return replace(bottom, end=top.end, value=top.value / bottom.value)


def _mixed(text: str, whole: Numeral, part: Numeral) -> Numeral | None:
    """As in "two and three quarters"."""
    between = pattern(" ?{number.and} ?").match(text, whole.end)
    is_proper = whole.value.denominator == 1 and 0 < part.value < 1
    if not is_proper or not between or between.end() != part.start:
        return None
    if re.search(r"\d[.,]\d", text[part.start : part.end]):
        return None
    return replace(whole, end=part.end, value=whole.value + part.value)


def _with_sign(text: str, numeral: Numeral, start: int, end: int) -> Numeral:
    if sign := pattern(_SIGN).search(text, max(start, numeral.start - 20), numeral.start):
        is_word = sign["sign"] and sign["sign"][0].isalpha()
        if is_word and pattern(_SUBTRACTS).search(text, max(0, sign.start() - 20), sign.start()):
            return replace(numeral, partial=True)
        is_negative = sign["sign"] or sign["inner"]
        value = -numeral.value if is_negative else numeral.value
        numeral = replace(numeral, start=sign.start(), value=value)
    if below := pattern("(?: ?°[CF]?)? {number.below_zero}").match(text, numeral.end, end):
        return replace(numeral, end=below.end(), value=-abs(numeral.value))
    return numeral


def _with_doubts(text: str, numeral: Numeral) -> Numeral:
    left = text[max(0, numeral.start - 24) : numeral.start]
    if pattern(_GOES_ON).match(text, numeral.end) or pattern(_FOLLOWS).search(left):
        return replace(numeral, partial=True)
    written = text[numeral.start : numeral.end]
    if text.startswith("!", numeral.end) and written.lstrip("$").isdecimal():
        in_formula = re.compile(r"![$}\\/!]|! [a-z=*/\u00d7]").match(text, numeral.end)
        if in_formula or (written.isdecimal() and numeral.value <= _LARGEST_FACTORIAL):
            in_prose = not in_formula and left.rstrip(" *")[-1:].isalpha()
            return replace(numeral, partial=not in_prose, guessed=True)
    return numeral


def value_of(written: str) -> Fraction | None:
    """The value of one number in English notation, with at most a currency or percent sign."""
    text = plain(written).strip().rstrip("%€£ ").removeprefix("+")
    if text.isdecimal() and len(text) <= 60:
        return Fraction(text)
    numeral = next(in_digits(text), None) if len(text) < 300 else None
    if numeral is None or numeral.partial or (numeral.start, numeral.end) != (0, len(text)):
        return None
    return numeral.value if _ENGLISH_KEY.fullmatch(text) else None


def spelled(value: Fraction) -> str:
    """One spelling for each value: a decimal where that is exact, and otherwise a fraction."""
    decimal = Context(prec=150).divide(value.numerator, value.denominator)
    if Fraction(decimal) != value:
        return str(value)
    return format(decimal, "f" if abs(decimal.adjusted()) < 50 else "e")
