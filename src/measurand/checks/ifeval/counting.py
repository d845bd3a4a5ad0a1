"""Count sentences and words in capitals about as NLTK does, with none of its data.

IFEval's published scores rest on NLTK's Punkt and Treebank tokenizers. So a line break ends no
sentence, a list's "1." is one, and "DON'T" is two words.
"""

import re
from itertools import pairwise

# Punkt learnt its abbreviations from newspapers, and lacks "e.g.", "i.e." and "etc.".
_ABBREVIATION = re.compile(
    r"mrs?|ms|dr|prof|st|jr|sr|gen|col|lt|maj|sen|rep|inc|corp|co|ltd|bros|vs|ft|ave"
    r"|jan|feb|aug|sept?|oct|nov|dec|[ap]\.m|u\.[skn]|u\.s\.a|d\.c|n\.y|l\.a|ph\.d",
    re.IGNORECASE,
)
# With a capital, these are seldom part of a name.
_OPENER = re.compile(
    r"(?:The|This|These|That|There|They|He|She|It|We|I|In|If|But|Yet|So|When|While|Although"
    r"|However|Since|Some|Many|Most|Both|Even|Despite|Instead|Meanwhile|Moreover|Thus)\b"
)
_CLOSERS = "\"')]}\u2018\u2019\u201c\u201d\xab\xbb"
_MARKS = re.escape(_CLOSERS + "({[;:*@!?")
# The last stop in a run of non-spaces that no letter follows, with what stands on either side.
_LAST_STOP = re.compile(rf"(.*)([.!?])([{_MARKS}].*|)")
_WORD_START = re.compile(rf"[{_MARKS}]|--")
_NUMBER = re.compile(r"-?[.,]?\d[\d,.-]*")
_WORD_GAP = re.compile(
    r"""[\s;@#$%&?!*"`()\[\]{}<>\xab\xbb\u2012-\u2015\u2018\u2019\u201c-\u201e]"""
    r"|[,:](?!\d)|--|\.\.+"
    r"|(?i:(?<=\w)(?=(?:n't|'(?:s|m|d|ll|re|ve))\b)|(?<=\bcan)(?=not\b))"
)


def count_sentences(text: str) -> int:
    count = 1
    for line_starts, chunk, following in _chunks(text):
        if not (stop := _LAST_STOP.fullmatch(chunk)):
            continue
        before, mark, after = stop.groups()
        is_last = not following and not after.strip(_CLOSERS)
        if not is_last and (mark != "." or _is_full_stop(before, after or following, line_starts)):
            count += 1
    return count


def _chunks(text: str) -> list[tuple[bool, str, str]]:
    """Each run of non-spaces, with whether it opens a line and with the next run."""
    runs = [(not n, run) for line in text.split("\n") for n, run in enumerate(line.split())]
    return [(*run, following) for run, (_, following) in pairwise([*runs, (False, "")])]


def _is_full_stop(before: str, following: str, line_starts: bool) -> bool:
    word = _WORD_START.split(before)[-1].lstrip("#&`,-")
    if word.endswith(".") or _ABBREVIATION.fullmatch(word.rpartition("-")[2]):
        return bool(_OPENER.match(following))
    is_initial = len(word) == 1 and word.isalpha()
    if not (is_initial or _NUMBER.fullmatch(word)):
        return True
    if following[0].islower() or following[0] in ";:,.!?":
        return False
    # A letter before a capital is an initial, unless it heads a line of an outline.
    is_name = is_initial and following[0].isupper() and not line_starts
    return not is_name or bool(_OPENER.match(following))


def count_capital_words(text: str) -> int:
    return sum(word.isupper() for word in _WORD_GAP.split(text))
