"""Compare texts word by word: folded for matching, and by SQuAD's exact match and token F1."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from measurand.answers.stated import Match, plain

# A number keeps its sign and point, C++ its marks, and scripts with no spaces go by character.
WORD = re.compile(
    r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[\u3040-\u30ff\u3400-\u9fff]"
    r"|(?:[^\W\d_\u3040-\u30ff\u3400-\u9fff]|[\u0300-\u036f\u0900-\u0963])+(?:\+\+|#)?"
)
ARTICLES = ("a", "an", "the")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@lru_cache(maxsize=4096)
def fold(word: str) -> str:
    """Without case, accents, thousands separators or a fraction's trailing zeros."""
    if re.fullmatch(r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?", word):
        word = word.replace(",", "")
        return word.rstrip("0").rstrip(".") if "." in word else word
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))


def folded(text: str) -> tuple[str, ...]:
    words = tuple(map(fold, WORD.findall(text)))
    return words[1:] if len(words) > 1 and words[0] in ARTICLES else words


def same_text(one: str, other: str) -> bool:
    return (folded(one) or one.strip()) == (folded(other) or other.strip())


def match_text(stated: str, keys: Sequence[str], question: str, response: str) -> Match:
    return Match(any(same_text(plain(stated), plain(key)) for key in keys))


def _squad(text: str) -> list[str]:
    """Lower case, with no ASCII punctuation or articles (Rajpurkar et al. 2016)."""
    words = text.lower().translate(_NO_PUNCTUATION).split()
    # An answer such as "A" or "?" must not vanish, and so equal an empty response.
    return [word for word in words if word not in ARTICLES] or words or text.split()


def exact_match(response: str, answers: Sequence[str]) -> bool:
    return _squad(response) in map(_squad, answers)


def token_f1(response: str, answers: Sequence[str]) -> float:
    words = Counter(_squad(response))
    keys = [Counter(_squad(answer)) for answer in answers]
    return max(2 * (words & key).total() / ((words.total() + key.total()) or 1) for key in keys)
