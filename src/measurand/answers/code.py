"""Find the code in a response."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from measurand.answers.refusal import refused
from measurand.answers.stated import UNFINISHED_THINKING, Stated, answered, nothing
from measurand.answers.thinking import answer_start

_FENCE = re.compile(r"^[ \t]{0,8}```(?P<language>[^\n]{0,20})$\n?", re.MULTILINE)


def read_code(response: str, *, cut_off: bool = False) -> Stated:
    """The first fenced block that defines something, or else the response as a continuation."""
    start = answer_start(response)
    if start is None:
        return UNFINISHED_THINKING
    # Indentation is part of the code.
    start = len(response[:start].rstrip(" \t"))
    fences = list(_FENCE.finditer(response, start))
    end = fences[0].start() if fences else len(response)
    if fences and response.startswith((" ", "\t"), start) and response[start:end].strip():
        return answered("continuation", (start, end), response[start:end])
    blocks = list(_blocks(response, fences))
    if blocks:
        span = next((span for span in blocks if "def " in response[slice(*span)]), blocks[0])
        return answered("fenced", span, response[slice(*span)])
    code = response[start:end]
    if not code.strip():
        return nothing("no-code", cut_off=cut_off)
    is_prose = not code[0].isspace() and "def " not in code
    if is_prose and (refusal := refused(code)):
        return refusal
    return answered("continuation", (start, end), code)


def _blocks(response: str, fences: Sequence[re.Match[str]]) -> Iterator[tuple[int, int]]:
    inside = False
    for fence, following in zip_longest(fences, fences[1:]):
        span = fence.end(), following.start() if following else len(response)
        # A model that continues a prompt may close a block that it never opened.
        closes = (
            inside
            or (following is not None and following["language"].strip())
            or (response.startswith("\n", span[0]) and "def " not in response[slice(*span)])
        )
        inside = bool(fence["language"].strip()) or not closes
        if inside:
            yield span
