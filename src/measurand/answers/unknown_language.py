"""Tell that a text is prose in a language whose words we do not have."""

import re
import unicodedata
from collections import Counter
from functools import cache
from typing import Any

from measurand.answers.languages import languages, pattern

SAMPLE_CHARACTERS = 600
# Less than this does not tell a language. A letter outside ASCII takes two or three bytes.
LEAST_BYTES = 24
LEAST_LATIN_WORDS = 5
LEAST_PROBABILITY = 0.9
LEAST_IN_ONE_SCRIPT = 0.8
# What the identifier makes of gibberish, of species' names, and of terse English and Chinese.
_NOT_COUNTED = ("zxx", "la", "pcm", "wuu", "yue")
_CODE = re.compile(r"```.*?(?:```|$)|`[^`\n]*`", re.DOTALL)
_WORD_GAP = re.compile(r"""[\s\d,.!?;:"'()*-]+""")
# A word with one of these is code, maths, or bytes that are no text.
_SYMBOL = re.compile(r"[\x00-@\[-`{-\x7f\ufffd]")
_LATIN = re.compile(r"[a-z]")


def unknown_language(text: str) -> str | None:
    """Its ISO 639 code. None for one of our languages, and for a text that shows none clearly."""
    words = _prose(text[:SAMPLE_CHARACTERS])
    prose = " ".join(words)
    is_short = len(prose.encode(errors="replace")) < LEAST_BYTES or (
        _LATIN.search(prose) and len(words) < LEAST_LATIN_WORDS
    )
    # Plain English is known without the second that the identifier takes to load.
    if is_short or len(pattern("{common}", "en").findall(prose)) >= 3:
        return None
    # A model that has learnt little mixes the scripts of its vocabulary.
    scripts = Counter(unicodedata.name(x, "").partition(" ")[0] for x in prose if x.isalpha())
    if max(scripts.values(), default=0) <= LEAST_IN_ONE_SCRIPT * scripts.total():
        return None
    code, probability = _identifier().classify(prose)
    is_unknown = code not in languages() and code not in _NOT_COUNTED
    return code if is_unknown and probability >= LEAST_PROBABILITY else None


def _prose(text: str) -> list[str]:
    """The distinct words, but for those with a capital, which may be names in any language."""
    words = _WORD_GAP.split(_CODE.sub(" ", text))
    kept = (x for x in words if len(x) > 1 and x == x.lower() and not _SYMBOL.search(x))
    return list(dict.fromkeys(kept))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
