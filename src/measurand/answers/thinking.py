"""Split a response into its thinking, as in <think>...</think>, and its answer."""

import re

_TAG = r"(?:think|thinking|thought|reasoning)"
_OPENING = re.compile(rf"\s*(?:<{_TAG}>|\[THINK\])", re.IGNORECASE)
_CLOSING = re.compile(rf"</{_TAG}>|\[/THINK\]", re.IGNORECASE)
_SPACE = re.compile(r"\s*")


def answer_start(response: str) -> int | None:
    """Where the answer begins, past thinking and whitespace. None while thinking is unfinished.

    A closing tag counts without an opening one, which some templates put in the prompt.
    """
    start = max((closing.end() for closing in _CLOSING.finditer(response)), default=0)
    if _OPENING.match(response, start):
        return None
    space = _SPACE.match(response, start)
    assert space is not None
    return space.end()


def without_thinking(response: str) -> str | None:
    """The answer alone, stripped. None while thinking is unfinished."""
    start = answer_start(response)
    return None if start is None else response[start:].rstrip()
