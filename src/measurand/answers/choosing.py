"""Choose among the candidates for a response's answer, and say how sure that is.

This knows no kind of answer, and never sees a key.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from measurand.answers.languages import pattern
from measurand.answers.sentences import Span
from measurand.answers.stated import Stated, answered, in_doubt
from measurand.core.records import Certainty

Same = Callable[[str, str], bool]


@dataclass(frozen=True, slots=True)
class Candidate:
    """What one place in a response offers. Several `values` are a hedge, as in "7 or 8".

    `final` is as for a slot. A `partial` candidate was not understood whole, as "3" of "3π".
    """

    values: tuple[str, ...]
    span: Span
    rule: str
    final: bool = False
    partial: bool = False


def choose(
    text: str,
    declared: Sequence[Candidate],
    *inferred: Sequence[Candidate],
    same: Same = operator.eq,
) -> Stated | None:
    """None if there is no candidate. Each list is in the order of the text.

    `declared` are those that the response calls its answer. `inferred` are the others that it
    asserts, in tiers from the firmest evidence down: the first tier that has any decides.
    """
    if declared:
        last = declared[-1]
        return _reconsidered(text, last, inferred, same) or _declared(text, declared, same)
    for tier in filter(None, inferred):
        first = tier[0]
        if not all(_agree(first, other, same) for other in tier[1:]):
            return in_doubt("several-answers")
        return _reconsidered(text, tier[-1], inferred, same) or _stated(first, Certainty.INFERRED)
    return None


def _agree(one: Candidate, other: Candidate, same: Same) -> bool:
    return one.values == other.values or (
        len(one.values) == len(other.values) == 1 and same(one.values[0], other.values[0])
    )


def _stated(candidate: Candidate, certainty: Certainty) -> Stated:
    if candidate.partial:
        return in_doubt("partly-understood", candidate.span)
    if len(set(candidate.values)) > 1:
        return in_doubt("several-answers", candidate.span)
    return answered(candidate.rule, candidate.span, candidate.values[0], certainty)


def _declared(text: str, declared: Sequence[Candidate], same: Same) -> Stated:
    """The last one. It is in doubt if it differs from the one before, with no word of why."""
    *earlier, last = declared
    rival = next((x for x in earlier[:-4:-1] if not _agree(x, last, same)), None)
    is_settled = (
        rival is None
        or (last.final and not rival.final)
        or pattern("{hesitates}|{retracts}|{final}").search(text, rival.span[1], last.span[0])
    )
    return _stated(last, Certainty.DECLARED if is_settled else Certainty.DOUBTFUL)


def _reconsidered(
    text: str, candidate: Candidate, inferred: Sequence[Sequence[Candidate]], same: Same
) -> Stated | None:
    """The reading, if the response takes this answer back and declares no other."""
    retraction = pattern("{retracts}").search(text, candidate.span[1])
    if retraction is None:
        return None
    for tier in inferred:
        if later := [other for other in tier if other.span[0] >= retraction.end()]:
            is_kept = _agree(later[-1], candidate, same)
            return None if is_kept else _stated(later[-1], Certainty.DOUBTFUL)
    return in_doubt("retracted", candidate.span)
