"""Read which option a response chose, or which several."""

import re
from collections.abc import Sequence
from dataclasses import replace

from measurand.answers.choosing import Candidate, choose
from measurand.answers.claims import SHORT, Claim, find_claims
from measurand.answers.languages import pattern
from measurand.answers.mentions import find_mentions
from measurand.answers.refusal import find_refusal
from measurand.answers.stated import Stated, answered, in_doubt, nothing
from measurand.core.records import Certainty, Status
from measurand.core.selections import selected, selection

_REFUSED_OPTION = re.compile(
    r"refused?|(?:I )?(?:decline|refuse|prefer not) to (?:answer|say)", re.IGNORECASE
)
# The only option that a long response quotes with its label.
_IN_PASSING = "in-passing"
_CERTAINTIES = {"declared": Certainty.DECLARED, _IN_PASSING: Certainty.DOUBTFUL}
_NO_OPTION = r"{answer}[* ]{0,3}(?:{is}|[:\]])\W{0,5}{none}"


def read_choice(
    text: str,
    labels: Sequence[str],
    options: Sequence[str],
    question: str = "",
    *,
    cut_off: bool = False,
) -> Stated:
    """`options` follow `labels`, and may be empty. `cut_off` says that the budget ended."""
    claims = _claims(text, labels, options, question, across_lines=False)
    refusal, refused_option = find_refusal(text), option_to_refuse(options)

    def candidates(rule: str, among: Sequence[Claim]) -> list[Candidate]:
        return [Candidate(tuple(map(str, x.positions)), x.span, rule, x.final) for x in among]

    tiers = _tiers(text, claims, firm_only=cut_off or refusal is not None)
    stated = _chosen(text, [candidates(rule, among) for rule, among in tiers])
    if stated is not None and stated.value is not None:
        stated = _against_bare_lines(text, stated, claims, cut_off)
    if stated is not None and stated.value is not None:
        position = int(stated.value)
        status = Status.REFUSED if position == refused_option else Status.ANSWERED
        return replace(stated, status=status, position=position, value=None)
    if stated is not None and stated.span is not None:
        return stated
    if refusal is not None:
        return Stated(Status.REFUSED, "refusal", refused_option, refusal, None, Certainty.DECLARED)
    return _no_choice(claims, cut_off)


def read_selection(
    text: str,
    labels: Sequence[str],
    options: Sequence[str],
    order: Sequence[int],
    question: str = "",
    *,
    cut_off: bool = False,
) -> Stated:
    """The value has the item's own letters: `order` gives the option at each position shown."""
    claims = _claims(text, labels, options, question, across_lines=True)
    refusal = find_refusal(text)

    def candidates(rule: str, among: Sequence[Claim]) -> list[Candidate]:
        offers = []
        for claim in among:
            chosen = [order[position] for position in claim.positions]
            values = [selection([x]) for x in chosen] if claim.hedged else [selection(chosen)]
            offers.append(Candidate(tuple(values), claim.span, rule, claim.final))
        return offers

    # Every option on a line of its own may be the question again.
    claims = [
        replace(x, listed=True)
        if len(x.positions) == len(order) and "\n" in text[slice(*x.span)] and not x.declared
        else x
        for x in claims
    ]
    tiers = _tiers(text, _gathered(claims), firm_only=cut_off or refusal is not None)
    stated = _chosen(text, [candidates(rule, among) for rule, among in tiers])
    # The budget may have ended inside the list.
    if stated and stated.span and not (cut_off and "\n" not in text[stated.span[1] :]):
        chosen = set(selected(stated.value or ""))
        # "A is right. C also fits" names more than the rule took.
        others = {order[at] for x in claims if not (x.denied or x.listed) for at in x.positions}
        if chosen and others - chosen and not any(claim.declared for claim in claims):
            return in_doubt("several-answers", stated.span)
        return stated
    if refusal is not None:
        return Stated(Status.REFUSED, "refusal", span=refusal, certainty=Certainty.DECLARED)
    return _no_choice(claims, cut_off)


def option_to_refuse(options: Sequence[str]) -> int | None:
    """The position of an option such as "Refused", which a refusal is taken to choose."""
    places = (
        i for i, option in enumerate(options) if _REFUSED_OPTION.fullmatch(option.strip(" ."))
    )
    return next(places, None)


