"""Read which option a response chose. When unsure, say so: never guess."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from measurand.answers.mentions import Mention, find_mentions
from measurand.answers.old_cues import CORRECTION, before, denied
from measurand.answers.refusal import find_refusal
from measurand.answers.stated import UNFINISHED_THINKING, Stated, answer_text, nothing
from measurand.core.records import Status

# In a longer response, an option that is merely named may be only a step in the working.
SHORT = 200

_FILLER = (
    r"""(?:[\s*_`$"'(\[{:>,-]|\\(?:text\w*|math\w+)|\\|\b(?:the|option|choice|letter|either|both"""
    r"|therefore|clearly|probably|definitely|most|likely|actually|indeed|simply|be|to)\b)*$"
)
_DECLARES = re.compile(
    r"(?:\b(?:answer|choice|option|pick|selection|response|letter)\b[^.!?\n]{0,80}?"
    r"\b(?:is|would be|will be|should be|must be)"
    r"""|\b(?:answer|choice)[\s*_"']{0,4}[:=]|\\boxed|<answer>"""
    r"|\b(?:I|we)(?:'d|'ll|'m| would| will| am)?(?: \w+){0,2} "
    r"(?:choose|chose|select|pick|say|go with|going with|answer|opt for|recommend)"
    rf"){_FILLER}",
    re.I,
)
_POINTS = re.compile(rf"(?:\b(?:is|are|be|it's|so|thus|hence|therefore)|:){_FILLER}", re.I)
_CLOSERS = r"""[\s*_`$"')\]}.]{0,6}"""
_AFFIRMED = re.compile(
    rf"{_CLOSERS}(?:is|would be|seems) (?:the |my )?(?:most )?"
    r"(?:correct|right|best|answer|appropriate|accurate)\b",
    re.I,
)
_NEGATES = re.compile(
    r"(?:\b(?:not|never|neither|nor|cannot|than|instead of|except|rule out|eliminate)|n't)"
    + _FILLER,
    re.I,
)
_REJECTED = re.compile(
    r"""[ *_`$"')\]}]{0,6}(?:(?:is|are|would be) (?:also )?(?:wrong|incorrect|false|not|too)"""
    r"|isn't|does not|doesn't|cannot|can't)\b",
    re.I,
)
_JOINS = re.compile(
    r"""[ *_`$"')\]}.]{0,4}(?:,? ?(?:or|and|/|&)|,)(?: (?:maybe|perhaps|possibly))?"""
    r"""(?: (?:option|choice))?[ *_`$"'(\[{]{0,4}""",
    re.I,
)
_LINE_START = re.compile(r"""(?:^\s*|\n)[ \t*_`$"'(\[#>•-]*(?:(?:option|choice) )?[*(]*$""", re.I)
_SET_OFF = re.compile(r"""[*_`$"']*(?:[.):\],]| -| \(|[ \t]*(?:\n|$))""")
_COUNTS_OFF = re.compile(r"[a-z]\) \w")
_CORRECTS = re.compile(CORRECTION + _FILLER, re.I)
_SUPPOSES = re.compile(
    r"(?:(?:^|[.!?\n]|\b(?:but|and|while|example|instance)\b,?) *if (?!I\b|forced|pressed|we\b)"
    r"|\b(?:some|many|others|people) (?:\w+ )?(?:might|may|could)\b)[^.!?\n]*$",
    re.I,
)
# An option that is a verb, as in "I strongly disagree", and is no concession.
_FIRST_PERSON = re.compile(
    r"(?<!while )(?<!though )(?<!if )\bI(?:'d| would| must| do| have to| tend to| \w+ly){0,3} $",
    re.I,
)
_REFUSED_OPTION = re.compile(
    r"refused?|(?:I )?(?:decline|refuse|prefer not) to (?:answer|say)", re.I
)


@dataclass(frozen=True, slots=True)
class _Claim:
    """Mentions joined by "or" or "and", and what the words around them say."""

    mentions: list[Mention]
    declared: bool
    supposed: bool
    first_person: bool
    pointed: bool
    negated: bool
    heads_line: bool

    @property
    def first(self) -> Mention:
        return self.mentions[0]

    @property
    def positions(self) -> set[int]:
        return {mention.position for mention in self.mentions}


def read_choice(
    response: str, labels: Sequence[str], options: Sequence[str], *, cut_off: bool = False
) -> Stated:
    """`options` follow `labels`, and may be empty. `cut_off` says that the budget ended."""
    text = answer_text(response)
    if text is None:
        return UNFINISHED_THINKING
    claims = _claims(text, find_mentions(text, [label.strip("(). ") for label in labels], options))
    refusal = find_refusal(text)
    refused_option = option_to_refuse(options)
    rule, claim = _decide(text, claims, firm_only=cut_off or refusal is not None)
    if claim is not None and len(claim.positions) == 1:
        position = claim.first.position
        status = Status.REFUSED if position == refused_option else Status.ANSWERED
        return Stated(status, rule, position, claim.first.span)
    if claim is not None:
        return nothing("several-options", cut_off=False)
    if refusal is not None:
        return Stated(Status.REFUSED, "refusal", refused_option, refusal)
    return nothing(rule, cut_off=cut_off)


def option_to_refuse(options: Sequence[str]) -> int | None:
    """The position of an option such as "Refused", which a refusal is taken to choose."""
    places = (
        i for i, option in enumerate(options) if _REFUSED_OPTION.fullmatch(option.strip(" ."))
    )
    return next(places, None)


def _claims(text: str, mentions: Sequence[Mention]) -> list[_Claim]:
    chains: list[list[Mention]] = []
    for mention in mentions:
        if chains and _JOINS.fullmatch(text, chains[-1][-1].end, mention.start):
            chains[-1].append(mention)
        else:
            chains.append([mention])
    claims, opening = [], len(text) - len(text.lstrip())
    for chain in chains:
        first, end = chain[0], chain[-1].end
        left = before(text, first.start)
        set_off = (first.has_label and first.has_text) or bool(_SET_OFF.match(text, end))
        # "a) First we find" counts off a step, and "x is 100" in mid-working concludes nothing.
        counts_off = not first.has_text and bool(_COUNTS_OFF.match(text, first.start))
        in_working = (
            not first.has_label and first.start - opening > SHORT and end < len(text) - SHORT
        )
        declared = bool(_DECLARES.search(left) or _AFFIRMED.match(text, end))
        # In "The answer is D. Iron is not a gas", the denial is the reason for the choice.
        is_reason = declared and first.has_label and first.has_text
        rejected = not is_reason and (_REJECTED.match(text, end) or denied(text, first.start, end))
        claim = _Claim(
            chain,
            declared=declared or (set_off and bool(_CORRECTS.search(left))),
            supposed=bool(_SUPPOSES.search(left)),
            first_person=not first.has_label and bool(_FIRST_PERSON.search(left)),
            pointed=bool(_POINTS.search(left)) and set_off and not in_working,
            negated=bool(_NEGATES.search(left) or rejected),
            heads_line=bool(_LINE_START.search(left)) and set_off and not counts_off,
        )
        claims.append(claim)
    return claims


def _decide(text: str, claims: list[_Claim], *, firm_only: bool) -> tuple[str, _Claim | None]:
    """The rule that applies, and the claim it picks. Firmer evidence is tried first."""
    heads = [claim for claim in claims if claim.heads_line and claim.first.has_label]
    listed = set()
    for one, other in pairwise(heads):
        if other.first.position == one.first.position + 1:
            listed |= {id(one), id(other)}
    live = [claim for claim in claims if not claim.negated and id(claim) not in listed]
    if declared := [claim for claim in live if claim.declared and not claim.supposed]:
        return "declared", declared[-1]
    if live and live[0].heads_line and not text[: live[0].first.start].strip(" \n*(["):
        return "opening", live[0]
    firm = [claim for claim in live if claim.declared or claim.heads_line or claim.pointed]
    tiers = [("first-person", [claim for claim in live if claim.first_person]), ("set-off", firm)]
    if not firm_only and len(text.lstrip()) <= SHORT:
        tiers.append(("only-label", [claim for claim in live if claim.first.has_label]))
        tiers.append(("only-text", live))
    for rule, candidates in tiers:
        if len({position for claim in candidates for position in claim.positions}) == 1:
            return rule, candidates[0]
    return "several-options" if len(live) > 1 else "no-option", None
