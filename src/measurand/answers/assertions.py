"""What a response in words asserts: where its answer stands, and what it only mentions.

Nothing here sees a key.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from measurand.answers.cues import CLOSERS, called_wrong, negated, supposed
from measurand.answers.languages import UNSPACED, pattern
from measurand.answers.sentences import Span, before, sentence_end, sentences
from measurand.answers.slots import Slot, find_slots
from measurand.answers.terms import terms

# A declared answer longer than this is the start of an explanation.
MOST_WORDS = 6
MARKUP = " *_`\"'\n"
Stance = Literal["asserted", "denied", "raised", "conceded"]
_PHRASE_END = r"""</|"\s*[,}]|,? ?{text.because}|,? (?:although|though)\b"""
_ANY_WORD = re.compile(r"\w")


@dataclass(frozen=True, slots=True)
class Region:
    """The part of a response that holds its answer, and the rule that says so."""

    rule: Literal["declared", "opening", "prose"]
    start: int
    end: int


def answer_region(text: str) -> Region:
    for slot in reversed(find_slots(text)):
        if slot.asserted and (region := _of_slot(text, slot)):
            return region
    start, end = next(sentences(text), (0, 0))
    # A heading and a greeting end with the line, and an answer with a full stop.
    is_ended = text[end : end + 1] not in ("!", "?") and not is_heading(text, (start, end))
    # The full stop of an abbreviation, as in "Symphony No. 40".
    runs_on = re.match(r'\."? [a-z\d]', text[end : end + 4])
    if is_ended and not runs_on and is_name(text[start:end]) and not is_pleasantry(text[start:end]):
        return Region("opening", start, end)
    return Region("prose", 0, len(text))


def _of_slot(text: str, slot: Slot) -> Region | None:
    start, end = slot.start, slot.end
    if slot.rule == "boxed":
        wrapper = re.compile(r"\\\w+\{(.*)\}").fullmatch(text, start, end)
        return Region("declared", *(wrapper.span(1) if wrapper else (start, end)))
    if closed := pattern(_PHRASE_END).search(text, start, end):
        end = closed.start()
    content = text[start:end].strip(MARKUP)
    if slot.rule == "correction":
        # "Sorry, I cannot" and "wait 30 days" correct nothing: a correction is a bare answer.
        follows_something = len(text[max(0, start - 400) : start].split()) > 1
        is_bare = is_name(content) or (
            len(content.split()) <= MOST_WORDS
            and pattern("{retracts}").search(text, max(0, start - 30), start)
        )
        if not (
            is_bare and follows_something and re.search(r"\w[.!?\n\u3002-]", before(text, start))
        ):
            return None
    if not content or pattern("{text.no_answer_yet}").match(content):
        return None
    if len(content.split()) > MOST_WORDS:
        return Region("prose", start, len(text))
    return Region("declared", start, end)


def is_name(phrase: str) -> bool:
    words = phrase.strip(MARKUP).split()
    if not 0 < len(words) <= 4 or phrase.rstrip("* ").endswith((":", ",")):
        return False
    if re.search(f"[{UNSPACED}]", phrase):
        return len(phrase.strip(MARKUP)) <= 5
    return len(words) == 1 or all(word[0].isupper() or word[0].isdigit() for word in words)


def is_pleasantry(sentence: str) -> bool:
    return bool(
        pattern(r"{text.pleasantries}|{answer}|\d|{text.greetings}.{0,30}").fullmatch(
            sentence.strip(MARKUP + "#,:")
        )
    )


def is_heading(text: str, span: Span) -> bool:
    """A line of its own, before more text, that is marked as a heading or has several words."""
    line = text[slice(*span)].strip()
    if not text.startswith("\n", span[1]) or len(line.split()) > MOST_WORDS:
        return False
    is_title = len(line.split()) > 1 and not any(map(str.isdigit, line))
    return line.startswith(("#", "**")) or line.endswith(":") or is_title


def statements(text: str, region: Region) -> Iterator[Span]:
    """The region's sentences, less greetings, headings and the questions that it repeats."""
    for start, end in sentences(text[: region.end], region.start):
        asks = text.startswith("?", end) and _ANY_WORD.search(text, end)
        if not (
            asks or is_pleasantry(text[start:end]) or is_heading(text[: region.end], (start, end))
        ):
            yield start, end


def stance(text: str, start: int, end: int) -> Stance:
    """What the response makes of the words from `start` to `end`."""
    stop = sentence_end(text, end)
    left = before(text, start)
    if _is_supposed(left) or (text.startswith("?", stop) and _ANY_WORD.search(text, stop)):
        return "raised"
    if (
        negated(text, start)
        or called_wrong(text, end)
        # A Korean word ends with its particle.
        or ("\uac00" <= text[end - 1 : end] <= "\ud7af" and called_wrong(text, end - 1))
        or pattern("{text.negation}(?:[ -]|(?<=[^\\x00-\\u2fff]))$").search(left[-12:])
        or pattern(CLOSERS + "{text.negation_after}").match(text, end)
    ):
        return "denied"
    if pattern("{text.concedes}[^,.;!?\n\u3001\u3002]*$").search(left):
        return "conceded"
    return "asserted"


def _is_supposed(left: str) -> bool:
    """What follows a condition is asserted: "if it is unused, you may return it in 30 days"."""
    clause = pattern("{text.permits}|{if}[^,.]*,").sub("", left)
    return supposed(clause, len(clause))


def yes_or_no(text: str) -> bool | None:
    """What a text says by opening with yes, no, true or false. "No doubt" says neither."""
    closed = r"""[*_"'}]{0,3}(?:[.,;:!<\n\u3001\u3002\u2014]| ?[-(]| *$| (?:it|you|there|we|I)\b)"""
    word = pattern(rf"""[\s*_"'#]{{0,9}}(?:(?P<no>{{text.no}})|{{text.yes}}){closed}""").match(text)
    return None if word is None else not word["no"]


def polar_word(text: str) -> Span | None:
    """The first yes, no, true or false that the text asserts as an answer."""
    for place in pattern(r"^|[.,:!?\n\u3002] ?|{is} |{it_is} ").finditer(text):
        at = place.end()
        if yes_or_no(text[at : at + 40]) is not None and stance(text, at, at) != "raised":
            word = pattern("{text.no}|{text.yes}").search(text, at)
            return word.span() if word else None
    return None


def is_after_turn(text: str, index: int) -> bool:
    return bool(pattern("[,.] {text.turns}(?! I\\b)").search(text, 0, index))


def has_negation(text: str) -> bool:
    return any(term.role == "negation" for term in terms(text)) or bool(
        pattern("{text.negation_after}").search(text)
    )


def admits_ignorance(text: str) -> bool:
    """As in "I don't know", unless a guess follows."""
    admission = pattern("{text.does_not_know}").search(text)
    return bool(admission and not pattern("{text.guesses}").search(text, admission.end()))