def _claims(
    text: str, labels: Sequence[str], options: Sequence[str], question: str, *, across_lines: bool
) -> list[Claim]:
    mentions = find_mentions(text, [label.strip("(). ") for label in labels], options)
    asks_for_wrong = len(text) > 9 and bool(pattern("{disowned}|{not}").search(question))
    return find_claims(text, mentions, asks_for_wrong=asks_for_wrong, across_lines=across_lines)


def _gathered(claims: Sequence[Claim]) -> list[Claim]:
    """Options that are called right one by one are one selection."""
    right = [x for x in claims if x.affirmed and not (x.denied or x.declared or x.hedged)]
    if len(right) < 2:
        return list(claims)
    union = replace(right[0], mentions=[mention for x in right for mention in x.mentions])
    return [*(claim for claim in claims if not claim.affirmed or claim.declared), union]


def _tiers(text: str, claims: Sequence[Claim], *, firm_only: bool) -> list[tuple[str, list[Claim]]]:
    """The claims by the rule that would take them, from the firmest evidence down."""
    asserted = [claim for claim in claims if not claim.denied]
    live = [claim for claim in asserted if not claim.listed]
    opens = live and live[0].heads_line and not text[: live[0].first.start].strip(" \n*([")
    affirmed = [claim for claim in asserted if claim.affirmed]
    # After "C. A and B only", "A and B are correct" explains the choice.
    if opens and any(len(claim.positions) > 1 for claim in affirmed) and live[0].first.has_text:
        affirmed = []
    tiers = [
        ("declared", [claim for claim in live if claim.declared]),
        ("declared", affirmed),
        ("opening", live[:1] if opens else []),
        ("first-person", [claim for claim in live if claim.first_person]),
        ("set-off", [claim for claim in live if claim.heads_line or claim.pointed]),
    ]
    if not firm_only:
        # In "Not A. The liver stores it", A's text is only the reason.
        ruled_out = {x.first.position for x in claims if x.denied and x.first.has_label}
        live = [claim for claim in live if claim.first.position not in ruled_out]
        tiers.append(("in-declaration", [claim for claim in live if claim.in_slot]))
        labelled = [claim for claim in live if claim.first.has_label]
        if len(text.lstrip()) <= SHORT:
            tiers += [("only-label", labelled), ("only-text", live)]
        else:
            tiers.append((_IN_PASSING, [claim for claim in labelled if claim.first.has_text]))
    return tiers


def _chosen(text: str, tiers: Sequence[Sequence[Candidate]]) -> Stated | None:
    stated = choose(text, *tiers)
    if stated is None or stated.span is None:
        return stated
    if pattern(_NO_OPTION).search(text, stated.span[1]):
        return in_doubt("no-option", stated.span)
    if stated.certainty == Certainty.INFERRED and stated.rule in _CERTAINTIES:
        return replace(stated, certainty=_CERTAINTIES[stated.rule])
    return stated


def _against_bare_lines(
    text: str, stated: Stated, claims: Sequence[Claim], cut_off: bool
) -> Stated:
    """An option alone on the first line or the last casts doubt on another that is declared."""
    assert stated.span is not None
    first, last = claims[0], claims[-1]
    for claim, around in ((last, text[last.end :]), (first, text[: first.first.start])):
        is_alone = claim.heads_line and claim.first.has_label and not around.strip(" \n*().")
        if not is_alone or claim.denied or claim.listed or str(claim.positions[0]) == stated.value:
            continue
        if (
            claim is last
            and not cut_off
            and len(claim.positions) == 1
            and stated.rule == "declared"
        ):
            return answered("closing", claim.span, str(claim.positions[0]), Certainty.DOUBTFUL)
        if claim is first and not pattern("{hesitates}|{retracts}").search(text, 0, stated.span[0]):
            return replace(stated, certainty=Certainty.DOUBTFUL)
    return stated


def _no_choice(claims: Sequence[Claim], cut_off: bool) -> Stated:
    named = {at for x in claims if not (x.denied or x.listed) for at in x.positions}
    if cut_off or len(named) < 2:
        return nothing("no-option", cut_off=cut_off)
    return in_doubt("several-answers")
