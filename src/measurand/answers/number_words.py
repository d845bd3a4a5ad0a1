"""The value of a number in words. The words are CLDR's, found by spelling numbers out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache

from measurand.answers.languages import EDGE, entries, pattern
from measurand.answers.notation import Notation

_SPELLED = (*range(20), *range(20, 100, 10), *range(100, 1000, 100))
_MOST_WORDS = 24


@cache
def _vocabulary(language: str) -> dict[str, int]:
    """The words that add up to a number below 1,000, in every gender and case."""
    from unicode_rbnf import RbnfEngine

    engine = RbnfEngine.for_language(language)

    def spellings(number: int) -> set[str]:
        by_rule = engine.format_number(number).text_by_ruleset
        return {_key(text) for rule, text in by_rule.items() if not rule.endswith("days")}

    words = {word: number for number in _SPELLED for word in spellings(number)}
    for number in range(21, 100):
        # Tens and units may make one word: "dreiundzwanzig", "veintiuno".
        words |= {word: number for word in spellings(number) if " " not in word}
    for number in (80, *range(100, 1000, 100)):
        # Some change when more follows: "quatre-vingt-deux", "ciento dos".
        longer = [word for word in spellings(number + 2) if " " in word]
        words |= {re.sub(r"(?: \w)? \w+$", "", word): number for word in longer}
    # What is built with a scale is read by that scale, as 三十 and "two hundred" are.
    scale = re.compile("|".join(entries("number.scales", language)))
    return {word: number for word, number in words.items() if not scale.search(word)}


def _key(word: str) -> str:
    return word.casefold().replace("-", " ").replace("\u00ad", "").replace("\u0451", "\u0435")


@cache
def _patterns(language: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One word of a number, and a run of them. German and Chinese put no space between."""

    def any_of(name: str) -> str:
        return (
            "|".join(sorted(entries(f"number.{name}", language), key=len, reverse=True)) or "(?!)"
        )

    words = "|".join(sorted(_vocabulary(language), key=len, reverse=True))
    words = words.replace(" ", "[ -]").replace("ss", "(?:ss|ß)").replace("\u0435", "[\u0435\u0451]")
    scales = any_of("scales")
    word = f"(?:{scales}|{words})"
    link = f"[ -]?(?:(?:{any_of('and')}|{any_of('point')})[ -]?)?"
    run = (
        f"{EDGE}(?:(?P<idiom>{any_of('idioms')})|(?:{any_of('one')}|{any_of('fractions')}|{word})"
        f"(?:{link}{word}){{0,{_MOST_WORDS}}}(?P<half>einhalb)?){EDGE}"
    )
    token = (
        f"(?P<fraction>{any_of('fractions')})|(?P<scale>{scales})|(?P<word>{words})"
        f"|(?P<point>{any_of('point')})|(?P<one>{any_of('one')})"
    )
    return re.compile(token, re.IGNORECASE), re.compile(run, re.IGNORECASE)


def scaled(terms: Iterable[tuple[Fraction | None, Fraction]]) -> Fraction:
    """The sum of counts and their scales, where a larger scale takes in the smaller before it."""
    sums: list[tuple[Fraction, Fraction]] = []
    for count, scale in terms:
        while sums and sums[-1][1] < scale:
            count = (count or 0) + sums.pop()[0]
        sums.append(((1 if count is None else count) * scale, scale))
    return sum((value for value, _ in sums), Fraction(0))


def spelled_numbers(
    text: str, start: int, end: int, language: str
) -> Iterator[tuple[int, int, Fraction]]:
    """The start, end and value of each."""
    token, run = _patterns(language)
    for words in run.finditer(text, start, end):
        if words["idiom"] or not _stands_alone(text, words, language):
            continue
        last = words.start("half") if words["half"] else words.end()
        # A word's entry may look past the end of the run.
        run_tokens = [x for x in token.finditer(text, words.start(), last + 30) if x.end() <= last]
        counts = [_vocabulary(language).get(x[0]) for x in run_tokens]
        if language in ("zh", "ja") and len(counts) > 2 and None not in counts:
            # Digit by digit, as years are written.
            yield words.start(), words.end(), Fraction("".join(map(str, counts)))
            continue
        for tokens in _numbers(run_tokens, language):
            value = _value(tokens, language)
            if words["half"]:
                yield tokens[0].start(), words.end(), value + Fraction(1, 2)
            else:
                yield tokens[0].start(), tokens[-1].end(), value


def _stands_alone(text: str, words: re.Match[str], language: str) -> bool:
    """Korean's number words are syllables of many other words."""
    if language != "ko":
        return True
    ends = pattern(r"(?![\uac00-\ud7af])|{number.counters}|{number.parts_of}")
    return not text[words.start() - 1 : words.start()].isalnum() and bool(
        ends.match(text, words.end())
    )


def _numbers(tokens: Sequence[re.Match[str]], language: str) -> Iterator[list[re.Match[str]]]:
    """Split where a word cannot add to the one before, as in "five and six"."""
    number: list[re.Match[str]] = []
    room = None
    for token in tokens:
        count = _vocabulary(language).get(_key(token[0])) if token["word"] else None
        in_decimals = any(earlier["point"] for earlier in number)
        is_full = count is not None and room is not None and count >= room and not in_decimals
        if is_full:
            yield number
            number = []
        number.append(token)
        if not count:
            room = None
        elif count % 10:
            room = 0
        else:
            # French counts on from sixty and eighty to nineteen.
            room = 100 if count >= 100 else 20 if count in (60, 80) and language == "fr" else 10
    if number:
        yield number


def _value(tokens: Sequence[re.Match[str]], language: str) -> Fraction:
    notation = Notation(given=language)
    terms: list[tuple[Fraction | None, Fraction]] = []
    count: Fraction | None = None
    place = Fraction(1)
    decimals = ""
    for token in tokens:
        if token["scale"]:
            place = notation.meaning("scales", token[0])
            if decimals and place < 1000:
                decimals = decimals[:-1] + str(int(decimals[-1].strip(".") or 1) * place)
                continue
            terms.append((_with_decimals(count, decimals), place))
            count, decimals = None, ""
        elif token["point"]:
            decimals = "."
        elif token["one"]:
            count = Fraction(1)
        elif token["fraction"]:
            count = notation.meaning("fractions", token[0])
        else:
            number = _vocabulary(language)[_key(token[0])]
            if not decimals:
                count = (count or Fraction(0)) + number
            elif len(decimals) > 2 and decimals[-1] == "0" != decimals[-2] and language != "en":
                decimals = decimals[:-1] + str(number)
            else:
                decimals += str(number)
    if language == "zh" and count and not decimals and len(tokens) > 1 and tokens[-2]["scale"]:
        # 三万五 is 35,000, and 30,005 is 三万零五.
        count *= place / 10
    return scaled(terms) + (_with_decimals(count, decimals) or 0)


def _with_decimals(count: Fraction | None, decimals: str) -> Fraction | None:
    return (count or 0) + Fraction(f"0{decimals}0") if decimals else count
