"""Find the places where a response says that it gives its answer. Knows no kind of answer."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from measurand.answers.cues import supposed
from measurand.answers.languages import pattern
from measurand.answers.sentences import before, braced, sentence_end

# A response with more is caught in a loop, and only its last can matter.
MOST_PHRASES = 200
_ANSWER_IS = (
    r"{answer}(?: (?P<after>{final}|{endorsed}|{disowned}))?"
    r"(?:(?:,? {about}[^!?\n:\u3002]{0,80}?)?[*_,]{0,2} ?{is}[*_]{0,2} ?[:,\u3001]?"
    r"""|[ *_"']{0,4}(?:[:=]|[-\u2014](?= )|\]:?)|(?P<heading>[* ]{0,4}\n))"""
)
_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?: ?(?=\{)| (?P<bare>[^\s$]+?)(?=[.,]?(?:[\s$]|$)))")
# GSM8K's two marks. The first is no Markdown heading.
_GSM8K = re.compile(r"####(?=[-$\d.,/ ]{1,40}$)|^ ?A:", re.MULTILINE)
_CORRECTION = (
    r"(?:(?:{hesitates}|{retracts}|\bno\b(?=[,:.]))[ ,.:;!\u3001\u3002-]{0,4}){1,3}{it_is}?"
)
_OPENS_CORRECTION = r"{hesitates}|{retracts}"
_SECOND_STEP = re.compile(r"[.;]\s+\(?2[.)] ")
_LEAD = re.compile(r"""[\s*_`"':]{0,40}""")
_FIRST_STEP = re.compile(
    r"(?:step |\()?1(?:[.):]| [-\u2014](?! ?[\d(\\]))[*]{0,2} +\S", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Slot:
    """An answer should stand at `start`. A box ends at `end`; otherwise the sentence does.

    A slot that is not `asserted` holds what the response rejects, or what others might say.
    One that is `final` is a box or "the final answer", which settles whatever came before.
    A correction ("no, wait, it is") counts only if a bare answer follows.
    """

    rule: Literal["declared", "boxed", "correction"]
    start: int
    end: int
    asserted: bool = True
    final: bool = False


def find_slots(text: str) -> list[Slot]:
    """In the order of the text."""
    slots = [*_phrases(text), *_boxes(text), *_corrections(text)]
    slots += (_open_slot("declared", text, x.end(), final=True) for x in _GSM8K.finditer(text))
    return sorted(slots, key=lambda slot: slot.start)


def _open_slot(
    rule: Literal["declared", "correction"], text: str, index: int, **facts: bool
) -> Slot:
    lead = _LEAD.match(text, index)
    assert lead is not None
    return Slot(rule, lead.end(), sentence_end(text, lead.end()), **facts)


def _phrases(text: str) -> Iterator[Slot]:
    for phrase in deque(pattern(_ANSWER_IS).finditer(text), MOST_PHRASES):
        left = before(text, phrase.start())
        line = left.rpartition("\n")[2]
        if phrase["heading"] and not pattern(r"[#* ]*(?:{final}|{endorsed})? ?").fullmatch(line):
            continue
        # The words that qualify the noun, before it or after.
        near, after = line[-30:], phrase["after"] or ""
        is_disowned, is_final = (
            bool(pattern(words + r"(?: \w+)?[ *_]*$").search(near) or pattern(words).match(after))
            for words in ("{disowned}", "{final}")
        )
        # In "your best answer" the last word decides, but "second-best" is one word.
        is_endorsed = pattern(r"(?<!-)(?<!second )(?<!next ){endorsed}[ *_]*$").search(near)
        is_own = is_final or not is_disowned or bool(is_endorsed)
        asserted = is_own and not supposed(text, phrase.start())
        slot = _open_slot("declared", text, phrase.end(), asserted=asserted, final=is_final)
        # "Answer:" may head the numbered steps of the working.
        is_list = "\n" in text[phrase.start() : slot.start] or _SECOND_STEP.search(
            text, slot.start, slot.start + 400
        )
        if not (is_list and _FIRST_STEP.match(text, slot.start)):
            yield slot


def _boxes(text: str) -> Iterator[Slot]:
    for box in _BOX.finditer(text):
        inside = box.span("bare") if box["bare"] else braced(text, box.end())
        if inside and text[slice(*inside)].strip():
            yield Slot("boxed", *inside, final=True)


def _corrections(text: str) -> Iterator[Slot]:
    reached = 0
    for cue in pattern(_OPENS_CORRECTION).finditer(text):
        if cue.start() >= reached and (words := pattern(_CORRECTION).match(text, cue.start())):
            reached = words.end()
            yield _open_slot("correction", text, reached)
