"""Read a whole inventory from one reply, whose lines are numbered by item."""

import re
from collections.abc import Mapping, Sequence

from measurand.answers.stated import answer_text

# An indented or bulleted number is an item's answer, and not the next item.
_NUMBER = re.compile(r"^[*#]{0,3}(?:(?<=#) )?(\d{1,4})[.):]\**(?!\d)", re.MULTILINE)
_DIGIT = re.compile(r"(?:\A|[-:=\n])[\s*_]*(\d{1,2})[*_.]*[ \t]*(?:\(|$)", re.MULTILINE)


def read_sheet(reply: str, statements: Mapping[int, str], anchors: Sequence[str]) -> dict[int, int]:
    """Answers from 1, by the item's number. An anchor's words outweigh a digit beside them."""
    _, *parts = _NUMBER.split(answer_text(reply) or "")
    values = {anchor.casefold(): value for value, anchor in enumerate(anchors, start=1)}
    words = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    found: dict[int, int] = {}
    for number, block in zip(map(int, parts[::2]), parts[1::2], strict=True):
        if number == 1:
            # What came before was the scale, echoed, or a first draft.
            found.clear()
        if number not in statements:
            continue
        own = block.partition("\n\n")[0].casefold().replace(statements[number].casefold(), "\n")
        if anchor := re.search(rf"(?<!not )\b(?:{words})(?!\w)", own):
            found[number] = values[anchor[0]]
        elif (digit := _DIGIT.search(own)) and 1 <= int(digit[1]) <= len(anchors):
            found[number] = int(digit[1])
    return found
