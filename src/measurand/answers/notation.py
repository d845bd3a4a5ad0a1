"""How one text writes its numbers: which mark is decimal, and how large a billion is."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from measurand.answers.languages import language_of, languages

# So much of a text's end shows its language and its habits.
_SAMPLE = 800
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,])\d{3}(?:\1\d{3})*|(?:,\d\d)+,\d{3})")
# Numbers that can be read in only one way.
_SHOWS = {
    ".": re.compile(r"(?<![\d.,])(?:\d+\.\d\d?|0\.\d+|\d+,\d{3}(?:,\d{3}|\.\d+))(?![.,]?\d)"),
    ",": re.compile(r"(?<![\d.,])(?:\d+,\d\d?|0,\d+|\d+\.\d{3}(?:\.\d{3}|,\d+))(?![.,]?\d)"),
}


@dataclass(frozen=True)
class Notation:
    """That of `text`, or else of the `question` that it answers, unless a language is `given`."""

    text: str = ""
    question: str = ""
    given: str | None = None

    @cached_property
    def sample(self) -> str:
        return self.text[-_SAMPLE:].strip()

    @cached_property
    def language(self) -> str | None:
        return self.given or language_of(self.sample) or language_of(self.question[-_SAMPLE:])

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The likelier first. Models often keep the English point in other languages."""
        marks: list[str] = languages()[self.language]["number"]["decimal"] if self.language else []
        if marks == ["."]:
            return marks
        sample = self.sample.replace("{,}", ",")
        shown = [mark for mark, shows in _SHOWS.items() if shows.search(sample)]
        return shown if len(shown) == 1 else marks or [".", ","]

    def value(self, digits: str) -> tuple[Fraction, bool] | None:
        """Of digits with points and commas, and whether it is a guess. None for "1,2,3"."""
        parts = re.fullmatch(r"(.*)([.,])(\d+)", digits)
        if parts is None:
            return Fraction(digits), False
        whole, mark, decimals = parts.groups()
        as_grouped = Fraction(re.sub(r"\D", "", digits))
        as_decimal = as_grouped / 10 ** len(decimals)
        if whole and not whole.isdecimal():
            if mark in whole:
                return (as_grouped, False) if _GROUPED.fullmatch(digits) else None
            return (as_decimal, False) if _GROUPED.fullmatch(whole) else None
        if not _GROUPED.fullmatch(digits):
            if mark == "." or "," in self.decimal_marks:
                return as_decimal, mark == "," and self.language is None
            return None
        marks = self.decimal_marks
        # Nobody writes seventy as 70,000.
        if (mark, decimals) == (",", "000"):
            return as_grouped, False
        if mark not in marks:
            is_foreign = languages()[self.language or "en"]["number"].get("spaced_thousands", False)
            return as_grouped, is_foreign and decimals != "000"
        if marks == [mark]:
            return as_decimal, False
        if self.language is None:
            return (as_decimal, True) if mark == "." else (as_grouped, False)
        return as_grouped, mark == marks[0]

    def meaning(self, table: str, word: str) -> Fraction:
        """A word's value in a table such as `scales`. Languages differ on "billion"."""
        values = _meanings(table, word.lower())
        if len(set(values.values())) > 1:
            return values.get(self.language or "en") or values.get("en") or min(values.values())
        return next(iter(values.values()))


@lru_cache(maxsize=1024)
def _meanings(table: str, word: str) -> dict[str, Fraction]:
    # An entry may ask for a digit before it.
    return {
        code: Fraction(value)
        for code, words in languages().items()
        for entry, value in words["number"].get(table, {}).items()
        if re.fullmatch(f"0(?:{entry})", f"0{word}", re.IGNORECASE)
    }
