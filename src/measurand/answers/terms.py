"""Cut a text into terms: words, numbers and the parts of dates, each in one spelling."""

import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from measurand.answers.languages import UNSPACED, entries, language_of, languages, pattern
from measurand.answers.notation import Notation
from measurand.answers.numerals import find_numerals, spelled
from measurand.answers.units import CURRENCY_SIGNS, Unit, unit_after

# "minor" is an article or the like. A "code" is right only as written, as B+ and A320 are.
Role = Literal["word", "minor", "negation", "number", "month", "code", "character"]

_LETTERS = rf"(?:[^\W\d_{UNSPACED}\u00b2\u00b3\u00b9\u2070-\u2079]|[\u0300-\u036f\u0900-\u0963])+"
_TERM = re.compile(
    rf"""(?P<date>(?<![\d.])(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}})(?!\d))
    |(?P<time>(?P<hour>[012]?\d)(?::(?P<minute>[0-5]\d)|(?=[ ]?(?i:[ap]\.?m)\b))
        (?:[ ]?(?P<half>(?i:[ap]))\.?[mM]\b)?(?!\d))
    |(?P<month>(?:1[0-2]|0?[1-9])[\u6708\uc6d4])
    |(?P<code>(?a:[\w.+-]{{1,64}}@[\w-]{{1,64}}(?:\.\w+){{1,4}})|\d{{1,4}}(?:\.\d{{1,4}}){{2,3}}
        |(?a:[A-Za-z]{{1,4}}(?:\+\+?|[\#♯♭])(?!\w)|[A-Za-z]{{1,2}}-(?![\w-])|[A-Z][A-Za-z]?\d[A-Z\d]*))
    |(?P<digits>\d+)
    |(?P<word>{_LETTERS}(?:(?<=[nN])'[tT]\b)?|[\uac00-\ud7af]+|[\u30a1-\u30fa\u30fc]+)(?:'[sS]\b)?
    |(?P<character>[{UNSPACED}])""",
    re.VERBOSE,
)
# Two words with no space between, as where markup was stripped.
_RUN_TOGETHER = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
# A letter that is no article, as in "vitamin A" and "A and C".
_LONE_LETTER = re.compile(r"""[A-Za-z](?=[,;:)*"\n]|\.(?![\w])|$| and\b)""")
_SIGN_IN_WORDS = re.compile(r" (?:(positive|plus)|negative|minus)\b", re.IGNORECASE)
_ORDINAL_ENDING = re.compile(
    r"(?:st|nd|rd|th|er|e|-?[\u0433\u043e\u0439\u044f\u0435]{1,2})\b|[º°ª]"
)
_ROMAN = {
    "x" * tens + units: 10 * tens + value
    for tens in range(4)
    for value, units in enumerate(("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"))
}
_SAMPLE = 200
_STEMMERS = {"es": "spanish", "fr": "french", "de": "german", "pt": "portuguese"}
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0131": "i"})


class Term(NamedTuple):
    """`form` is as written, less case and accents. `root` is the stem, or a number's value."""

    start: int
    end: int
    form: str
    root: str
    role: Role
    capital: bool = False
    unit: Unit | None = None

    @property
    def amount(self) -> str | None:
        """The same for "2 weeks" and "14 days"."""
        if self.unit is None:
            return None
        return f"{Fraction(self.root) * self.unit.size} {self.unit.measure}"


def language_in(response: str, question: str) -> str | None:
    """A response of a word or two is taken to be in the language of its question."""
    return language_of(response[:_SAMPLE].strip()) or language_of(question[:_SAMPLE])


def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", word.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


@lru_cache(maxsize=4096)
def terms(text: str, language: str | None = None) -> tuple[Term, ...]:
    """Of a text that is already `plain`. With no language, it is taken to be English."""
    numbers = {number.start: number for number in _numbers(text, language)}
    starts = sorted(numbers, reverse=True)
    listed: list[Term] = []
    reached = 0
    while token := _TERM.search(text, reached):
        while starts and starts[-1] < reached:
            starts.pop()
        is_plain = token.lastgroup in ("digits", "word", "character")
        if starts and starts[-1] < token.start() + is_plain:
            listed.append(numbers[starts.pop()])
            reached = listed[-1].end
        elif _LONE_LETTER.match(text, token.start()):
            letter = token[0][0]
            form, root, _ = _word(letter, "en")
            listed.append(Term(*token.span(), form, root, "word", letter.isupper()))
            reached = token.end()
        elif (word := token["word"]) and word.islower():
            # The commonest case, by a shorter way.
            listed.append(Term(token.start(), token.end("word"), *_word(word, language or "en")))
            reached = token.end()
        else:
            listed += _of_token(token, language or "en")
            reached = max(token.end(), listed[-1].end)
    return tuple(listed)


