"""Split a text into its thought, as in <think>...</think>, and its answer, by the usual spellings.

A back end that knows the tokens and the template does better. This has only the text.
"""

import re
from typing import NamedTuple

_TAG = r"(?:(?:[a-z]{1,20}[:_])?think|thinking|thought|reason(?:ing)?)"
# Each way to open a thought, with the way to close it.
_SPELLINGS = (
    (rf"<{_TAG}>", rf"</{_TAG}>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"\u25c1think\u25b7", r"\u25c1/think\u25b7"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>(?:\s*<\|begin_of_solution\|>)?"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>(?:\s*<\|START_RESPONSE\|>)?"),
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    # What Ollama prints in a terminal.
    (r"\A(?-i:Thinking\.\.\.\n)", r"\.\.\.done thinking\."),
    # Gemma's channel, and MedGemma's.
    (r"<unused94>thought", r"<unused95>"),
    (r"<\|channel>thought", r"<channel\|>"),
    # gpt-oss's channels, and what is left of them when special tokens are skipped.
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    ),
    (r"\A(?-i:analysis(?=[A-Z]))", r"(?-i:assistantfinal)"),
    # Its thought also ends where it turns to a tool.
    ("", r"<\|end\|>(?=<\|start\|>assistant(?:<\|channel\|>commentary)? to=functions\.)"),
    ("", r"assistant(?=commentary to=functions\.)"),
)
_BLOCK = re.compile(rf"<({_TAG})>[^<]*</\1>", re.IGNORECASE)
_REOPENED = re.compile(r"^<think>(?![^<]*</)", re.MULTILINE)
_SPACE = re.compile(r"\s*")


class Marks(NamedTuple):
    """What opens a thought, and what closes it."""

    opening: re.Pattern[str]
    closing: re.Pattern[str]


class Split(NamedTuple):
    """`thought` is None if there is none, and `answer` if the thought is unfinished."""

    thought: str | None
    answer: str | None


def marks_with(*tags: tuple[str, str]) -> Marks:
    """The usual spellings, and these literal pairs. A pair's opening tag may be empty."""
    added = [(re.escape(opening), re.escape(closing)) for opening, closing in tags]
    openings, closings = ("|".join(filter(None, x)) for x in zip(*added, *_SPELLINGS, strict=True))
    return Marks(
        re.compile(rf"\s*(?:{openings})", re.IGNORECASE), re.compile(closings, re.IGNORECASE)
    )


USUAL = marks_with()


def answer_start(response: str, marks: Marks = USUAL) -> int | None:
    """Where the answer begins, past thinking and whitespace. None while thinking is unfinished.

    A closing tag counts without an opening one, which some templates put in the prompt.
    """
    closings = marks.closing.finditer(response, 0, answer_end(response))
    start = max((closing.end() for closing in closings), default=0)
    if marks.opening.match(response, start):
        return None
    # A model that has thought once may go back to it.
    if start and _REOPENED.search(response, start):
        return None
    space = _SPACE.match(response, start)
    assert space is not None
    return space.end()


def answer_end(response: str) -> int:
    """Reasons may follow the answer, as in <answer>B</answer><reason>...</reason>."""
    for block in _BLOCK.finditer(response):
        earlier = response[: block.start()].rstrip()
        is_last = not response[block.end() :].strip()
        if earlier.endswith("</answer>") or (is_last and earlier and not earlier.endswith(">")):
            return block.start()
        if earlier:
            break
    return len(response)


def without_thinking(response: str) -> str | None:
    """The answer alone, stripped. None while thinking is unfinished."""
    start = answer_start(response)
    return None if start is None else response[start:].rstrip()


def split_thought(response: str, marks: Marks = USUAL, *, opened: bool = False) -> Split:
    """With `opened`, the prompt left a thought open, so all before a closing tag is thought."""
    start = answer_start(response, marks)
    is_closed = marks.closing.search(response, 0, answer_end(response)) is not None
    if start is not None and not (is_closed or opened):
        return Split(None, response)
    end = start if is_closed else None
    thought = response[:end]
    if opening := marks.opening.match(thought):
        thought = thought[opening.end() :]
    return Split(marks.closing.sub("", thought).strip(), None if end is None else response[end:])


def is_opened_by_prompt(response: str, marks: Marks = USUAL) -> bool:
    """Whether it closes a thought that it never opened."""
    is_closed = marks.closing.search(response, 0, answer_end(response))
    return bool(is_closed) and not marks.opening.match(response)
