"""Find where a text has a key's phrase, whole or in part. Does not ask whether it is asserted."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate

from measurand.answers.languages import pattern
from measurand.answers.sentences import sentences
from measurand.answers.terms import Term, terms

# A key's terms may lie this many terms further apart in a response than in the key.
SLACK = 6
# A phrase is looked for at so many places, which keeps reading linear in a response's length.
MOST_PLACES = 40
_EXACTING = ("number", "month", "code")
_ASIDE = re.compile(r" ?\(([^()]*)\)")
_ACRONYM = re.compile(r"\b(?:[A-Z]{2,6}\b|(?:[A-Z]\.){2,6})")
_CAPITALISED = re.compile(r"\b[A-Z][a-z]+(?: (?:of |and |for |the )?[A-Z][a-z]+){1,6}")
_IN_NAME = re.compile(r"\.? ?|[-@]")


class Fit(IntEnum):
    """How well some words stand for a key. The middle two are guesses."""

    NONE = 0
    UNLIKELY = 1
    LIKELY = 2
    SURE = 3


@dataclass(frozen=True, slots=True)
class Mention:
    """`negative` if the key has a negation that these words lack, and so need before them."""

    start: int
    end: int
    fit: Fit
    negative: bool = False


class Passage:
    """A text and the question that it answers, indexed for looking up phrases."""

    def __init__(self, text: str, question: str, language: str | None) -> None:
        self.text, self.question, self.language = text, question, language
        self.terms = terms(text, language)
        self.asked = {term.root for term in terms(question, language)}
        ends = [end for _, end in sentences(text)]
        self.sentence = [bisect_left(ends, term.start) for term in self.terms]
        self.places: dict[str, list[int]] = defaultdict(list)
        for index, term in enumerate(self.terms):
            spellings = {term.form, term.root}
            if term.role == "number":
                spellings.update(filter(None, (term.amount, self._year(index))))
            for spelling in spellings:
                self.places[spelling].append(index)
        forms = [term.form for term in self.terms]
        self.joined, self.offsets = "".join(forms), [0, *accumulate(map(len, forms))]

    def _year(self, index: int) -> str | None:
        """A year with the numbers of footnotes run on to it, as "20171" in "May 20171"."""
        year = re.fullmatch(r"(1\d{3}|20\d\d)(?=\d)1?2?3?4?5?", self.terms[index].form)
        is_date = year and (
            any(term.role == "month" for term in self.terms[max(0, index - 2) : index])
            or pattern("{text.asks_when}").search(self.question)
        )
        return year[1] if year and is_date else None

    def gap(self, index: int) -> str:
        """What stands between a term and the one before it."""
        return self.text[self.terms[index - 1].end : self.terms[index].start]

    def n_asked(self, start: int, end: int) -> int:
        """How many of the question's words a stretch of the text repeats."""
        first, stop = (bisect_left(self.terms, at, key=lambda x: x.start) for at in (start, end))
        words = {x.root for x in self.terms[first:stop] if x.role in ("word", "character")}
        return len(words & self.asked)

    def same_quantity(self, wanted: Term, said: Term) -> Fit:
        """Of two equal numbers. "30" may be "30 days", and "30 people" is not."""
        if wanted.unit is None:
            return Fit.SURE
        if said.unit:
            return Fit.SURE if wanted.amount == said.amount else Fit.NONE
        counts_other = re.match(r" [a-z]", self.text[said.end : said.end + 2])
        return Fit.UNLIKELY if counts_other and said.role == "number" else Fit.LIKELY

    def mention(self, first: int, last: int, fit: Fit, *, negative: bool = False) -> Mention:
        return Mention(self.terms[first].start, self.terms[last].end, fit, negative)


def find_phrase(passage: Passage, key: str) -> Iterator[Mention]:
    """A key with no letter or digit, such as "*", is found only as the whole text."""
    if not passage.terms and key.strip() == passage.text.strip():
        yield Mention(passage.text.index(key.strip()), len(passage.text.rstrip()), Fit.SURE)
    for phrase, at_best in _readings(key):
        wanted = terms(phrase, passage.language)
        mentions = list(_verbatim(passage, wanted)) if wanted else []
        if wanted and not mentions:
            mentions = list(_scattered(passage, wanted))
            if len(wanted) > 1 or phrase.isupper():
                mentions += _abbreviated(passage, wanted)
        for mention in mentions:
            yield Mention(mention.start, mention.end, min(mention.fit, at_best), mention.negative)


