"""Several options as one answer, written as their letters in the item's own order: "A, C"."""

from collections.abc import Iterable
from string import ascii_uppercase


def selection(options: Iterable[int]) -> str:
    return ", ".join(ascii_uppercase[option] for option in sorted(set(options)))


def selected(answer: str) -> list[int]:
    return sorted({ascii_uppercase.index(x) for x in answer if x in ascii_uppercase})


def is_key(answer: str, options: int) -> bool:
    letters = set(answer) - set(", ")
    return bool(letters) and letters <= set(ascii_uppercase[:options])
