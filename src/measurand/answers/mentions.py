"""Find each place where a response names an option, by its label or its text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from measurand.answers.cues import OPENERS, called_right, called_wrong, joint
from measurand.answers.languages import UNSPACED, pattern
from measurand.answers.stated import plain

_WORDLY = rf"[^\W_{UNSPACED}]"
_LABEL_TO_TEXT = re.compile(r"""[\s*_`$"'.):\]}(,-]{1,8}""")
_NAMED_AS_LABEL = rf"(?:{{option}}|{{answer}})(?<!response):?{OPENERS}{{0,9}}$"
_ANSWER_IS = rf"(?:{{answer}}\W{{0,4}}(?:{{is}}|[:\]])|{{chooses}}|\\boxed):?{OPENERS}{{0,9}}$"
# Letters of other alphabets that look like ours. Cyrillic Ve may also be the third label.
_LOOKALIKES = str.maketrans("\u0410\u0391\u0392\u0421\u0415\u0395\u0412", "AABCEEB")
_CAPITALS = re.compile(rf"(?<!{_WORDLY})[A-Z\u0391-\u0395\u0410-\u0421]{{1,10}}(?!{_WORDLY})")
_ENDS_LIST = re.compile(r"(?! [^\W\d])")
_NEXT_ENTRY = r"(?:,| {or} | {and} )\w\b"
_LISTED_AFTER = re.compile(r"\b(?:option|choice)s? (?:\d+, )*\d+,? (?:(?:and|or) )?$", re.I)
_ENDS_CLAUSE = re.compile(
    r"""[*_`$"')\]}]*(?:[.,;:!)](?!\w)|[ \t]*(?:\n|$)|[\u3001\u3002\ubc88\u756a]|\u3067\u3059)"""
)
# After "A" or "I", these show that it is a label and not the English word.
_AFTER_LABEL = re.compile(r" +(?:is|or|and|because|since|as|fits|seems|appears|for|but|with)\b")
_AFTER_ARTICLE = re.compile(r" +(?:would|was|does|has|could|can|might|must|should|will|best)\b")
_ENGLISH = re.compile(rf"""[ ]+["']?{_WORDLY}|'[a-z]""")
_PART_OF_NAME = re.compile(
    r"(?:\b(?:vitamin|type|plan|group|class|grade|point|state|part|figure|table|phase|hepatitis"
    r"|scenario|statement|company|country|person|factor|protein|appendix|section|set|matrix) "
    r"|[°^=+/\\&-] ?)$",
    re.I,
)
_NAME_GOES_ON = re.compile(
    r"[-+#&](?![A-J]\b)\w|-\w|\+(?![A-J]\b)|\.[A-Za-z]\b|\(\w| ?=| (?:cell|lymphocyte)|'s\b"
)


@dataclass(frozen=True, slots=True)
class Mention:
    """`span` covers the label, if there is one; `end` is past the option's text after it."""

    position: int
    span: tuple[int, int]
    end: int
    has_label: bool
    has_text: bool

    @property
    def start(self) -> int:
        return self.span[0]


def find_mentions(text: str, labels: Sequence[str], options: Sequence[str]) -> list[Mention]:
    texts = list(_by_text(text, options))
    covered = bytearray(len(text))
    for mention in texts:
        covered[mention.start : mention.end] = b"\1" * (mention.end - mention.start)
    exact = {mention.span for mention in texts}
    mentions = [m for m in _by_label(text, labels) if m.span in exact or not covered[m.start]]
    # "B" is a label before it is the text of some other option.
    spans = {mention.span for mention in mentions}
    mentions += [mention for mention in texts if mention.span not in spans]
    merged: list[Mention] = []
    for mention in sorted(mentions, key=lambda mention: mention.start):
        last = merged[-1] if merged else None
        if last and last.has_label and not last.has_text:
            gap = text[last.end : mention.start]
            is_its_text = _same(text[mention.start : mention.end], options, last.position)
            if is_its_text and _LABEL_TO_TEXT.fullmatch(gap):
                merged[-1] = replace(last, end=mention.end, has_text=True)
                continue
        merged.append(mention)
    return merged


def _core(option: str) -> str:
    return " ".join(plain(option).split()).rstrip(".\u3002").lower()


def _same(written: str, options: Sequence[str], position: int) -> bool:
    return position < len(options) and _core(written) == _core(options[position])


def _by_text(text: str, options: Sequence[str]) -> Iterator[Mention]:
    lowered = text.lower() if len(text.lower()) == len(text) else text
    hits = []
    for position, option in enumerate(options):
        core = _core(option)
        start = lowered.find(core) if core else -1
        while start >= 0:
            end = start + len(core)
            if _stands_alone(lowered, start, end):
                # The longest option wins a place; then the one whose letter case matches.
                hits.append((start, -end, not option.strip().startswith(text[start:end]), position))
            start = lowered.find(core, end)
    reached = 0
    for start, minus_end, _, position in sorted(hits):
        if start >= reached:
            reached = -minus_end
            yield Mention(position, (start, reached), reached, has_label=False, has_text=True)


