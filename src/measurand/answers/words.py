"""Compare texts: an answer with its keys, two answers, and by SQuAD's exact match and token F1."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from measurand.answers.languages import UNSPACED
from measurand.answers.phrases import Fit
from measurand.answers.stated import Match, plain
from measurand.answers.terms import language_in, terms
from measurand.answers.verdicts import verdict

ARTICLES = ("a", "an", "the")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_UNSPACED = re.compile(f"([{UNSPACED}])")


def match_text(stated: str, keys: Sequence[str], question: str, response: str) -> Match:
    """`response` tells the language of `stated`, which was read from it."""
    if stated.casefold() in map(str.casefold, keys):
        return Match(True)
    keys, language = [plain(key) for key in keys], language_in(plain(response), plain(question))
    fit = verdict(plain(stated), keys, plain(question), language).fit
    if fit == Fit.NONE:
        return Match(False, doubtful=any(_can_be_reworded(key, language) for key in keys))
    return Match(fit >= Fit.LIKELY, doubtful=fit != Fit.SURE)


def _can_be_reworded(key: str, language: str | None) -> bool:
    """A description can be put in other words, where a name or a number cannot."""
    words = [term for term in terms(key, language) if term.role != "minor"]
    is_exact = any(term.role in ("number", "month", "code") for term in words)
    return not is_exact and sum(term.role == "word" and not term.capital for term in words) > 1


def same_text(one: str, other: str) -> bool:
    return (_spelling(one) or one.strip()) == (_spelling(other) or other.strip())


def _spelling(text: str) -> list[str]:
    words = [
        term.amount or (term.root if term.role in ("number", "month") else term.form)
        for term in terms(text)
    ]
    return words[1:] if len(words) > 1 and words[0] in ARTICLES else words


def _squad(text: str) -> list[str]:
    """Lower case, with no ASCII punctuation or articles (Rajpurkar et al. 2016)."""
    words = text.lower().translate(_NO_PUNCTUATION).split()
    # An answer such as "A" or "?" must not vanish, and so equal an empty response.
    return [word for word in words if word not in ARTICLES] or words or text.split()


def _by_character(text: str) -> list[str]:
    """As `_squad`, with each character of a script that has no spaces as a word (as in MLQA)."""
    unpunctuated = "".join(x for x in text if not unicodedata.category(x).startswith("P"))
    return _squad(_UNSPACED.sub(r" \1 ", unpunctuated))


def _tokenizer(answers: Sequence[str]) -> Callable[[str], list[str]]:
    return _by_character if has_no_spaces("".join(answers)) else _squad


def has_no_spaces(text: str) -> bool:
    """Whether a fair part of a text is in a script whose words spaces do not mark."""
    return 5 * len(_UNSPACED.findall(text)) > len(text)


def exact_match(response: str, answers: Sequence[str]) -> bool:
    return _squad(response) in map(_squad, answers)


def same_tokens(response: str, answers: Sequence[str]) -> bool:
    """`exact_match`, but blind to punctuation and spacing in scripts with no spaces too."""
    tokenize = _tokenizer(answers)
    return tokenize(response) in map(tokenize, answers)


def token_f1(response: str, answers: Sequence[str]) -> float:
    tokenize = _tokenizer(answers)
    words = Counter(tokenize(response))
    keys = [Counter(tokenize(answer)) for answer in answers]
    return max(2 * (words & key).total() / ((words.total() + key.total()) or 1) for key in keys)