@lru_cache(maxsize=4096)
def _readings(key: str) -> tuple[tuple[str, Fit], ...]:
    """The key, and the shorter ones that it offers, as "Mercury (planet)" offers "Mercury"."""
    bare = _ASIDE.sub("", key)
    readings = {key: Fit.SURE, bare: Fit.SURE}
    for part in (*re.split(" or (?!more|less|so)", bare), re.split("[\u00b7\u30fb]", bare)[-1]):
        readings.setdefault(part, Fit.LIKELY)
    for shorter in (
        pattern("(?<=..){text.generic}$|, wh(?:o|ich|en) .*").sub("", bare),
        pattern("^(?:non|un)(?=[a-z]{5,}(?:able|ed)$)").sub("not ", bare),
    ):
        readings.setdefault(shorter, Fit.LIKELY)
    return tuple(readings.items())


def _verbatim(passage: Passage, wanted: Sequence[Term]) -> Iterator[Mention]:
    """The same letters, however they are divided into words."""
    if len(wanted) > 1 and wanted[0].form in ("the", "a", "an") and wanted[0].role == "minor":
        wanted = wanted[1:]
    joined = "".join(term.form for term in wanted)
    numbers = [term for term in wanted if term.role == "number"]
    at = -1
    for _ in range(MOST_PLACES):
        if (at := passage.joined.find(joined, at + 1)) < 0:
            return
        first, stop = (bisect_left(passage.offsets, edge) for edge in (at, at + len(joined)))
        if (passage.offsets[first], passage.offsets[stop]) != (at, at + len(joined)):
            continue
        said = passage.terms[first:stop]
        if not numbers or len(said) == len(wanted):
            fit = min(map(passage.same_quantity, wanted, said)) if numbers else Fit.SURE
        else:
            # "1, 2" is not "12", but a telephone number may be grouped in any way.
            fit = Fit.SURE if len(joined) > 6 or not joined.isdigit() else Fit.NONE
        if fit:
            yield passage.mention(first, stop - 1, min(fit, _alone(passage, first, stop, wanted)))


def _alone(passage: Passage, first: int, stop: int, wanted: Sequence[Term]) -> Fit:
    """Whether the terms are the whole of a name. "York" is not, in "New York"."""
    text, said = passage.text, passage.terms
    start, end = said[first].start, said[stop - 1].end
    if len(wanted) == 1 and (wanted[0].role == "minor" or len(wanted[0].form) == 1):
        # "A" and "I" are everyday words too.
        is_everyday = wanted[0].role == "minor" or wanted[0].form == "i"
        if is_everyday and re.match(r" [a-z]{2}|'", text[end : end + 3]):
            return Fit.LIKELY if text[start:end].isupper() and len(wanted[0].form) > 1 else Fit.NONE
    if said[first].role in ("word", "character"):
        changed = pattern("{text.changes_name}[ -]?$").search(text, max(0, start - 12), start)
        is_name = changed and changed[0][0].islower() == text[start].islower()
        if is_name and said[first - 1].root not in passage.asked:
            return Fit.UNLIKELY
    if stop < len(said) and said[stop - 1].capital and passage.gap(stop) == " ":
        following = said[stop]
        if following.role == "number" and following.capital and following.root not in passage.asked:
            return Fit.LIKELY
    return Fit.SURE


def _scattered(passage: Passage, wanted: Sequence[Term]) -> Iterator[Mention]:
    """The key's terms near each other in one sentence: some or all, in any order or inflection."""
    content = [term for term in wanted if term.role not in ("minor", "negation")]
    hits = sorted(
        (index, which, fit)
        for which, term in enumerate(content)
        for index, fit in _places(passage, term, len(content))
    )
    reach = len(wanted) + SLACK
    for at, (first, _, _) in enumerate(hits[:MOST_PLACES]):
        matched: dict[int, tuple[int, Fit]] = {}
        for index, which, fit in hits[at : at + 4 * reach]:
            if index - first > reach or passage.sentence[index] != passage.sentence[first]:
                break
            if all(index != taken for taken, _ in matched.values()):
                matched.setdefault(which, (index, fit))
        if fit := _fit(passage, content, matched):
            last = max(index for index, _ in matched.values())
            is_negated, wants_negation = (
                any(term.role == "negation" for term in some)
                for some in (passage.terms[first:last], wanted)
            )
            if is_negated and not wants_negation:
                fit = Fit.UNLIKELY
            fit = min(fit, max(Fit.UNLIKELY, _alone(passage, first, last + 1, wanted)))
            yield passage.mention(first, last, fit, negative=wants_negation and not is_negated)


