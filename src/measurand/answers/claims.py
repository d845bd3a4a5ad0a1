"""Group a response's mentions of options, and find what the words around each group say of it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from measurand.answers import cues
from measurand.answers.cues import CLOSERS
from measurand.answers.languages import UNSPACED, pattern
from measurand.answers.mentions import Mention
from measurand.answers.sentences import Span, before, sentence_end
from measurand.answers.slots import Slot, find_slots

# In a longer response, an option that is merely named may be only a step in the working.
SHORT = 200
# A response with more mentions than twice this is caught in a loop, and its middle is passed over.
AT_EACH_END = 200

_FILLER = r"""(?:[\s*_`$"'(\[{:>,\u3001-]|\\(?:text\w*|math\w+|boxed)|\\|{filler}|{option}){0,16}"""
_CHOOSES = r"{chooses}" + _FILLER + "$"
_OPTION_IS = (
    r"(?P<disowned>{disowned} ?)?(?P<noun>{option})"
    r"(?: (?P<after>{disowned})|[^.!?\n\u3002]{0,80}?)"
    r"""(?: ?{is}|(?<=choice)[*_"']{0,4}[:=])""" + _FILLER + "$"
)
_POINTS = r"(?:{is}|{so}|{it_is}|\bbe\b|:)" + _FILLER + "$"
# Nearer than a negation of a phrase: in "I am not against B", little is denied.
_NEGATES = r"(?:{not}(?: (?:choose|pick|select|say|go with|think it(?:'s| is)))?|\bthan)"
_REJECTED = CLOSERS + r"(?:(?:is|are) too|does not|doesn't|cannot|can't)\b"
# A verdict that closes an option's line, as in "A. Mercury has no air, so wrong."
_VERDICT = r"(?:[,:(\u2014-] ?(?:(?:{so}|{filler}) ?)?[*_]{0,2}%s[*_)]{0,3}|[%s]\ufe0f?) ?$"
_VERDICT_WRONG = _VERDICT % ("{disowned}", r"\u274c\u2717\u2718")
_VERDICT_RIGHT = _VERDICT % ("{endorsed}", r"\u2705\u2713\u2714")
_LINE_START = r"""(?:^\s*|\n)[ \t*_`$"'(\[#>•-]*(?:{option} ?)?[*(]*$"""
_SET_OFF = re.compile(
    rf"""[*_`$"']*(?:[.):\],}}\u3002\u3001]| -| \(|[ \t]*(?:\n|$))| ?[{UNSPACED}]"""
)
_ADJACENT = re.compile(r"[*)\]]{0,3} ?[*(\[]{0,3}")
_NEXT_LINE = re.compile(r"[*_.,;)]{0,4} *\n[\s*_•(-]{0,9}")
_LABEL_END = re.compile(r"[*]{0,2}[.):][*]{0,2} [*]{0,2}")
_ENDS_SENTENCE = re.compile(r"[*]{0,2}\.? *(?:\n|$)")
_COUNTS_OFF = re.compile(r"[a-z]\) \w")
# An option that is a verb, as in "I strongly disagree", and is no concession.
_FIRST_PERSON = re.compile(
    r"(?<!while )(?<!though )(?<!if )\bI(?:'d| would| must| do| have to| tend to| \w+ly){0,3} $",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Claim:
    """Mentions that are joined, as in "A and C", or with `hedged` as in "A or C".

    Attributes:
        declared: It follows "the answer is" or "I choose", or fills a box.
        affirmed: It is called right, as in "B is correct".
        in_slot: It stands later in the sentence of such a phrase.
        pointed: It closes a statement, as in "it is B."
        denied: It is called wrong, or is what others might think.
        listed: It heads a line in a list of consecutive options.
    """

    mentions: Sequence[Mention]
    hedged: bool
    declared: bool = False
    final: bool = False
    affirmed: bool = False
    in_slot: bool = False
    first_person: bool = False
    pointed: bool = False
    heads_line: bool = False
    denied: bool = False
    listed: bool = False

    @property
    def first(self) -> Mention:
        return self.mentions[0]

    @property
    def positions(self) -> list[int]:
        return list(dict.fromkeys(mention.position for mention in self.mentions))

    @property
    def span(self) -> Span:
        return self.first.span if len(self.positions) == 1 else (self.first.start, self.end)

    @property
    def end(self) -> int:
        return self.mentions[-1].end


def find_claims(
    text: str, mentions: Sequence[Mention], *, asks_for_wrong: bool, across_lines: bool
) -> list[Claim]:
    """With `asks_for_wrong`, "the false option is B" answers the question.

    With `across_lines`, options on lines of their own are joined.
    """
    slots = find_slots(text) if mentions else []
    starts = [slot.start for slot in slots]
    opening = len(text) - len(text.lstrip())
    claims = []
    if len(mentions) > 2 * AT_EACH_END:
        mentions = [*mentions[:AT_EACH_END], *mentions[-AT_EACH_END:]]
    for claim in _joined(text, mentions, across_lines):
        index = bisect_right(starts, claim.first.start)
        nearest = slots[max(0, index - 2) : index]
        claims.append(_described(text, claim, nearest, opening, asks_for_wrong))
    heads = [n for n, claim in enumerate(claims) if claim.heads_line and claim.first.has_label]
    for one, other in pairwise(heads):
        if claims[other].first.position == claims[one].first.position + 1:
            claims[one], claims[other] = (replace(claims[n], listed=True) for n in (one, other))
    return claims


def _joined(text: str, mentions: Sequence[Mention], across_lines: bool) -> Iterator[Claim]:
    chain: list[Mention] = []
    hedged = False
    for mention in mentions:
        joint = _joint(text, chain[-1], mention, across_lines) if chain else None
        # In "The answer is B, A is wrong", the second begins a clause of its own.
        if joint == "and" and "," in text[chain[-1].end : mention.start] and len(chain) == 1:
            joint = None if cues.called_wrong(text, mention.end) else joint
        if chain and joint is None:
            yield Claim(chain, hedged)
            chain, hedged = [], False
        chain.append(mention)
        hedged = hedged or joint == "or"
    if chain:
        yield Claim(chain, hedged)


def _joint(text: str, earlier: Mention, later: Mention, across_lines: bool) -> str | None:
    between = text, earlier.end, later.start
    are_bare = not (earlier.has_text or later.has_text) and later.end == len(text)
    is_next = _ADJACENT.fullmatch(*between) or (
        (across_lines or are_bare) and _NEXT_LINE.fullmatch(*between)
    )
    if is_next and earlier.has_label and later.has_label:
        return "and"
    # In "B. Mars", where Mars is D, either may be meant.
    is_bare = earlier.has_label and not earlier.has_text and not later.has_label
    if is_bare and _LABEL_END.fullmatch(*between) and _ENDS_SENTENCE.match(text, later.end):
        return "or"
    return cues.joint(*between)


def _described(
    text: str, claim: Claim, slots: Sequence[Slot], opening: int, asks_for_wrong: bool
) -> Claim:
    first, end = claim.first, claim.end
    left = before(text, first.start)
    set_off = (first.has_label and first.has_text) or bool(_SET_OFF.match(text, end))
    affirmed = cues.called_right(text, end)
    filled = [
        slot
        for slot in slots
        if pattern(_FILLER).fullmatch(text, slot.start, first.start)
        and (slot.rule != "correction" or set_off or affirmed)
    ]
    named = pattern(_OPTION_IS).search(left)
    is_disowned = any(not slot.asserted for slot in filled) or bool(
        named and (named["disowned"] or named["after"]) and not filled
    )
    # "The options are A and B" only lists them.
    if named and named["noun"].endswith("s") and not pattern("{endorsed}").search(left):
        named = None
    offered = bool(filled or named or pattern(_CHOOSES).search(left))
    is_supposed = cues.supposed(text, first.start)
    is_conditional = is_supposed and cues.conditional(text, first.start)
    # "a) First we find" counts off a step, and "x is 100" in mid-working concludes nothing.
    counts_off = not first.has_text and bool(_COUNTS_OFF.match(text, first.start))
    in_working = not first.has_label and first.start - opening > SHORT and end < len(text) - SHORT
    heads_line = set_off and not counts_off and bool(pattern(_LINE_START).search(left))
    line = _rest_of_line(text, end) if heads_line and not offered else ""
    # In "The answer is D. Iron is not a gas", the denial is the reason for the choice.
    is_reason = offered and first.has_label and first.has_text
    is_wrong = cues.called_wrong(text, end) or pattern(_REJECTED).match(text, end)
    denied = (
        pattern(_NEGATES + _FILLER + "$").search(left)
        or (not offered and cues.negated(text, first.start))
        or (is_wrong and not is_reason and not (filled and asks_for_wrong))
        or pattern(_VERDICT_WRONG).search(line)
        or (is_conditional and text.startswith(", but", end))
        or (not is_conditional and (is_supposed or (is_disowned and not asks_for_wrong)))
    )
    is_own = not (is_supposed or is_disowned)
    return replace(
        claim,
        declared=offered and is_own,
        final=any(slot.final for slot in filled),
        affirmed=is_own and (affirmed or bool(pattern(_VERDICT_RIGHT).search(line))),
        in_slot=any(x.asserted and x.rule != "correction" and x.end >= end for x in slots),
        first_person=not first.has_label and bool(_FIRST_PERSON.search(left)),
        pointed=offered or (set_off and not in_working and bool(pattern(_POINTS).search(left))),
        heads_line=heads_line,
        denied=bool(denied),
    )


def _rest_of_line(text: str, index: int) -> str:
    """The first sentence after a label and its full stop."""
    return text[index : sentence_end(text, index + text.startswith(".", index))]
