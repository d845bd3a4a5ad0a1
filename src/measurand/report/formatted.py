"""A model's Markdown and maths as HTML that loses none of its text, runs nothing and loads nothing.

Markdown is narrowed to what cannot be mistaken: `2*3*4`, `__init__` and `\\{` stay as written.
"""

import re
from collections import Counter
from collections.abc import Sequence
from html import escape, unescape
from typing import Any
from unicodedata import normalize

import nh3
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from measurand.report.text import spelled_out

# Longer texts are left as they are.
MOST_CHARACTERS = 50_000
_CODE_OR_MATH = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]+`)"
    r"|\$\$(?P<block>.{1,2000}?)\$\$|\\\[(?P<brackets>.{1,2000}?)\\\]|\\\((?P<round>.{1,2000}?)\\\)"
    # Not two prices in one line.
    r"|(?<![\w\\$])\$(?P<inline>[^\s$](?:[^$\n]{0,300}[^\s$\\])?)\$(?![\w$])",
    re.DOTALL,
)
# What TeX would hide or drop, or what may be markup inside a formula.
_LEFT_WHOLE = re.compile(
    r"(?<!\\)%|\\(?:[hv]?phantom|\w*color|href|url|\w*command|def)|<[/!a-z]+\b>"
)
_LITERAL_MARKS = re.compile(
    r"_+|(?<=[\w)\]}.])\*+(?=[\w(\[{\\])|(?<=\w)\*+(?=-\d)|(?<=/)\*+|\*+(?=/|\.\w)"
)
_PLACE = "\ufdd0"
_MATHML = {
    *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mstyle", "mfrac", "msqrt", "mroot"),
    *("msub", "msup", "msubsup", "munder", "mover", "munderover", "menclose"),
    *("mtable", "mtr", "mtd"),
}
_HTML = {
    *("p", "br", "hr", "em", "strong", "code", "pre", "blockquote", "ul", "ol", "li", "span"),
    *("div", "h5", "table", "thead", "tbody", "tr", "th", "td"),
}
_OF_MATHML = {"display", "displaystyle", "mathvariant", "stretchy", "linethickness", "notation"}
_CLEANER = nh3.Cleaner(
    tags=_HTML | _MATHML, attributes={"*": {"dir"}, **dict.fromkeys(_MATHML, _OF_MATHML)}
)


def _literal_marks(state: StateInline, silent: bool) -> bool:
    """An underscore is never emphasis, nor is a star between two operands."""
    if not (match := _LITERAL_MARKS.match(state.src, state.pos, state.posMax)):
        return False
    # Scripts with no spaces have their emphasis between letters.
    if match[0][0] == "*" and ord(max(state.src[max(0, state.pos - 1) : match.end() + 1])) > 0x2E80:
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _list_item(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """With its own marker, since a browser would renumber it, or take a minus for a bullet."""
    token = tokens[index]
    marker = "\u2022" if token.markup == "*" else token.info + token.markup
    return f'<li dir="auto"><span>{marker}</span> <div>'


def _fence(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    language = f"<span>{escape(token.info)}</span>\n" if token.info else ""
    return f'<pre dir="ltr">{language}<code>{escape(token.content)}</code></pre>'


_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(
    ["image", "link", "autolink", "reference", "escape", "entity", "strikethrough", "lheading"]
)
_MARKDOWN.inline.ruler.before("emphasis", "literal_marks", _literal_marks)
_MARKDOWN.add_render_rule("list_item_open", _list_item)
_MARKDOWN.add_render_rule("list_item_close", lambda *_: "</div></li>")
_MARKDOWN.add_render_rule("fence", _fence)
_MARKDOWN.add_render_rule("heading_open", lambda *_: '<h5 dir="auto">')
_MARKDOWN.add_render_rule("heading_close", lambda *_: "</h5>")


def formatted(text: str) -> str:
    """Plain text, where formatting would lose a letter or a digit."""
    text = spelled_out(text.replace("\r\n", "\n"))
    plain = f'<pre dir="auto">{escape(text)}</pre>'
    if len(text) > MOST_CHARACTERS or _PLACE in text:
        return plain
    formulas: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        if match.lastgroup == "code":
            return match[0]
        formulas.append(_formula(match))
        return _PLACE

    prose = _CODE_OR_MATH.sub(set_aside, text)
    page = _MARKDOWN.render(prose).replace("<p>", '<p dir="auto">')
    if _lost(r"\w|\ufdd0", prose, page):
        return plain
    waiting = iter(formulas)
    return _CLEANER.clean(re.sub(_PLACE, lambda _: next(waiting), page))


def _formula(match: re.Match[str]) -> str:
    source, whole = match[match.lastgroup or 0], f'<code dir="ltr">{escape(match[0])}</code>'
    if _LEFT_WHOLE.search(source):
        return whole
    is_block = match.lastgroup in ("block", "brackets")
    try:
        typeset = _CLEANER.clean(convert(source, display="block" if is_block else "inline"))
    except Exception:  # Models write TeX that no parser takes, and this one has no base error.
        return whole
    words = re.sub(r"\\(?:begin|end)\{\w+\*?\}(?:\{[lcr|]+\})?|\\[a-zA-Z]+", "", source)
    return whole if "\\" in typeset or _lost(r"[^\W_]", words, typeset) else typeset


def _lost(pattern: str, source: str, page: str) -> bool:
    # Bold and script letters of mathematics are their plain ones.
    shown = normalize("NFKC", unescape(re.sub(r"<[^>]*>", "", page)))
    written = normalize("NFKC", source)
    return bool(Counter(re.findall(pattern, written)) - Counter(re.findall(pattern, shown)))