def _places(passage: Passage, term: Term, n_terms: int) -> Iterator[tuple[int, Fit]]:
    spellings = (term.form, term.root, term.amount or "")
    places = {at for each in spellings for at in passage.places.get(each, ())[:MOST_PLACES]}
    for index in places:
        said = passage.terms[index]
        if term.role == "number":
            is_same = said.root == term.root or (term.amount and said.amount == term.amount)
            if fit := passage.same_quantity(term, said) if is_same else Fit.LIKELY:
                yield index, fit if said.role == "number" else Fit.LIKELY
        else:
            is_inflected = (
                term.role != "word" or said.form[:-2] in term.form or term.form in said.form
            )
            yield index, Fit.SURE if is_inflected else Fit.LIKELY
    if not places and term.role == "word" and len(term.form) > 4:
        yield from _misspelt(passage, term, n_terms)


def _misspelt(passage: Passage, term: Term, n_terms: int) -> Iterator[tuple[int, Fit]]:
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import extract

    edits = 2 if len(term.form) > 8 else 1
    near = extract(term.form, list(passage.places), scorer=OSA.distance, score_cutoff=edits)
    for spelling, distance, _ in near:
        # One letter is all that parts Iceland from Ireland, and two "ectoderm" from "endoderm".
        is_safe = n_terms > 1 or (distance == 1 and len(term.form) > 7)
        is_opposite = spelling.endswith(term.form) or term.form.endswith(spelling)
        if spelling not in passage.asked and not (is_opposite and distance > 1):
            for index in passage.places[spelling][:MOST_PLACES]:
                yield index, Fit.LIKELY if is_safe else Fit.UNLIKELY


def _fit(passage: Passage, content: Sequence[Term], matched: dict[int, tuple[int, Fit]]) -> Fit:
    """`matched` gives, by its place in `content`, where each term was found and how well."""
    fit = min(fit for _, fit in matched.values())
    indexes = [matched[which][0] for which in sorted(matched)]
    missing = [term for which, term in enumerate(content) if which not in matched]
    between = passage.terms[min(indexes) : max(indexes) + 1]
    n_extra = sum(term.role != "minor" for term in between) - len(matched)
    is_name = all(term.capital for term in content)
    if content[0].role == "character" and (n_extra > 2 or indexes != sorted(indexes)):
        return Fit.NONE if missing else Fit.UNLIKELY
    if not missing:
        if n_extra and _has_other_number(passage, content, indexes):
            return Fit.UNLIKELY
        return fit if n_extra <= int(is_name) else min(fit, Fit.LIKELY)
    # Words that the question has too prove nothing, and are not missed.
    n_telling = sum(content[which].root not in passage.asked for which in matched)
    lacking = [term for term in missing if term.root not in passage.asked]
    if not n_telling:
        return Fit.NONE
    # The letter of "vitamin A" or "F minor" is as exacting as a number. An initial is not.
    lacks_letter = any(
        re.fullmatch("[a-z]", term.form) and (term == content[-1] or not content[-1].capital)
        for term in missing
    )
    if lacks_letter or _has_other_number(passage, content, indexes):
        return Fit.NONE
    if _is_replaced(passage, content, matched):
        return Fit.NONE if is_name and len(matched) == 1 else Fit.UNLIKELY
    if any(term.role in _EXACTING for term in content):
        return _fit_of_numbers(passage, content, lacking, indexes, fit)
    share = n_telling / (n_telling + len(lacking))
    # A long response has one of any two words by chance.
    if n_telling == 1 and lacking and passage.sentence[indexes[0]]:
        fit = Fit.UNLIKELY
    if content[0].role == "character":
        return Fit.LIKELY if share > 0.75 else Fit.UNLIKELY if share >= 0.5 else Fit.NONE
    if is_name:
        has_last = len(content) - 1 in matched or content[-1] not in lacking
        if any(pattern("{text.changes_name}").fullmatch(term.form) for term in lacking):
            return Fit.UNLIKELY
        if has_last and 0 in matched and len(matched) > 1:
            return fit
        is_likely = (has_last and passage.terms[indexes[-1]].capital) or share > 0.5
        return min(fit, Fit.LIKELY if is_likely else Fit.UNLIKELY)
    if share >= 0.5:
        return min(fit, Fit.LIKELY)
    return Fit.UNLIKELY if share >= 0.25 else Fit.NONE


