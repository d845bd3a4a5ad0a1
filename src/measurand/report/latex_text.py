"""Any text as LaTeX that plain pdflatex sets, with no package and in either font encoding."""

import re
import unicodedata

from measurand.report.text import code_point, one_line

_GREEK = {
    "\u03b1\u03b2\u03b3\u03b4\u03b5\u03b6\u03b7\u03b8\u03b9\u03ba\u03bb\u03bc\u03bd\u03be": (
        "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi"
    ),
    "\u03c0\u03c1\u03c2\u03c3\u03c4\u03c5\u03c6\u03c7\u03c8\u03c9": (
        "pi rho varsigma sigma tau upsilon varphi chi psi omega"
    ),
    "\u0393\u0394\u0398\u039b\u039e\u03a0\u03a3\u03a5\u03a6\u03a8\u03a9": (
        "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
    ),
}
_SIGNS = {
    "\u00b5\u00d7\u00b1\u00b7\u2264\u2265\u2260": "mu times pm cdot leq geq neq",
    "\u2248\u2192\u2190\u221e\u2020\u2021": "approx rightarrow leftarrow infty dagger ddagger",
}
_WORDS = {
    "\\~^<>|`": (
        "textbackslash textasciitilde textasciicircum textless textgreater textbar textasciigrave"
    ),
    "\u00df\u00e6\u00c6\u0153\u0152\u00f8\u00d8\u0142\u0141\u0131": "ss ae AE oe OE o O l L i",
    "\u2013\u2014\u2026\u00a7\u00b6": "textendash textemdash dots S P",
    "\u00a1\u00bf": "textexclamdown textquestiondown",
    "\u201c\u201d": "textquotedblleft textquotedblright",
}


def _commands(names: dict[str, str], form: str) -> dict[str, str]:
    return {
        character: form % name
        for characters, listed in names.items()
        for character, name in zip(characters, listed.split(), strict=True)
    }


_SET_AS = {
    **{character: "\\" + character for character in "#$%&_{}"},
    # After a row's end or a rule, these would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    # The default encoding has a straight quote only in its typewriter font.
    '"': r"\texttt{\char34}",
    "\u2019": "'",
    "\u2018": "{`}",
    **_commands(_WORDS, r"\%s{}"),
    **_commands(_GREEK | _SIGNS, r"$\%s$"),
    # TeX has no commands for the Greek letters that look like Latin ones.
    **dict(zip("\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c", "ABEZHIKM", strict=True)),
    **dict(zip("\u039d\u039f\u03a1\u03a4\u03a7\u03bf", "NOPTXo", strict=True)),
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_LIGATURES = ("--", "''", ",,")
# A line may break after a separator in a long word, and anywhere in a very long stretch.
_LONG_WORD = 10
_STRETCH = re.compile(r"\[U\+\w+\]|(?:[^/_:@[-]{1,11}(?![^/_:@[-])|[^/_:@[-]{1,5})[/_:@-]?|.")


def _set(character: str) -> str | None:
    if character in _SET_AS or character.isascii():
        return _SET_AS.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        accent = _ACCENTS[accents[0]]
        is_dotless = letter in "ij" and accent not in "dc"
        return "\\" + accent + ("{\\%s}" if is_dotless else "{%s}") % letter
    return None


def as_printed(text: str) -> str:
    """On one line, and with its code point for each character that pdflatex cannot set."""
    composed = unicodedata.normalize("NFC", one_line(text))
    return "".join(x if _set(x) else code_point(x) for x in composed)


def has_code_points(text: str) -> bool:
    return not all(map(_set, unicodedata.normalize("NFC", one_line(text))))


def escaped(text: str, *, breakable: bool = False) -> str:
    """If `breakable`, a narrow column can wrap it even where it has no spaces."""
    words = []
    for word in as_printed(text).split(" "):
        parts = _STRETCH.findall(word) if breakable and len(word) > _LONG_WORD else [word]
        words.append(r"\allowbreak{}".join(map(_escaped_word, parts)))
    return " ".join(words)


def _escaped_word(word: str) -> str:
    return "".join(
        f"{_set(character)}{{}}" if word[at : at + 2] in _LIGATURES else f"{_set(character)}"
        for at, character in enumerate(word)
    )