def _numbers(text: str, language: str | None) -> Iterator[Term]:
    notation = Notation(text, given=language or ("en" if text.isascii() else None))
    # "A year" is a quantity, though not in "$5 a year".
    for one in pattern(r"(?<![\d%] ){text.one}", language or "en").finditer(text):
        if unit_after(text, one.end()):
            yield _number(text, *one.span(), Fraction(1))._replace(form="1")
    for numeral in find_numerals(text, notation=notation):
        yield _number(text, numeral.start, numeral.end, numeral.value)


def _number(text: str, start: int, end: int, value: Fraction) -> Term:
    written = text[max(0, start - 1) : end]
    unit = next((Unit(sign) for sign in written if sign in CURRENCY_SIGNS), None)
    form = fold(text[start:end]) if text[start:end].isalnum() else spelled(value)
    if named := unit_after(text, end):
        unit, end = named
        # The year and the day of a date, as in "1969年7月20日", are not durations.
        is_year = unit.measure == "months" and value > 999 and form.isdigit()
        if is_year or re.search(r"\d[\u6708\uc6d4] ?$", text[max(0, start - 3) : start]):
            unit = None
    elif ending := _ORDINAL_ENDING.match(text, end):
        end = ending.end()
    return Term(start, end, form, spelled(value), "number", unit=unit)


def _of_token(token: re.Match[str], language: str) -> list[Term]:
    (start, end), written = token.span(), token[0]
    match token.lastgroup:
        case "date":
            return _of_date(written, start, end, language)
        case "time":
            hour = int(token["hour"])
            if token["half"]:
                hour = hour % 12 + (12 if token["half"] in "pP" else 0)
            time = f"{hour}:{token['minute'] or '00'}"
            return [Term(start, end, time, time, "code")]
        case "month":
            return [Term(start, end, written, f"month {int(written[:-1])}", "month")]
        case "digits" if len(written) < 60:
            return [_number(token.string, start, end, Fraction(written))]
        case "code" | "digits":
            code = written.lower().replace("♯", "#")
            return [Term(start, end, code, code, "code", written.isupper())]
        case "character":
            role: Role = "negation" if pattern("{text.negation}").match(written) else "character"
            return [Term(start, end, written, written, role)]
    if re.fullmatch("AB|[A-FO]", written) and (sign := _SIGN_IN_WORDS.match(token.string, end)):
        code = written.lower() + ("+" if sign[1] else "-")
        return [Term(start, sign.end(), code, code, "code", True)]
    words = []
    for word in _RUN_TOGETHER.split(token["word"]):
        words.append(Term(start, start + len(word), *_word(word, language), word[0].isupper()))
        start += len(word)
    return words


def _of_date(written: str, start: int, end: int, language: str) -> list[Term]:
    from dateutil.parser import ParserError, parse

    day_first = not written[:4].isdigit() and (language != "en" or "." in written)
    try:
        date = parse(written, dayfirst=day_first)
    except ParserError:
        return [Term(start, end, written, written, "code")]
    year, month, day = str(date.year), f"month {date.month}", str(date.day)
    parts: tuple[tuple[str, Role], ...] = ((year, "number"), (month, "month"), (day, "number"))
    return [Term(start, end, part, part, role) for part, role in parts]


@lru_cache(maxsize=65_536)
def _word(written: str, language: str) -> tuple[str, str, Role]:
    form = fold(written)
    if pattern("{text.negation}").fullmatch(written):
        return form, form, "negation"
    if number := _ROMAN.get(form) or _ordinals().get(form):
        # A lone I, V or X is as often a pronoun or an initial.
        return form, str(number), "number" if len(form) > 1 else "word"
    if month := _months(language).get(form):
        return form, f"month {month}", "month"
    if any(pattern("{text.minor}", code).fullmatch(written) for code in {language, "en"}):
        return form, form, "minor"
    return form, _stem(written.lower(), language), "word"


def _stem(word: str, language: str) -> str:
    from snowballstemmer import stemmer

    if "\uac00" <= word[0] <= "\ud7af":
        return pattern("(?<=.){text.endings}$", "ko").sub("", word)
    name = "russian" if "\u0400" <= word[0] <= "\u04ff" else _STEMMERS.get(language, "english")
    return fold(stemmer(name).stemWord(word[:60]) + word[60:])


@cache
def _ordinals() -> dict[str, int]:
    return {
        fold(word): number
        for series in entries("text.ordinals")
        for number, word in enumerate(series.split(), start=1)
    }


@cache
def _months(language: str) -> dict[str, int]:
    """Full names in any of our languages. Abbreviations are too like words for that."""
    from babel.dates import get_month_names

    named = [get_month_names("abbreviated", locale=code) for code in ("en", language)]
    for code in languages():
        named += (get_month_names("wide", context, code) for context in ("format", "stand-alone"))
    months = {fold(name).rstrip("."): month for names in named for month, name in names.items()}
    return {**months, "sept": 9}
