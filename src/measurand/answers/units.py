"""The units and currencies that a number may have. Their names are those of Unicode's CLDR."""

import re
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from measurand.answers.languages import LETTER, entries, languages


class Unit(NamedTuple):
    """`size` is in the smallest unit of the same `measure`."""

    measure: str
    size: Fraction = Fraction(1)


# Months have no fixed number of days, and so are a measure of their own.
_SIZES: dict[str, dict[str, int | str]] = {
    "time": {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800},
    "months": {"month": 1, "year": 12},
    "length": {
        "millimeter": 1,
        "centimeter": 10,
        "meter": 1000,
        "kilometer": 10**6,
        "inch": "25.4",
        "foot": "304.8",
        "mile": 1_609_344,
    },
    "mass": {"milligram": 1, "gram": 1000, "kilogram": 10**6},
    "volume": {"milliliter": 1, "liter": 1000},
    **{name: {name: 1} for name in ("percent", "celsius", "fahrenheit")},
    **{name: {name: 1} for name in ("megabyte", "gigabyte", "terabyte")},
}
CURRENCY_SIGNS = "$€£¥₹₩₽"
# Abbreviations that are words too, or end one as in "the 1960s".
_AMBIGUOUS = {"in", "s", "d", "a", "t", "j", "an", "w", "y", "mi", "\u0441", "\u0433"}


@cache
def _units() -> dict[str, Unit]:
    from babel.units import format_unit

    named = {
        re.sub(r"^\d\s?|\.$", "", format_unit(count, name, length, locale=locale)).lower(): (
            Unit(measure, Fraction(size))
        )
        for length in ("short", "long")
        for locale in (*(code for code in languages() if code != "en"), "en_GB", "en")
        for measure, sizes in _SIZES.items()
        for name, size in sizes.items()
        for count in (1, 2, 5)
    }
    for sign, *names in map(str.split, entries("text.currencies")):
        named |= dict.fromkeys((sign, *names), Unit(sign))
    return {name: unit for name, unit in named.items() if name not in _AMBIGUOUS}


@cache
def _unit_pattern() -> re.Pattern[str]:
    names = "|".join(map(re.escape, sorted(_units(), key=len, reverse=True)))
    # The optional "n" is German's dative, as in "in 30 Tagen".
    kinds = "|".join(entries("text.before_unit"))
    return re.compile(rf"[ -]?(?:(?:{kinds}) )?({names})(?:(?<=e)n)?(?!{LETTER})", re.IGNORECASE)


def unit_after(text: str, end: int) -> tuple[Unit, int] | None:
    """The unit of a number that ends at `end`, and where the unit ends."""
    name = _unit_pattern().match(text, end)
    unit = _units().get(name[1].lower()) if name else None
    return (unit, name.end()) if name and unit else None
