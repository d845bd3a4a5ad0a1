"""Read a list of words, or of brackets, whose order is the answer."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

from measurand.answers.choosing import Candidate, choose
from measurand.answers.cues import negated
from measurand.answers.languages import pattern
from measurand.answers.refusal import refused
from measurand.answers.sentences import REACH, before
from measurand.answers.slots import Slot, find_slots
from measurand.answers.stated import Stated, nothing, plain

Run = list[re.Match[str]]

_WORD = re.compile(r"[^\W\d_]+(?:['&-][^\W\d_]+)*")
_BRACKET = re.compile(r"[()\[\]{}<>]")
_WRAPPER = re.compile(r"\\(?:boxed|text\w*|math\w+) ?\{")
_CLOSING_BRACE = re.compile(r"(?<!\\)\}")
_MARKUP = re.compile(r"</?answer>|```\w*|\\[()\[\],;! ]|\\q?quad")
_BETWEEN_WORDS = re.compile(r"""(?:[ ,;*_`"'<>→\u3001-]|\(?\d{1,3}[.)])+""")
_BETWEEN_BRACKETS = re.compile(r"""[ ,\\"'`]*""")
_BETWEEN_LINES = re.compile(r"[^\w\n:]{0,9}\n[^\w\n]{0,9}(?:\d+[.)][^\w\n]{0,9})?")
_ENDS_SENTENCE = re.compile(r"""[ *_`"'$\]}]*(?:[.!\n\u3002]|$)""")
_STEP = re.compile(r"\W{0,4}(?:\w+ )?\d{1,3}(?::|\.[^\n]*\w)")
# With more text than this after it, a list was a step of the working.
MOST_AFTER = 400
_OR = r"""[ *_`"'$,]{1,6}{or}"""
_AFTER_OR = r"""{or}[ *_`"'$]{1,6}$"""


def elements(text: str) -> list[str]:
    """Its words, or if it has none its brackets."""
    text = plain(text).casefold()
    return _WORD.findall(text) or _BRACKET.findall(text)


def read_sequence(text: str, keys: Sequence[str], *, cut_off: bool = False) -> Stated:
    """The keys say which elements to look for. Their order plays no part in the reading."""
    known = {element for key in keys for element in elements(key)}
    bare = _without_markup(text)
    has_words = not keys or any(map(_WORD.match, known))
    runs = list(_lists_of_words(bare, known) if has_words else _runs_of_brackets(bare))
    slots = [slot for slot in find_slots(text) if slot.asserted]
    declared = list(_declared(bare, slots, runs, cut_off))
    # A declaration that no list follows leaves the working's lists no answer.
    start = max((slot.start for slot in slots if slot.rule != "correction"), default=0)
    closing = [] if cut_off else _closing(bare, runs, start)
    chosen = choose(text, declared, closing, same=lambda a, b: elements(a) == elements(b))
    return chosen or refused(text) or nothing("no-sequence", cut_off=cut_off)


def _declared(
    bare: str, slots: Sequence[Slot], runs: Sequence[Run], cut_off: bool
) -> Iterator[Candidate]:
    """The first list after each declaration."""
    starts = [run[0].start() for run in runs]
    for slot in slots:
        index = bisect_left(starts, slot.start)
        reach = 0 if slot.rule == "correction" else REACH
        if index == len(runs) or starts[index] > slot.start + reach:
            continue
        end = runs[index][-1].end()
        is_unfinished = cut_off and not bare[end : end + REACH].strip(" ,")
        goes_on = slot.rule == "correction" and not _ENDS_SENTENCE.match(bare, end)
        if not is_unfinished and not goes_on and not negated(bare, starts[index]):
            yield _candidate(bare, runs[index], "declared", slot.final)


def _closing(bare: str, runs: Sequence[Run], start: int) -> list[Candidate]:
    """The last list, if it ends a sentence and the working does not go on."""
    if not runs or runs[-1][0].start() < start:
        return []
    start, end = runs[-1][0].start(), runs[-1][-1].end()
    if not _ENDS_SENTENCE.match(bare, end) or negated(bare, start):
        return []
    # Working that breaks off, as in "7: ( ; stack: [ (", may end in the key by chance.
    is_step = _STEP.match(bare, bare.rfind("\n", 0, start) + 1, start)
    if is_step and not _WORD.search(bare, end):
        return []
    candidate = _candidate(bare, runs[-1], "closing")
    return [replace(candidate, partial=len(bare) - end > MOST_AFTER)]


def _candidate(bare: str, run: Run, rule: str, final: bool = False) -> Candidate:
    start, end = run[0].start(), run[-1].end()
    value = " ".join(element[0] for element in run)
    is_hedged = pattern(_OR).match(bare, end) or pattern(_AFTER_OR).search(before(bare, start))
    return Candidate((value, "") if is_hedged else (value,), (start, end), rule, final)


def _without_markup(text: str) -> str:
    """Blanked, so that spans hold. A box ends at its line's last brace: it may hold others."""
    lines = []
    for line in _MARKUP.sub(_blank, text).split("\n"):
        line, wrappers = _WRAPPER.subn(_blank, line)
        characters = list(line)
        for brace in list(_CLOSING_BRACE.finditer(line))[::-1][:wrappers]:
            characters[brace.start()] = " "
        lines.append("".join(characters))
    return "\n".join(lines)


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _runs_of_brackets(text: str) -> Iterator[Run]:
    runs: list[Run] = []
    for bracket in _BRACKET.finditer(text):
        if runs and _BETWEEN_BRACKETS.fullmatch(text, runs[-1][-1].end(), bracket.start()):
            runs[-1].append(bracket)
        else:
            runs.append([bracket])
    for run in runs:
        start, end = run[0].start(), run[-1].end()
        # One that touches a word is punctuation.
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield run


def _lists_of_words(text: str, known: set[str]) -> Iterator[Run]:
    runs: list[Run] = [[]]
    end = 0
    for word in _WORD.finditer(text):
        name = word[0].casefold()
        ends_list = name not in known and pattern("{is}|{or}|be").fullmatch(name)
        if ends_list or not _are_joined(text, end, word.start()):
            runs.append([])
        if not ends_list and (name in known or not pattern("{and}").fullmatch(name)):
            runs[-1].append(word)
        end = word.end()
    for run in runs:
        # A list has most of the words, and little else. A sentence about two of them is none.
        present = len({word[0].casefold() for word in run} & known)
        if run and (not known or 2 * present > max(len(run), len(known))):
            yield run


def _are_joined(text: str, end: int, start: int) -> bool:
    if _BETWEEN_WORDS.fullmatch(text, end, start):
        return True
    if not _BETWEEN_LINES.fullmatch(text, end, start):
        return False
    # A list with one word to a line.
    upper = before(text, end).rpartition("\n")[2]
    lower = text[start : start + REACH].partition("\n")[0]
    return len(_WORD.findall(upper)) == len(_WORD.findall(lower)) == 1 and ":" not in lower
