"""The words of each language that we read, and patterns built from them.

A language is one TOML file here, and en.toml says what each list is for. An entry is a regular
expression, matched as whole words in any letter case. A pattern takes the words of all languages
at once, since a response may mix them, so an entry must not be a common word of another.
"""

import re
import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

# Scripts that put no space between words, and Hangul, which puts none before a particle.
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
LETTER = rf"(?-i:[^\W\d_{UNSPACED}])"
# Anywhere but inside a Latin or Cyrillic word. A wider class would take seconds to compile.
_SPACED = r"[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017f\u0400-\u045f]"
EDGE = rf"(?-i:(?<!{_SPACED})|(?!{_SPACED}))"
_LIST_NAME = re.compile(r"(?<!\\)\{([a-z_]+(?:\.[a-z_]+)?)\}")
_FIRST_LETTER = re.compile(rf"\A{_SPACED}")
# So much of a text is enough to tell its language.
_SAMPLE = 2000


@cache
def languages() -> Mapping[str, Mapping[str, Any]]:
    """Each file's content, by the language's ISO 639-1 code."""
    files = sorted(Path(__file__).parent.glob("*.toml"))
    return {path.stem: tomllib.loads(path.read_text("utf-8")) for path in files}


def entries(name: str, language: str | None = None) -> list[str]:
    """A list, as "refusal.declines", of one language or of all. With no dot, it is in [cues]."""
    section, _, key = name.rpartition(".")
    files = [languages()[language]] if language else languages().values()
    listed = [entry for file in files for entry in file.get(section or "cues", {}).get(key, ())]
    assert listed or language, f"No language has the list {name}."
    return list(dict.fromkeys(listed))


@cache
def pattern(template: str, language: str | None = None) -> re.Pattern[str]:
    """A regular expression in which `{name}` stands for any entry of that list."""

    def any_entry(name: re.Match[str]) -> str:
        longest_first = sorted(entries(name[1], language), key=len, reverse=True)
        either = "|".join(_FIRST_LETTER.sub(_in_both_cases, entry) for entry in longest_first)
        return f"(?:{EDGE}(?:{either or '(?!)'}){EDGE})"

    return re.compile(_LIST_NAME.sub(any_entry, template), re.IGNORECASE)


def _in_both_cases(letter: re.Match[str]) -> str:
    """`re` passes over an alternative quickly only if its first character heeds case."""
    return f"(?-i:[{letter[0].lower()}{letter[0].upper()}])"


@lru_cache(maxsize=256)
def language_of(text: str) -> str | None:
    """The language of ours whose common words the text has most of. None on a tie, as with none."""
    counts = {
        code: len(pattern("{common}|{answer}", code).findall(text, 0, _SAMPLE))
        for code in languages()
    }
    (most, code), (runner_up, _) = sorted(zip(counts.values(), counts, strict=True))[:-3:-1]
    return code if most > runner_up else None