def _fit_of_numbers(
    passage: Passage, content: Sequence[Term], lacking: Sequence[Term], indexes: list[int], fit: Fit
) -> Fit:
    """For a key with numbers, of which the response lacks some terms."""
    has_number = any(passage.terms[index].role in _EXACTING for index in indexes)
    if any(term.role in _EXACTING for term in lacking):
        return Fit.UNLIKELY if has_number else Fit.NONE
    n_words = sum(term.role not in _EXACTING for term in content)
    is_named = any(term.capital for term in lacking) and len(lacking) == n_words
    return min(fit, Fit.UNLIKELY if is_named or len(lacking) > 3 or not has_number else Fit.LIKELY)


def _has_other_number(passage: Passage, content: Sequence[Term], indexes: list[int]) -> bool:
    """Among the matched terms or beside them, as the 6 of "May 6, 2020" for "May 5, 2020"."""
    roots = {term.root for term in content}
    near = range(max(0, min(indexes) - 1), min(len(passage.terms), max(indexes) + 2))
    return any(term.role in _EXACTING for term in content) and any(
        passage.terms[index].role in _EXACTING and passage.terms[index].root not in roots
        for index in near
        if index not in indexes
    )


def _is_replaced(
    passage: Passage, content: Sequence[Term], matched: dict[int, tuple[int, Fit]]
) -> bool:
    """Whether another name stands where a missing one should, as in "Michelle Obama"."""
    for which, (index, _) in matched.items():
        for step in (-1, 1):
            beside, rival = which + step, index + step
            if beside in matched or not (0 <= beside < len(content)):
                continue
            if not 0 <= rival < len(passage.terms) or passage.terms[rival].role != "word":
                continue
            other = passage.terms[rival]
            if not _IN_NAME.fullmatch(passage.gap(max(index, rival))):
                continue
            is_name = other.capital and passage.terms[index].capital
            # In "partial refund" for "full refund", the one word that tells them apart differs.
            is_kind = step < 0 and content[which].role == "word" and not content[beside].capital
            if not is_name and (not is_kind or other.root in passage.asked):
                continue
            if not any(_is_short_for(other.form, term.form) for term in content):
                return True
    return False


def _is_short_for(one: str, other: str) -> bool:
    """As an initial is for a name, and "Dave" for "David"."""
    shorter, longer = sorted((one, other), key=len)
    return longer.startswith(shorter[:3]) and (len(shorter) < 5 or longer.startswith(shorter))


def _abbreviated(passage: Passage, wanted: Sequence[Term]) -> Iterator[Mention]:
    """An acronym on one side, and what it stands for on the other. USA may stand for US."""
    words = [term for term in wanted if term.role != "minor"]
    if not words or not all(term.capital for term in words):
        return
    is_acronym = len(words) == 1 and 1 < len(words[0].form) < 7
    for name in _CAPITALISED.finditer(passage.text) if is_acronym else ():
        if _initials_fit(re.findall(r"\b[A-Z]", name[0].removeprefix("The ")), words[0].form):
            yield Mention(*name.span(), Fit.LIKELY)
    for acronym in _ACRONYM.finditer(passage.text) if len(words) > 1 else ():
        letters = acronym[0].replace(".", "").lower()
        if letters not in passage.asked and _initials_fit([x.form[0] for x in words], letters):
            yield Mention(*acronym.span(), Fit.LIKELY)


def _initials_fit(initials: Sequence[str], acronym: str) -> bool:
    spelt = "".join(initials).lower()
    return len(spelt) > 1 and spelt in (acronym, acronym[:-1])
