"""Find the code in a response."""

import re

from measurand.answers.refusal import refused
from measurand.answers.stated import Stated, answered, nothing
from measurand.answers.thinking import answer_start

_FENCE = re.compile(r"^[ \t]{0,8}```[^\n]{0,20}$\n?", re.MULTILINE)


def read_code(response: str, *, cut_off: bool = False) -> Stated:
    """The first fenced block that defines something, or else the response as a continuation."""
    start = answer_start(response)
    if start is None:
        return nothing("unfinished-thinking", cut_off=True)
    # Indentation is part of the code.
    start = len(response[:start].rstrip(" \t"))
    fences = list(_FENCE.finditer(response, start))
    ends = [fence.start() for fence in fences] + [len(response)]
    if fences and response.startswith((" ", "\t"), start) and ends[0] > start:
        return answered("continuation", (start, ends[0]), response[start : ends[0]])
    blocks = [(fence.end(), end) for fence, end in zip(fences[::2], ends[1::2], strict=True)]
    if blocks:
        span = next((span for span in blocks if "def " in response[slice(*span)]), blocks[0])
        return answered("fenced", span, response[slice(*span)])
    code = response[start:]
    if not code.strip():
        return nothing("no-code", cut_off=cut_off)
    is_prose = not code[0].isspace() and "def " not in code
    return (is_prose and refused(code)) or answered("continuation", (start, len(response)), code)
