"""Keep users' and models' text inert in a terminal."""

import re
from collections.abc import Callable, Iterable

from rich.text import Text

# Control codes but the tab and new line, and the marks that reverse the direction of text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def spelled_out(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(spelled_out(text).split())


def told_apart(names: Iterable[str], shown: Callable[[str], str] = one_line) -> list[str]:
    """With a number after each that would be `shown` as an earlier one is."""
    labels: dict[str, str] = {}
    for name in names:
        label, number = name, 1
        while shown(label) in labels:
            label = f"{name} ({(number := number + 1)})"
        labels[shown(label)] = label
    return list(labels.values())


def code_point(character: str) -> str:
    """What stands for a character that a font lacks."""
    return f"[U+{ord(character):04X}]"


def inert(text: str, style: str = "") -> Text:
    """As Rich text, which is never read as markup, with control codes spelled out."""
    return Text(spelled_out(text), style=style)
