"""Options that are typed inside a question: "Which is a fruit? A. oak B. plum"."""

import re
from collections.abc import Sequence
from itertools import pairwise

from measurand.prompts.labels import LETTERS

_LABEL = re.compile(
    r"(?:[(\uff08\[]|(?<![A-Za-z0-9]))([A-Ja-j]) ?"
    r"(?:[)\uff09\]]\.?|[\uff0e、:\uff1a]|\.(?![A-Za-z]\.))"
)
_HEADING = re.compile(r"(?i)\b(?:options|choices|answer choices):\Z")
_CUE = re.compile(r"(?i)\banswer ?:\Z")


def split_question(text: str) -> tuple[str, tuple[str, ...]] | None:
    """The question without its options, and their texts. None if it lists none, or not clearly."""
    marks = list(_LABEL.finditer(text))
    line_starts = {indent.end() for indent in re.finditer(r"(?m)^[^\S\n]*", text)}
    runs = [_last_run([mark for mark in marks if mark.start() in line_starts])]
    for is_upper in (True, False):
        alike = [mark for mark in marks if mark[1].isupper() == is_upper]
        # "Vitamin C." may stand among options that are labelled "(A)", or the other way round.
        forms = dict.fromkeys(map(_form, alike))
        runs += [_last_run([mark for mark in alike if _form(mark) == form]) for form in forms]
        runs.append(_last_run(alike))
    labels = max(runs, key=len)
    if len(labels) < 2:
        return None
    options = [text[one.end() : other.start()] for one, other in pairwise(labels)]
    last, _, after = text[labels[-1].end() :].strip().partition("\n")
    if any("\n" in option.strip() for option in options):
        last, _, after = text[labels[-1].end() :].strip().partition("\n\n")
    if not after:
        last = _CUE.sub("", last)
    options = [option.strip().rstrip(",;") for option in (*options, last)]
    stem = _HEADING.sub("", text[: labels[0].start()].strip()).strip()
    question = "\n".join(filter(None, [stem, _CUE.sub("", after.strip()).strip()]))
    return (question, tuple(options)) if question and all(options) else None


def _form(mark: re.Match[str]) -> str:
    return mark[0].replace(mark[1], "")


def _last_run(marks: Sequence[re.Match[str]]) -> Sequence[re.Match[str]]:
    """The labels from the last A on, if they follow the alphabet with nothing between them."""
    letters = [mark[1].upper() for mark in marks]
    start = max((place for place, letter in enumerate(letters) if letter == "A"), default=0)
    is_in_order = letters[start:] == list(LETTERS[: len(letters) - start])
    return marks[start:] if is_in_order else []
