"""Whether a text asserts one of the keys, and how sure the rules can be of that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from measurand.answers.assertions import (
    MARKUP,
    Region,
    has_negation,
    polar_word,
    stance,
    statements,
    yes_or_no,
)
from measurand.answers.languages import entries, pattern
from measurand.answers.phrases import Fit, Mention, Passage, find_phrase
from measurand.answers.sentences import Span, before, sentence_end, sentences
from measurand.answers.terms import terms

_SEPARATOR = r"(?: ?[,;\u3001/&] ?(?:{and} )?| {and} |\n+ *(?:(?:[-*\u2022]|\d\d?[.)]) )?)"
_ITEM = r"[^\W_][\w'+%-]{0,30}(?: (?-i:[A-Z])[\w'-]{0,30}){0,3}"
_OR_AFTER = (
    rf"""[*_"')]{{0,3}}(?:, {_ITEM}){{0,6}},? ?{{or}}(?! (?:so|less|more)\b) ?[*_"'$]{{0,3}}"""
)
_OR_BEFORE = r""",? ?{or} ?(?:(?:{text.minor}|{filler}) ){0,2}[*_"']{0,3}$"""
_BULLET = re.compile(r"^ *(?:[-*\u2022]|\d\d?[.)]) +[*_]{0,2}(.{1,40}?)[*_]{0,2} *$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Verdict:
    """`span` is where the key is best mentioned. A `hedged` key is one answer among several."""

    fit: Fit
    span: Span | None = None
    hedged: bool = False
    # Where the text says no to a key of yes, or yes to a key of no.
    instead: Span | None = None


def verdict(text: str, keys: Sequence[str], question: str, language: str | None) -> Verdict:
    passage = Passage(text, question, language)
    verdicts = [_of_polar(text, key) for key in keys if _is_polar(key)]
    others = [key for key in keys if not _is_polar(key)]
    mentions = [(key, mention) for key in others for mention in find_phrase(passage, key)]
    mentions.sort(key=lambda pair: (-pair[1].fit, pair[1].start, -pair[1].end))
    accepted = [mention for _, mention in mentions if mention.fit >= Fit.LIKELY]
    best = max(verdicts, key=_strength, default=Verdict(Fit.NONE))
    seen: list[Mention] = []
    for key, mention in mentions[:60]:
        if mention.fit <= best.fit:
            break
        # A part of a phrase that was found whole stands or falls with it.
        if not any(
            x.start <= mention.start and mention.end <= x.end and x.fit > mention.fit for x in seen
        ):
            seen.append(mention)
            best = max(best, _in_context(passage, key, mention, accepted), key=_strength)
    return best


def _strength(verdict: Verdict) -> tuple[int, bool, bool]:
    return verdict.fit, verdict.hedged, (verdict.span or verdict.instead) is not None


def _is_polar(key: str) -> bool:
    return bool(pattern("{text.yes}|{text.no}").fullmatch(key.strip(" .!")))


def _of_polar(text: str, key: str) -> Verdict:
    """For the keys yes, no, true and false. With no such word, a negation is a guess at no."""
    wanted = yes_or_no(key.strip())
    if word := polar_word(text):
        if pattern("{text.yes} ?(?:{or}|{and}|/) ?{text.no}").search(text):
            return Verdict(Fit.NONE, word, hedged=True)
        if yes_or_no(text[slice(*word)]) == wanted:
            return Verdict(Fit.SURE, word)
        return Verdict(Fit.NONE, instead=word)
    first = next(statements(text, Region("prose", 0, len(text))), None)
    if first is None or len(terms(text[slice(*first)])) < 2:
        return Verdict(Fit.NONE)
    sentence = pattern("{text.not_negations}").sub("", text[slice(*first)])
    is_open = pattern("{text.does_not_know}|{text.depends}").search(sentence)
    agrees = not is_open and has_negation(sentence) != wanted
    return Verdict(Fit.LIKELY if agrees else Fit.UNLIKELY, first)


def _in_context(passage: Passage, key: str, mention: Mention, accepted: list[Mention]) -> Verdict:
    text, (start, end), fit = passage.text, (mention.start, mention.end), mention.fit
    attitude = stance(text, start, end)
    if mention.negative:
        if attitude != "denied":
            return Verdict(Fit.UNLIKELY if has_negation(text) else Fit.NONE, (start, end))
        # The words of the negation are part of the answer.
        start = max(start - len(re.split(r"[,.;!?\n\u3002]", before(text, start))[-1].lstrip()), 0)
        end = sentence_end(text, end)
    elif attitude in ("denied", "raised"):
        return Verdict(Fit.NONE, (start, end))
    elif attitude == "conceded":
        fit = Fit.UNLIKELY
    said, wanted = yes_or_no(text), yes_or_no(key)
    if None not in (said, wanted) and said != wanted:
        return Verdict(Fit.NONE, (start, end))
    if mention.fit >= Fit.LIKELY and _is_hedged(passage, key, mention, accepted):
        return Verdict(Fit.NONE, (start, end), hedged=True)
    return Verdict(min(fit, *_limits(passage, key, mention, accepted)), (start, end))


def _is_accepted(accepted: list[Mention], start: int, end: int) -> bool:
    return any(other.start < end and start < other.end for other in accepted)


def _is_hedged(passage: Passage, key: str, mention: Mention, accepted: list[Mention]) -> bool:
    """Joined to another answer by "or", or one of a bare list. "NYC or New York" is one answer."""
    text, start, end = passage.text, mention.start, mention.end
    others = []
    if after := pattern(_OR_AFTER).match(text, end):
        others.append((after.end(), after.end() + 5))
    if earlier := pattern(_OR_BEFORE).search(before(text, start)[-40:]):
        others.append((start - len(earlier[0]) - 3, start - len(earlier[0])))
    sentence = text[_sentence_start(text, start) : sentence_end(text, end)]
    # In a longer statement, "or" as often gives a second name for the same thing.
    offers_choice = len(sentence.split()) <= 10 or pattern("{text.hedges}").search(sentence)
    if offers_choice and any(not _is_accepted(accepted, *span) for span in others):
        return not pattern("{text.also_called}").search(sentence)
    return _is_listed(passage, key, mention, accepted)


def _is_listed(passage: Passage, key: str, mention: Mention, accepted: list[Mention]) -> bool:
    """Whether the key is an item of a bare list that has items that no key accepts."""
    text, start, end = passage.text, mention.start, mention.end
    bullets = [line.span(1) for line in _BULLET.finditer(text) if _is_bare(line[1])]
    asks_several = pattern("{text.asks_several}").search(passage.question)
    if any(left <= start < right for left, right in bullets):
        is_one = not asks_several and len(_items(key)) == 1
        return is_one and not all(_is_accepted(accepted, *span) for span in bullets)
    earlier, later = text[text.rfind(":", 0, start) + 1 : start], text[end:].rstrip(MARKUP + ".")
    if len(earlier) + len(later) > 400 or len(list(sentences(text.replace("\n", " ")))) > 2:
        return False
    if earlier.strip(MARKUP) and not pattern(_SEPARATOR + r"""[*_"']*(?:the )?$""").search(earlier):
        return False
    if later and not pattern(r"""[*_"'.)]*""" + _SEPARATOR).match(later):
        return False
    others = _items(earlier) + _items(later)
    # "Paris, the capital of France, is ..." is prose.
    if any(pattern(r"^(?=(?-i:[a-z])){text.minor} |{is}|(?:\S+ ){6}").search(x) for x in others):
        return False
    n_wrong = len(others) - len(
        {other.start for other in accepted if not start <= other.start < end}
    )
    if asks_several and n_wrong < len(others):
        return False
    # "Ottawa, Ontario, Canada" is one place.
    is_place = key[:1].isupper() and (
        not earlier.strip() or pattern("{text.asks_where}").search(passage.question)
    )
    return n_wrong >= (3 if is_place else 2)


def _items(text: str) -> list[str]:
    return [item for item in pattern(_SEPARATOR).split(text.strip(MARKUP + ".")) if item]


def _is_bare(item: str) -> bool:
    return bool(pattern(_ITEM).fullmatch(item.strip(MARKUP)))


def _limits(passage: Passage, key: str, mention: Mention, accepted: list[Mention]) -> Iterator[Fit]:
    """Each thing about the rest of the response that makes an asserted key less sure."""
    yield Fit.SURE
    text = passage.text
    yield _as_list(passage, key, mention)
    stop = sentence_end(text, mention.end)
    if pattern("{retracts}").search(text, mention.end, stop + 40):
        yield Fit.UNLIKELY
    rivals = [
        other
        for label in _rival_labels(key, passage.question)
        for other in find_phrase(passage, label)
        if other.fit == Fit.SURE
        and not _is_accepted(accepted, other.start, other.end)
        and stance(text, other.start, other.end) == "asserted"
    ]
    if rivals:
        # Of two labels, the one after "but" or "overall" is meant, and otherwise the first.
        turns = [turn.end() for turn in pattern("{text.turns}").finditer(text)]
        starts = sorted(other.start for other in (*rivals, *accepted, mention))
        turn = max((at for at in turns if at <= starts[-1]), default=0)
        meant = next(start for start in starts if start >= turn)
        yield Fit.LIKELY if meant == mention.start else Fit.UNLIKELY
    elif turn_after := pattern("{text.turns}").search(text, mention.end, stop):
        # "Sydney is the largest, but the capital is Canberra" answers in its second half.
        start = _sentence_start(text, mention.start)
        n_before = passage.n_asked(start, turn_after.start())
        only_seems = pattern("{text.seems}").search(text, start, mention.start)
        if only_seems or passage.n_asked(turn_after.end(), stop) > n_before:
            yield Fit.UNLIKELY
    yield _against_earlier(passage, key, mention, accepted)


def _against_earlier(passage: Passage, key: str, mention: Mention, accepted: list[Mention]) -> Fit:
    """Whether an earlier sentence gave another answer of the key's sort: a name, or a quantity.

    Of the two, the sentence that repeats more of the question is taken to answer it.
    """
    text, wanted = passage.text, terms(key, passage.language)
    first = next(statements(text, Region("prose", 0, len(text))), None)
    if first is None or first[1] > mention.start:
        return Fit.SURE
    measures = {term.unit.measure for term in wanted if term.unit}
    rivals = [
        (term.start, term.end)
        for term in passage.terms[:200]
        if term.unit and term.unit.measure in measures and first[0] <= term.start < first[1]
    ]
    name = pattern(rf"{{is}} [*_]{{0,2}}((?=(?-i:[A-Z])){_ITEM})[*_]{{0,2}}$").search(text, *first)
    if name and all(term.capital for term in wanted) and not passage.n_asked(*name.span(1)):
        rivals.append(name.span(1))
    if all(_is_accepted(accepted, *span) or stance(text, *span) != "asserted" for span in rivals):
        return Fit.SURE
    n_here = passage.n_asked(_sentence_start(text, mention.start), sentence_end(text, mention.end))
    return Fit.LIKELY if n_here > passage.n_asked(*first) else Fit.UNLIKELY


def _sentence_start(text: str, index: int) -> int:
    return index - len(re.split(r"[.!?](?= )|[\n\u3002]", before(text, index))[-1])


def _as_list(passage: Passage, key: str, mention: Mention) -> Fit:
    """A key that lists things is met by all of them, and no more."""
    wanted = _items(key)
    is_place = len(wanted) == 2 and "," in key and len(wanted[0]) > 2 and key[0].isupper()
    if len(wanted) < 2 or is_place or not all(map(_is_bare, wanted)):
        return Fit.SURE
    text = passage.text
    n_said = len(_items(text[mention.start : mention.end]))
    goes_on = pattern(rf"{_SEPARATOR}{_ITEM}(?:[,.;\n]|$| {{and}})").match(text, mention.end)
    began = pattern(rf"(?:^|[:,]|{{is}}) ?{_ITEM}, $").search(before(text, mention.start))
    if goes_on or began or n_said > len(wanted):
        return Fit.UNLIKELY
    return Fit.UNLIKELY if n_said < len(wanted) and mention.fit < Fit.SURE else Fit.SURE


def _rival_labels(key: str, question: str) -> list[str]:
    """The other classes of a usual set, or the other things between which the question asks."""
    label = key.strip(" .").lower()
    classes = [group for group in _label_sets() if label in group]
    for choice in pattern(
        rf"(?:{_ITEM}, ){{0,9}}{_ITEM},? {{or}} (?:{{text.minor}} )?{_ITEM}"
    ).finditer(question[-400:]):
        offered = pattern(r",? {or} (?:{text.minor} )?|, ").split(choice[0].lower())
        if label in offered:
            classes.append(offered)
    return [other for group in classes for other in group if other != label]


@cache
def _label_sets() -> list[list[str]]:
    return [labels.split() for labels in entries("text.labels")]
