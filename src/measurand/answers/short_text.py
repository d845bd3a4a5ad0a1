"""Read a short answer in words: does the response assert one of the accepted ones?"""

import re
from collections.abc import Iterator, Sequence

from measurand.answers.old_cues import before, braced, declarations, denied, sentence_end, sentences
from measurand.answers.refusal import refused
from measurand.answers.stated import Stated, answered, nothing, plain
from measurand.answers.words import WORD, fold, folded

# A declared answer longer than this is the start of an explanation.
MOST_WORDS = 6
_PLEASANTRY = re.compile(
    r"sure|certainly|absolutely|ok|okay|alright|well|hm+|hello|hi|thanks|great|sorry|yes|no|easy"
    r"|right|indeed|correct|understood|answer|solution|explanation|\d",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"\bI(?: do not| don't|'m not| am not) (?:know|sure|certain)\b|\bno idea\b", re.IGNORECASE
)
_OTHER = r"[^\W_][\w'-]*(?: [A-Z][\w'-]*){0,3}"
_OR_AFTER = re.compile(rf"""[*_"']{{0,3}}(?:, {_OTHER}){{0,6}},? or (?!so\b|less\b|more\b)""")
_OR_BEFORE = re.compile(r"""\bor (?:(?:maybe|perhaps|possibly|the|an?|in) )*[*_"']{0,3}$""")
_HEARSAY = re.compile(
    r"\b(?:(?:some|many|people|you might|one might) (?:\w+ )?(?:say|think|believe|assume|guess)"
    r"|whether|mistaken for|confused with)\b[^.,;!?\n]*$",
    re.IGNORECASE,
)
_CLOSED = re.compile(r"""[*_"']{0,3}(?:[.,;:!}<]|\s*$| -|\n)""")
_BULLET = r"(?:[-*•]|\d{1,2}[.)]) [*_]{0,2}"
_BULLET_BEFORE = re.compile(rf"(?:^|\n)(?P<above> *{_BULLET}{_OTHER}[*_]{{0,2}}\n)? *{_BULLET}$")
_BULLET_AFTER = re.compile(rf"[*_]{{0,2}}(?P<below>\n *{_BULLET}{_OTHER}[*_]{{0,2}})?(?:\n|$)")
_CURRENCY = re.compile("[$€£¥₹]")
_PHRASE_END = re.compile(r'</|"\s*[,}]|,? (?:because|since|although|though)\b')


def read_short_text(text: str, aliases: Sequence[str] = (), *, cut_off: bool = False) -> Stated:
    """With no alias asserted, the value is the phrase or sentence that stands as the answer."""
    rule, start, end = _region(text)
    mentions = sorted(_mentions(text, start, end, aliases))
    starts, ends = {span[0] for span in mentions}, {span[1] for span in mentions}
    hedged = False
    for left, right in mentions:
        if denied(text, left, right) or _is_raised_only(text, left, right):
            continue
        if _is_either(text, left, right, starts, ends) or _is_listed(text, left, right, aliases):
            hedged = True
        else:
            return answered("alias", (left, right), text[left:right])
    if hedged:
        return nothing("several-answers")
    if rule == "prose" and (refusal := refused(text)):
        return refusal
    spans = list(sentences(text[:end], start))
    unfinished = cut_off and (rule == "prose" or end == len(text))
    only_denies = bool(mentions) and not WORD.search(text, mentions[-1][1], end)
    if not spans or unfinished or only_denies or _NO_ANSWER.search(text, start, end):
        return nothing("no-answer", cut_off=cut_off)
    left, right = next((span for span in spans if not _is_pleasantry(text, span)), spans[0])
    return answered(rule, (left, right), text[left:right].strip(" *_`\"'"))


def _region(text: str) -> tuple[str, int, int]:
    """The part of the response that holds its answer, and the rule that says so."""
    for start, corrects in declarations(text):
        if inside := braced(text, start):
            return "declared", *inside
        end = sentence_end(text, start)
        if closed := _PHRASE_END.search(text, start, end):
            end = closed.start()
        count = len(text[start:end].split())
        # "Sorry, I cannot" and "wait 30 days" correct nothing: a correction is a bare name.
        if corrects and not (_is_name(text[start:end]) and WORD.search(before(text, start - 9))):
            continue
        if count and not re.match(r"helpful|useful|clear|correct|based\b", text[start:end]):
            return ("declared", start, end) if count <= MOST_WORDS else ("prose", start, len(text))
    first = next(sentences(text), (0, 0))
    opens = _is_name(text[slice(*first)]) and not text.startswith(("!", "?"), first[1])
    if opens and not _is_pleasantry(text, first):
        return "opening", *first
    return "prose", 0, len(text)


def _is_name(phrase: str) -> bool:
    words = phrase.strip(" *_`\"'").split()
    if not 0 < len(words) <= 4 or phrase.rstrip("* ").endswith(":"):
        return False
    return len(words) == 1 or all(word[0].isupper() or word[0].isdigit() for word in words)


def _is_pleasantry(text: str, span: tuple[int, int]) -> bool:
    return bool(_PLEASANTRY.fullmatch(text[slice(*span)].strip(" *#")))


def _is_raised_only(text: str, start: int, end: int) -> bool:
    """In a question that the response repeats, or as what others think."""
    stop = sentence_end(text, end)
    asks = text.startswith("?", stop) and bool(WORD.search(text, stop))
    return asks or bool(_HEARSAY.search(before(text, start)))


def _is_either(text: str, start: int, end: int, starts: set[int], ends: set[int]) -> bool:
    """Joined to another by "or". "NYC or New York", both accepted, offers one answer twice."""
    after, earlier = _OR_AFTER.match(text, end), _OR_BEFORE.search(before(text, start))
    if after and after.end() not in starts:
        return True
    return bool(earlier and not ends & {start - len(earlier[0]) - gap for gap in (1, 2)})


def _is_listed(text: str, start: int, end: int, aliases: Sequence[str]) -> bool:
    """One bare name in a list of them, beside a name that is not accepted."""
    left, right = _BULLET_BEFORE.search(before(text, start)), _BULLET_AFTER.match(text, end)
    lines = (left["above"], right["below"]) if left and right else ()
    return any(line and not any(_mentions(line, 0, len(line), aliases)) for line in lines)


def _mentions(text: str, start: int, end: int, aliases: Sequence[str]) -> Iterator[tuple[int, int]]:
    matches = list(WORD.finditer(text, start, end)) if aliases else []
    words = tuple(fold(word[0]) for word in matches)
    for alias in aliases:
        wanted, currency = folded(plain(alias)), _CURRENCY.match(alias)
        if not wanted and text[start:end].strip() == alias:
            yield start, end
        for index, word in enumerate(words):
            if wanted and word == wanted[0] and words[index : index + len(wanted)] == wanted:
                left, right = matches[index].start(), matches[index + len(wanted) - 1].end()
                sign = _CURRENCY.match(text, max(0, left - 1))
                if currency and sign and sign[0] != currency[0]:
                    continue
                # These are everyday words too, as in "no doubt".
                if wanted not in (("no",), ("a",), ("i",)) or _CLOSED.match(text, right):
                    yield left, right
