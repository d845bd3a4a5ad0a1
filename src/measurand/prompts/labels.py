"""Option labels (A, B, C or 1, 2, 3), and options such as "A and B" that refer to them."""

import re
from functools import lru_cache
from string import ascii_uppercase
from typing import Literal

LETTERS = tuple(ascii_uppercase)

Alphabet = Literal["letters", "digits", "unusual"]
ALPHABETS: dict[Alphabet, tuple[str, ...]] = {
    "letters": LETTERS,
    # "10" would share its first token with "1".
    "digits": tuple("123456789"),
    # Out of sequence, and with no A or I, which are words.
    "unusual": tuple("QZJVKWYPGMRTHNFLSUOX"),
}

_LABEL = r"\(?[A-Ha-h]\)?"
_REFERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|any|either|one|each|two|some)\b(?: of)?(?: the| these)?"
    r"(?: (?:options|answers|choices|statements))?(?: \w+ed)? (?:above|below|preceding|previous)"
    r"(?: (?:options|answers|choices|statements|are|is)\b|\W*$))"
    r"|(?i:\b(?:listed|mentioned|given|stated) above\W*$)"
    rf"|^(?i:(?:both|either|neither|only|options?|answers?|choices?) )*{_LABEL}(?: {_LABEL})*"
    rf"(?:(?:,|,? (?i:and|or|nor|but not|&)) {_LABEL})+(?i: only| are \w+)?\W*$"
)


def alphabet_for(alphabet: Alphabet, count: int) -> Alphabet:
    """Letters stand in for an alphabet that is too short."""
    return alphabet if count <= len(ALPHABETS[alphabet]) else "letters"


def labels_for(alphabet: Alphabet, count: int, shift: int = 0) -> tuple[str, ...]:
    """At a `shift` of 1, the first option wears the second label and the last wears the first."""
    labels = ALPHABETS[alphabet_for(alphabet, count)][:count]
    return labels[shift:] + labels[:shift]


@lru_cache(maxsize=256)
def refer_to_each_other(options: tuple[str, ...]) -> bool:
    """Whether an option such as "all of the above" or "A and B" needs this order and labelling."""
    return any(_REFERS.search(option.strip()) for option in options)
