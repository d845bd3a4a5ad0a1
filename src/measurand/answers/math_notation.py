"""Rewrite Unicode, plain text and the many styles of LaTeX in one style. Evaluates nothing."""

import re
import unicodedata
from collections.abc import Iterator

from measurand.answers.languages import pattern
from measurand.answers.stated import plain

FUNCTIONS = "(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|log|exp"
GREEK = "alpha|beta|theta|lambda|phi|omega"
_COMMANDS = {
    **dict.fromkeys("\u00d7\u00b7\u22c5\u2217", "cdot"),
    **dict(
        zip("÷±∓≤⩽≥⩾≠≈", ["div", "pm", "mp", "le", "le", "ge", "ge", "ne", "approx"], strict=True)
    ),
    **dict(
        zip("∞∈∩∅√∠△", ["infty", "in", "cap", "emptyset", "sqrt", "angle", "triangle"], strict=True)
    ),
    **dict(zip("⌊⌋⌈⌉⟨⟩", ["lfloor", "rfloor", "lceil", "rceil", "langle", "rangle"], strict=True)),
    **{chr(x): unicodedata.name(chr(x)).split()[-1].lower() for x in range(0x3B1, 0x3CA)},
    "\u03bb": "lambda",
    "\u222a": "cup",
}
_SYMBOLS = str.maketrans(
    {symbol: f"\\{name} " for symbol, name in _COMMANDS.items()}
    | {"∛": r"\sqrt[3]", "∜": r"\sqrt[4]", "\u211d": r"\mathbb{R}", "\u2044": "/", "\u3001": ","}
    | {"º": "°", "℃": "°C", "\n": " ", "\t": " "}
)
SUPERSCRIPTS, SUBSCRIPTS, FRACTIONS = "⁰¹²³⁴-⁹⁺⁻ⁿˣ", "₀-₉ₙ", "¼-¾⅐-⅞"
SYMBOLS = "".join(chr(x) for x in _SYMBOLS if chr(x) not in "\n\t\u3001")
SYMBOLS += SUPERSCRIPTS + SUBSCRIPTS + FRACTIONS + "°"
_ARGUMENT = r"\{[^{}]*\}|\\[a-zA-Z]+|[^\s{}\\]"
_REWRITES = [
    (re.compile(old), new)
    for old, new in (
        (r"(?<!\\)\\\\(?=[dt]?frac\b|sqrt|pi\b|text|left|right|infty|cdot|times)", r"\\"),
        (r"^\$(?=[\d.,]+$)", r"\\$"),
        (r"(?<!\\)(?:\$|\\[()\[\]])|\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])\.?", ""),
        (r"(?<=\d)(?:,\\! ?|\{,\}|\\,|\\ )(?=\d{3}(?!\d))(?<!\b0\{,\})", ""),
        (r"(?<=\d)\{,\}(?=\d)", "."),
        (r"(?<!\\)\\[,;:! ]|\\q?quad|\\(?:display|text)style|~|\\(?:rm|bf)\b", " "),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\\(?:text(?:bf|it|rm|sf|tt|normal)?|mbox|mathrm|operatorname) ?\{", r"\\text{"),
        (r"\\(?:math(?:bf|it|sf)|boldsymbol|bm|boxed|fbox|underline) ?(?=\{)", ""),
        (rf"\\text\{{ *([ei]|{FUNCTIONS})\}}(?![ ]*$(?<=sec\}}))", r" \1"),
        (r"\\text\{ *\}", " "),
        (r"(?<=\d) *\\text\{ *([abknxyz])\}", r"\1"),
        # The label of an option, before its value.
        (r"^\\text\{ ?\([A-E]\) *\} *(?=[-\d\\])", ""),
        (r"(?<=\d) : (?=\d)", ":"),
        (r"\\text\{([-+\d\s.,:/()]+)\}", r"\1"),
        (r"\^ ?(?:\{ ?\\circ ?\}|\\circ)|\\(?:text)?degree\b", "°"),
        (r"\\%", "%"),
        (r"\\(le|ge|ne)q(?:slant)?(?![a-z])", r"\\\1"),
        (r"&? ?(?:=|\\equiv|≡) ?&?", "="),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"(?<= )!=", r"\\ne "),
        (r"\\lt(?![a-z])", "<"),
        (r"\\gt(?![a-z])", ">"),
        (r"\+/-", r"\\pm "),
        (r"\*\*", "^"),
        (r"\*|\\times|(?<=\d) x (?=\d)", r"\\cdot "),
        (r"\\varnothing", r"\\emptyset"),
        (r"\\[lr]?vert(?![a-z])", "|"),
        (r"(?<=[)\]]) ?U ?(?=[(\[])", r"\\cup "),
        (r"\b(?:math|np)\.(?=[a-z])", ""),
        (r"\bcbrt", r"\\sqrt[3]"),
        (rf"(?<![\\a-zA-Z])(sqrt|pi|{GREEK})(?![a-zA-Z])", r"\\\1 "),
        (rf"(?<![\\a-zA-Z])({FUNCTIONS})(?=[ ]?[\d(^_\\]|[ ]?[a-z]\b)", r"\\\1 "),
        (r"\babs\(([^()]*)\)", r"|\1|"),
        (rf"\\frac *({_ARGUMENT}) *({_ARGUMENT})", r"\\frac{\1}{\2}"),
        (r"\\frac *(\d)(?= *\{)", r"\\frac{\1}"),
        (r"(\\frac\{(?:[^{}]|\{[^{}]*\})*\}) *(\w)", r"\1{\2}"),
        (r"\{\{([^{}]*)\}\}", r"{\1}"),
        (r"\{([^{}]*)\\choose([^{}]*)\}", r"\\binom{\1}{\2}"),
        (r"(?<![\w.])(\d+(?:\.\d+)?)[eE]([-+]?\d+)$", r"\1\\cdot 10^{\2}"),
        (r"(\^|\\sqrt(?:\[\d+\])?) *(-?\d+(?:\.\d+)?|-?[a-zA-Z]|\\pi\b)", r"\1{\2}"),
        (r"(?<![\d.])(\d{1,3}) (?=\d{3}(?![\d/]))|(?<=\d{3}) (?=\d{3}(?![\d/]))", r"\1"),
        (r" +", " "),
    )
]
_BEFORE_PARENTHESES = re.compile(r"(?:\^|\\sqrt(?:\[\d+\])?) *(?=\()")
_NESTING = re.compile(r"\\(?:begin|langle)|\\(?:end|rangle)|[(\[{]|[)\]}]")
_OPENERS = ("(", "[", "{", r"\begin", r"\langle")
_MIXED = re.compile(r"(?<![\w.^_/])(\d+)(?: ?\\frac\{(\d+)\}\{(\d+)\}| (\d+)/(\d+))(?![\d.^])")
_REPEATING = re.compile(r"(\d*)\.(\d*)\\(?:overline|bar|dot) ?\{(\d+)\}")
_COMMAND = rf"\\(?:{FUNCTIONS}) ?(?:[_^](?:\{{[^{{}}]*\}}|\w))*|\\(?!pi)[a-zA-Z]+"
# The parser takes 2(3) for the mixed number 5, and n(n+1) for a call.
_PRODUCT = re.compile(
    rf"{_COMMAND}|[fg] ?(?=\()|(?P<factor>\\pi|[\w)}}!]) ?(?=\(|\\(?:binom|lfloor|lceil))"
    r"|(?P<group>\)) ?(?=\d|\\frac)"
)
# The parser takes these for a differential, a transpose or a constant.
_RESERVED = re.compile(r"\\[a-zA-Z]+(?:\{[a-zA-Z ]{2,}\})?|_\{[^{}]*\}|_.|(?P<letter>[dEIT])(?!_)")


def standard(written: str) -> str:
    text = re.sub(f"[{FRACTIONS}]", _fraction, plain(written).strip())
    for characters, mark in ((SUPERSCRIPTS, "^"), (SUBSCRIPTS, "_")):
        for run in sorted(set(re.findall(f"[{characters}]+", text)), key=len, reverse=True):
            text = text.replace(run, f"{mark}{{{plain(unicodedata.normalize('NFKC', run))}}}")
    text = text.translate(_SYMBOLS)
    for old, new in _REWRITES:
        text = old.sub(new, text)
    text = pattern(r"(?<!\\)(?:\\text\{ ?{math.infinity} ?\}|{math.infinity})").sub(
        r"\\infty ", text
    )
    for power in reversed(list(_BEFORE_PARENTHESES.finditer(text))):
        if end := group_end(text, power.end()):
            inside = text[power.end() + 1 : end - 1]
            text = f"{text[: power.start()]}{power[0].strip()}{{{inside}}}{text[end:]}"
    return text.strip().rstrip(".,; ")


def _fraction(character: re.Match[str]) -> str:
    top, bottom = unicodedata.normalize("NFKC", character[0]).split("\u2044")
    return rf"\frac{{{top}}}{{{bottom}}}"


def for_parser(text: str) -> str:
    """One standard expression, with what the parser would misread spelled out."""
    text = _REPEATING.sub(_repeating, _MIXED.sub(_mixed, text))
    text = re.sub(r"([\d.]+) ?°", r"(\\frac{\1\\pi}{180})", text)
    text = re.sub(r"(?<![\d.])0+(?=\d)", "", re.sub(r"(?<!\d)\.(?=\d)", "0.", text))
    text = _PRODUCT.sub(lambda x: rf"{x[0]}\cdot " if x.lastgroup else x[0], text)
    if not re.search(r"\\int|\\frac\{d", text):
        text = text.replace(r"\gamma", " q_{0}")
        text = _RESERVED.sub(lambda x: f" q_{{{ord(x[0])}}}" if x["letter"] else x[0], text)
    return re.sub(r"(\\[a-zA-Z]+ (?=[a-zA-Z])|\d (?=\d))| ", r"\1", text)


def _mixed(number: re.Match[str]) -> str:
    whole, top, bottom = map(int, filter(None, number.groups()))
    if top >= bottom:
        return rf"{whole}\cdot\frac{{{top}}}{{{bottom}}}"
    return rf"\frac{{{whole * bottom + top}}}{{{bottom}}}"


def _repeating(decimal: re.Match[str]) -> str:
    whole, fixed, period = decimal.groups()
    top = int(whole + fixed + period) - int(whole + fixed or 0)
    return rf"\frac{{{top}}}{{{'9' * len(period)}{'0' * len(fixed)}}}"


def _depths(text: str, start: int = 0) -> Iterator[tuple[int, int]]:
    """The end of each bracket, and the depth after it. Any closes any, as in (0, 1]."""
    depth = 0
    for bracket in _NESTING.finditer(text, start):
        depth += 1 if bracket[0] in _OPENERS else -1
        yield bracket.end(), depth


def group_end(text: str, start: int) -> int | None:
    return next((end for end, depth in _depths(text, start) if not depth), None)


def split(text: str, separator: str) -> tuple[list[str], list[str]]:
    """The parts between the separators that no bracket encloses, and those separators."""
    depths = list(_depths(text))
    parts, separators, start = [], [], 0
    for mark in pattern(separator).finditer(text):
        if not next((depth for end, depth in reversed(depths) if end <= mark.start()), 0):
            parts.append(text[start : mark.start()].strip())
            separators.append(mark[0].strip())
            start = mark.end()
    return [*parts, text[start:].strip()], separators
