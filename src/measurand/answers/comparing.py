"""Hold an answer that has been read against the key, or against another answer."""

from measurand.answers.math_comparing import match_math
from measurand.answers.numerals import value_of
from measurand.answers.sequence import elements
from measurand.answers.stated import Match, plain
from measurand.answers.words import match_text, same_text
from measurand.core.records import Item, Kind
from measurand.core.selections import selected


def match(item: Item, value: str, response: str) -> Match:
    """Whether `value`, which was read from `response`, is one of the item's right answers."""
    if item.kind == "math":
        return match_math(value, item.answers)
    if item.kind == "text":
        return match_text(value, item.answers, item.question, response)
    return Match(any(same_answer(item.kind, value, key) for key in item.answers))


def same_answer(kind: Kind, one: str, other: str) -> bool:
    """Two answers that cannot be compared in time are taken to differ."""
    if kind == "number":
        return one == other or value_of(one) == value_of(other) is not None
    if kind == "math":
        return bool(match_math(one, [other]).right)
    if kind == "selection":
        return selected(one) == selected(other)
    if kind == "sequence":
        return elements(one) == elements(other)
    return same_text(plain(one), plain(other))
