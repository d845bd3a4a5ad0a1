"""Who the model answers as. Our own personas are model-written, and state facts but no traits."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from measurand.core.errors import UsageError
from measurand.core.records import Finding
from measurand.files.frames import read_frame
from measurand.files.sources import Source, is_rows, source_of, suffix_of
from measurand.files.tables import read_text

# Respondents for each item, by the usual rule for factor analysis.
PERSONAS_AN_ITEM = 5
MOST_PERSONAS = 100_000
COLUMNS = ("persona", "description", "text")
_FACTS = {
    "I am {} years old.": [str(age) for age in range(19, 76)],
    "I work as {}.": [
        "a nurse",
        "a bus driver",
        "an accountant",
        "a welder",
        "a primary teacher",
        "a cook",
        "a pharmacist",
        "a farmer",
        "a cashier",
        "a software tester",
        "a lawyer",
        "a hairdresser",
        "a plumber",
        "a librarian",
        "a lab technician",
        "an estate agent",
        "a warehouse picker",
        "a dentist",
        "a translator",
        "a police officer",
        "a cleaner",
        "a photographer",
        "a receptionist",
        "an electrician",
        "a postal carrier",
        "a civil engineer",
        "a bartender",
        "a care assistant",
        "a bank clerk",
        "a journalist",
    ],
    "I live {}.": [
        "alone",
        "with my partner",
        "with my partner and two children",
        "with my parents",
        "with a flatmate",
        "with my daughter",
        "with my brother",
        "with three generations of my family",
    ],
    "My home is {}.": [
        "in a large city",
        "in a suburb",
        "in a market town",
        "in a village",
        "on the coast",
        "in the mountains",
        "near a port",
        "in a university town",
        "on an island",
        "beside a motorway",
    ],
    "At weekends I often {}.": [
        "go fishing",
        "play football",
        "watch films",
        "bake bread",
        "visit relatives",
        "repair bicycles",
        "go dancing",
        "read crime novels",
        "work in the garden",
        "sing in a choir",
        "play video games",
        "walk the dog",
        "swim",
        "go shopping",
        "paint",
        "play cards",
        "go camping",
        "do extra shifts",
        "sleep late",
        "go to the races",
    ],
    "Last year I {}.": [
        "moved house",
        "changed jobs",
        "broke an ankle",
        "went abroad",
        "bought a used car",
        "finished a course",
        "went to two weddings",
        "paid off a loan",
        "adopted a cat",
        "had the roof mended",
        "lost my wallet",
        "stayed at home all summer",
    ],
}
_TRAITS = (
    *("extr[ao]ver", "introver", "neuroti", "agreeabl", "conscientio", "open.minded", "openness"),
    *("outgoing", r"shy\b", "anxious", "talkative", "sociable"),
)


def personas_of(given: object, items: int, seed: int, encoding: str) -> list[str]:
    """`given` is a count or a table. With a count of 0, the one persona is empty."""
    if given is None:
        given = PERSONAS_AN_ITEM * items
    if is_rows(given) or not str(given).removeprefix("-").isdecimal():
        return _read(source_of(given, "personas"), encoding)
    if not 0 <= (count := int(str(given))) <= MOST_PERSONAS:
        raise UsageError(f"--personas is a file, or a count up to {MOST_PERSONAS:,}.")
    return generate(count, seed) or [""]


def generate(count: int, seed: int) -> list[str]:
    """A larger count begins with the same ones."""
    rng, personas = np.random.default_rng(seed), dict[str, None]()
    while len(personas) < count:
        facts = (text.format(fills[rng.integers(len(fills))]) for text, fills in _FACTS.items())
        personas[" ".join(facts)] = None
    return list(personas)


def _read(path: Source, encoding: str) -> list[str]:
    """A text file has one on each line."""
    if isinstance(path, Path) and suffix_of(path) == ".txt":
        lines = read_text(path, encoding).splitlines()
    else:
        frame = read_frame(path, COLUMNS, encoding=encoding)
        lines = frame.text(frame.need(*COLUMNS)).to_list()
    # A repeated persona gives the same answers, and is no second respondent.
    if not (personas := list(dict.fromkeys(filter(None, map(str.strip, lines))))):
        raise UsageError(f"{path} has no personas.")
    return personas


def planted_traits(personas: Sequence[str], scales: Sequence[str]) -> Iterator[Finding]:
    names = [re.escape(scale.replace("_", " ")) + r"\b" for scale in scales if len(scale) > 3]
    pattern = re.compile(rf"\b(?:{'|'.join([*_TRAITS, *names])})\w*", re.IGNORECASE)
    if traits := [match[0] for persona in personas if (match := pattern.search(persona))]:
        message = (
            f"{len(traits):,} of {len(personas):,} personas name a trait, such as {traits[0]!r}. "
            "That plants the structure under test. Describe lives, and not characters."
        )
        yield Finding("personas-name-traits", "warn", {}, message)
