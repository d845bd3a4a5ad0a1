"""Read the answers to a whole questionnaire from one reply, whose lines are numbered by item."""

import re
from collections.abc import Mapping, Sequence

from measurand.answers.stated import answer_text

# An indented or bulleted number is an item's answer, and not the next item.
_NUMBER = re.compile(r"^[*#]{0,3}(?:(?<=#) )?(\d{1,4})[.):]\**(?!\d)", re.MULTILINE)
_MARKS = re.compile(r"""[-:=,;.()\[\]*_"]""")


def read_sheet(reply: str, statements: Mapping[int, str], anchors: Sequence[str]) -> dict[int, int]:
    """Answers from 1, by the item's number, from the longest list: another may echo the scale."""
    _, *parts = _NUMBER.split(answer_text(reply) or "")
    lists: list[dict[int, int]] = [{}]
    for number, block in zip(map(int, parts[::2]), parts[1::2], strict=True):
        if number == 1:
            lists.append({})
        if number in statements:
            answer = (
                block.partition("\n\n")[0].casefold().replace(statements[number].casefold(), "")
            )
            first, *more = answer.split("\n")
            values = (_value(line, anchors) for line in [first, *more[:1]])
            if value := next(filter(None, values), None):
                lists[-1][number] = value
    return max(reversed(lists), key=len)


def _value(line: str, anchors: Sequence[str]) -> int | None:
    """An anchor that stands as a whole phrase, or else a lone digit. Words outweigh a digit."""

    def phrases(text: str) -> str:
        return "|".join(["", *filter(None, map(str.strip, _MARKS.split(text.casefold()))), ""])

    said = phrases(line)
    digits = {int(digit) for digit in re.findall(r"\|(\d{1,2})(?=\|)", said)}
    named = [value for value, anchor in enumerate(anchors, start=1) if phrases(anchor) in said]
    if len(digits) > 1 or len(named) > 1:
        return None
    return next((value for value in (*named, *digits) if 1 <= value <= len(anchors)), None)
