"""Read a list of words, or of brackets, whose order is the answer."""

import re
from collections.abc import Iterator, Sequence

from measurand.answers.old_cues import REACH, before, declarations
from measurand.answers.refusal import refused
from measurand.answers.stated import Stated, answered, nothing, plain

Run = list[re.Match[str]]

_WORD = re.compile(r"[^\W\d_]+(?:['&-][^\W\d_]+)*")
_BRACKET = re.compile(r"[()\[\]{}<>]")
_WRAPPER = re.compile(r"\\(?:boxed|text\w*|math\w+) ?\{")
_CLOSING_BRACE = re.compile(r"(?<!\\)\}")
_MARKUP = re.compile(r"</?answer>|```\w*|\\[()\[\],;! ]|\\q?quad")
_BETWEEN_WORDS = re.compile(r"""(?:[ ,;*_`"'<>→-]|\(?\d{1,3}[.)])+""")
_BETWEEN_BRACKETS = re.compile(r"[ ,\\]*")
_BETWEEN_LINES = re.compile(r"[^\w\n:]{0,9}\n[^\w\n]{0,9}(?:\d+[.)][^\w\n]{0,9})?")
_ENDS_SENTENCE = re.compile(r"""[ *_`"'$\]}]*(?:[.!\n]|$)""")
_LEADS_IN = ("is", "are", "be")
_OR = re.compile(r"""[ *_`"'$,]{1,6}or\b""")
_AFTER_OR = re.compile(r"""\bor[ *_`"'$]{1,6}$""")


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
    rule, run = _chosen(text, bare, runs)
    if run is None or (cut_off and (rule != "declared" or not text[run[-1].end() :].strip(" ,"))):
        return refused(text) or nothing("no-sequence", cut_off=cut_off)
    start, end = run[0].start(), run[-1].end()
    if _OR.match(bare, end) or _AFTER_OR.search(before(bare, start)):
        return nothing("several-answers")
    return answered(rule, (start, end), " ".join(element[0] for element in run))


def _chosen(text: str, bare: str, runs: Sequence[Run]) -> tuple[str, Run | None]:
    """The first list after the last declaration. With none, the last if it ends a sentence."""
    for start, corrects in declarations(text):
        if not corrects:
            following = (run for run in runs if start <= run[0].start() <= start + REACH)
            return "declared", next(following, None)
    closes = runs and _ENDS_SENTENCE.match(bare, runs[-1][-1].end())
    return "closing", runs[-1] if closes else None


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
        ends_list = name in (*_LEADS_IN, "or") and name not in known
        if ends_list or not _are_joined(text, end, word.start()):
            runs.append([])
        if not ends_list and (name != "and" or name in known):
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