def _stands_alone(text: str, start: int, end: int) -> bool:
    left, right = text[max(0, start - 2) : start], text[end : end + 2]
    if re.match(_WORDLY, text[start]) and re.search(rf"{_WORDLY}['-]?$", left):
        return False
    # One character of a script with no spaces is most often part of another word.
    if end - start == 1 and re.search(f"[{UNSPACED}]{{2}}", text[start : end + 1]):
        return False
    if text[start].isdigit() and re.search(r"\d[.,/]$|[-.^]$", left):
        return False
    if text[end - 1].isdigit() and re.match(r"[.,/^]\d", right):
        return False
    return not (re.match(_WORDLY, text[end - 1]) and re.match(rf"['-]?{_WORDLY}", right))


@lru_cache(maxsize=64)
def _label_pattern(labels: tuple[str, ...]) -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return re.compile(
        rf"(?<!{_WORDLY})(?<!{_WORDLY}['.])(?:{choices})(?!{_WORDLY}|\.\d|,\d\d)", re.IGNORECASE
    )


def _by_label(text: str, labels: Sequence[str]) -> Iterator[Mention]:
    if not labels:
        return
    positions = {label.lower(): position for position, label in enumerate(labels)}
    opening = len(text) - len(text.lstrip())
    yield from _run_together(text, labels, opening)
    reached = None
    for match in _label_pattern(tuple(labels)).finditer(text):
        position = positions.get(match[0].lower())
        if position is None:
            continue
        # What follows a label in a list is one too, though it be a digit or a small letter.
        is_next = (
            reached is not None and match[0].lower() != "a" and joint(text, reached, match.start())
        )
        if (is_next and _ends_entry(text, match.end())) or _is_label(
            text, match, labels[position], opening
        ):
            reached = match.end()
            yield Mention(position, match.span(), match.end(), has_label=True, has_text=False)


def _ends_entry(text: str, end: int) -> bool:
    return bool(_ENDS_CLAUSE.match(text, end) or pattern(_NEXT_ENTRY).match(text, end))


def _run_together(text: str, labels: Sequence[str], opening: int) -> Iterator[Mention]:
    """Labels with nothing between, as in "ACD", or lookalikes, where only an answer can stand."""
    for match in _CAPITALS.finditer(text):
        letters = match[0].translate(_LOOKALIKES)
        if (len(letters) == 1 and match[0].isascii()) or not set(letters) <= set(labels):
            continue
        start, end = match.span()
        left = text[max(0, start - 40) : start]
        is_whole = start - opening < 4 and len(text) - end < 4
        is_marked = is_whole or pattern(_ANSWER_IS).search(left)
        if is_marked and len(set(letters)) == len(letters) and _ENDS_LIST.match(text, end):
            for index, letter in enumerate(letters, start):
                yield Mention(labels.index(letter), (index, index + 1), index + 1, True, False)


def _is_label(text: str, match: re.Match[str], label: str, opening: int) -> bool:
    start, end = match.span()
    left = text[max(0, start - 40) : start]
    closed = _ends_entry(text, end)
    if match[0] != label or label.isdigit():
        # Small letters and digits are common in prose, so they need to be marked as labels.
        first = start - opening < 4 and not left.strip(" \n*_`$\"'([")
        bracketed = left.endswith((" (", "\n(")) and text.startswith(")", end)
        # "(i)" counts off a point far more often than it names the ninth option.
        bracketed = bracketed and match[0] != "i"
        heads_line = label.isdigit() and left.rstrip(" *").endswith("\n")
        marked = first or bracketed or heads_line or pattern(_ANSWER_IS).search(left)
        named = pattern(_NAMED_AS_LABEL).search(left) or (
            label.isdigit() and _LISTED_AFTER.search(left)
        )
        return bool((closed and (marked or named)) or (named and label.isdigit()))
    if label in ("A", "I") and _ENGLISH.match(text, end):
        mid_sentence = label == "A" and re.search(r"[a-z,] $", left)
        verb = _AFTER_LABEL.match(text, end) or (label == "A" and _AFTER_ARTICLE.match(text, end))
        judged = called_wrong(text, end) or called_right(text, end)
        is_joined = pattern(r" (?:{or}|{and}|(?-i:[B-J])\b)").match(text, end)
        if not (verb or mid_sentence or judged or is_joined):
            return False
    if pattern(_NAMED_AS_LABEL).search(left):
        return True
    bullet = re.search(r"(?:^|\n)\s*- ?$|\b[A-Z] ?[/&+] ?$", left) or pattern(
        r"{answer}[* ]{1,3}- $"
    ).search(left)
    return not (_NAME_GOES_ON.match(text, end) or (_PART_OF_NAME.search(left) and not bullet))
