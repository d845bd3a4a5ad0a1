"""Find the stretches of a response that may be code: in fences, in tags, or among prose."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from measurand.answers.sentences import Span

# Each try parses the code again, so their number is bounded.
MOST_TRIES = 20
_FENCE = re.compile(
    r"^[ \t]{0,12}(?P<mark>`{3,9}|~{3,9})[ \t]?(?P<language>[\w+#.-]{0,20})[^\n`]{0,60}$\n?"
    # A fence may share a line with the prose before it, or with the code's last line.
    r"|(?P<inline>```)(?P<python>python3?|py)(?:[ ]+|$)\n?|(?P<trailing>```)[ ]*$\n?",
    re.MULTILINE | re.IGNORECASE,
)
_TAG = re.compile(r"<(code|answer|solution|python)(?: [^<>\n]{0,40})?>|\[(PYTHON|CODE|ANSWER)\]")
_QUOTES = re.compile(r"\"\"\"|'''")
_OPENS_CODE = re.compile(
    r"^(?:(?:async )?def \w+ ?\(|class \w+[(:]|@\w|import \w|from [\w.]+ import |[ \t]+\S"
    r"|[\w.\[\]]+(?:, ?\w+){0,9} ?[-+*/]?=|[a-z_][\w.]*\(|(?:return|for|while|if|try|with)\b)",
    re.MULTILINE,
)
_NOT_PYTHON = re.compile(
    r"(?:ba|z)?sh|shell|console|cmd|powershell|output|json|pycon|diff|java(?:script)?|js|c(?:pp)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Block:
    """`tree` is None if `code` does not parse. `code` has no common indentation."""

    span: Span
    code: str
    tree: ast.Module | None


def parsed(code: str) -> ast.Module | None:
    try:
        # An invalid escape in the model's string is not our user's concern.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def block_at(text: str, start: int, end: int) -> Block:
    written = text[start:end].replace("\r\n", "\n")
    code = textwrap.dedent(written)
    tree = parsed(code)
    # A server may strip the first line's indentation, and a comment may have none.
    for repaired in (textwrap.dedent("    " + code.lstrip()), _by_first_line(written)):
        if tree is None and (tree := parsed(repaired)):
            code = repaired
    return Block((start, end), code, tree)


def _by_first_line(code: str) -> str:
    margin = re.search(r"^([ \t]*)[^\s#]", code, re.MULTILINE)
    return re.sub(f"(?m)^{margin[1]}", "", code) if margin else code


def marked_blocks(text: str, start: int) -> list[Block]:
    """What fences enclose, or else tags."""
    spans = list(_fenced(text, start)) or list(_tagged(text, start))
    return [block_at(text, *span) for span in spans if text[slice(*span)].strip()]


def first_fence(text: str, start: int) -> int:
    return next((fence.start() for fence in _fences(text, start)), len(text))


def _fences(text: str, start: int) -> Iterator[re.Match[str]]:
    """Those outside a docstring. Quotes that never close open none."""
    last_quotes = max(text.rfind('"""'), text.rfind("'''"))
    quotes, previous = "", start
    for fence in _FENCE.finditer(text, start):
        for mark in _QUOTES.findall(text, previous, fence.start()):
            quotes = "" if mark == quotes else quotes or mark
        previous = fence.end()
        if not quotes or fence.start() > last_quotes:
            yield fence


def _fenced(text: str, start: int) -> Iterator[Span]:
    opening = None
    fences = list(_fences(text, start))
    # A model that continues a prompt may close a block that it never opened.
    if fences and not _language(fences[0]):
        before, after = text[start : fences[0].start()], text[fences[0].end() :]
        is_unpaired = len(fences) % 2 or _language(fences[1]) or not after.strip()
        if is_unpaired and re.search(r"(?m)^\s*(?:def \w+\(|return\b)", before):
            yield from (block.span for block in bare_blocks(text, start, fences.pop(0).start()))
    for fence in fences:
        if opening and _is_python(opening):
            yield opening.end(), fence.start()
        opening = fence if opening is None or _language(fence) else None
    if opening and _is_python(opening) and _OPENS_CODE.search(text, opening.end()):
        yield _up_to_prose(text, opening.end(), len(text)).span


def _language(fence: re.Match[str]) -> str:
    return fence["language"] or fence["python"] or ""


def _is_python(fence: re.Match[str]) -> bool:
    return not _NOT_PYTHON.fullmatch(_language(fence))


def _tagged(text: str, start: int) -> Iterator[Span]:
    while tag := _TAG.search(text, start):
        closing = f"</{tag[1]}>" if tag[1] else f"[/{tag[2]}]"
        start = tag.end()
        # One in the midst of a line is part of a string, or marks a word of the prose.
        opens_line = not text[max(0, tag.start() - 80) : tag.start()].rpartition("\n")[2].strip()
        if not opens_line and not text.startswith(("\n", "def ", "from ", "import "), start):
            continue
        if _TAG.match(text[start : start + 60].lstrip()):
            continue
        end = text.find(closing, start)
        if end < 0:
            yield _up_to_prose(text, start, len(text)).span
            return
        if opens_line or "\n" in text[start:end]:
            yield start, end
        start = end


def bare_blocks(text: str, start: int, end: int) -> list[Block]:
    """The code among prose."""
    blocks: list[Block] = []
    while len(blocks) < MOST_TRIES and (opening := _OPENS_CODE.search(text, start, end)):
        blocks.append(_up_to_prose(text, opening.start(), end))
        start = max(blocks[-1].span[1], opening.end())
    return blocks


def _up_to_prose(text: str, start: int, end: int) -> Block:
    """The most that parses. Only an unindented line ends it, so no function is cut short."""
    whole = block_at(text, start, end)
    if whole.tree:
        return whole
    lines = re.compile(r"(?<=\n)[^\s#)\]}]").finditer(text, start + 1, end)
    best = None
    for _, line in zip(range(MOST_TRIES), lines, strict=False):
        block = block_at(text, start, line.start())
        if block.tree and block.tree.body:
            best = block
        elif not _OPENS_CODE.match(text, line.start()) and best:
            break
        elif best is None and block.code.strip() and whole.span[1] == end:
            whole = block
    return best or whole
