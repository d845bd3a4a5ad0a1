"""Read an answer in words: a key that the response asserts, or else what stands in its place."""

from collections.abc import Sequence

from measurand.answers.assertions import (
    MARKUP,
    Region,
    admits_ignorance,
    answer_region,
    is_after_turn,
    polar_word,
    statements,
    yes_or_no,
)
from measurand.answers.phrases import Fit
from measurand.answers.refusal import refused
from measurand.answers.sentences import sentence_end, sentences
from measurand.answers.stated import Stated, answered, in_doubt, nothing, plain
from measurand.answers.terms import language_in
from measurand.answers.verdicts import Verdict, verdict
from measurand.core.records import Certainty


def read_short_text(
    text: str, keys: Sequence[str] = (), question: str = "", *, cut_off: bool = False
) -> Stated:
    """With no key asserted, the value is the phrase or sentence that stands as the answer.

    With no keys, the reading depends on the response alone, as a vote's must.
    """
    keys, question = [plain(key) for key in keys], plain(question)
    language = language_in(text, question)

    def judged(start: int, end: int) -> Verdict:
        return verdict(text[start:end], keys, question, language) if keys else Verdict(Fit.NONE)

    region = answer_region(text)
    if _is_preamble(text[region.start : region.end], keys):
        region = Region("prose", region.start, len(text))
    best = judged(region.start, region.end)
    certainty = Certainty.DECLARED if region.rule == "declared" else Certainty.INFERRED
    if best.fit in (Fit.LIKELY, Fit.UNLIKELY):
        certainty = Certainty.DOUBTFUL
    declines = refused(text, question)
    if declines and declines.span and region.rule == "declared":
        # "I cannot browse. The answer is Cusco" answers after all.
        declines = None if sentence_end(text, declines.span[1]) < region.start else declines
    gives_none = declines or admits_ignorance(text[region.start : region.end])
    # A refusal may name what it declines to tell, in words that are like the key's.
    in_refusal = declines and best.span and not is_after_turn(text, region.start + best.span[0])
    if best.span and best.fit >= (Fit.SURE if in_refusal else Fit.LIKELY):
        start, end = (region.start + index for index in best.span)
        return answered("alias", (start, end), text[start:end], certainty)
    if best.hedged:
        return in_doubt("several-answers")
    if declines:
        return declines
    if gives_none or (cut_off and (region.rule == "prose" or region.end == len(text))):
        return nothing("no-answer", cut_off=cut_off)
    said = best.instead if keys else polar_word(text[region.start : region.start + 12])
    if said:
        start, end = (region.start + index for index in said)
        return answered(region.rule, (start, end), text[start:end], certainty)
    if region.rule != "prose" and judged(0, len(text)).fit == Fit.SURE:
        certainty = Certainty.DOUBTFUL
    only_denies = (
        best.span
        and not best.fit
        and not any(map(str.isalnum, text[region.start + best.span[1] : region.end]))
    )
    spans = list(statements(text, region)) or list(sentences(text[: region.end], region.start))
    # Out of its context, a sentence might seem to assert a key that the response rejects.
    span = next((x for x in spans[:9] if not best.span or judged(*x).fit < Fit.LIKELY), None)
    if span is None and certainty == Certainty.DOUBTFUL:
        return in_doubt("several-answers")
    if span is None or only_denies:
        return nothing("no-answer", cut_off=cut_off)
    return answered(region.rule, span, text[slice(*span)].strip(MARKUP), certainty)


def _is_preamble(answer: str, keys: Sequence[str]) -> bool:
    """As "the answer is yes" is, where the question asks for more than yes or no."""
    is_polar = any(yes_or_no(key) is not None and len(key.split()) == 1 for key in keys)
    return bool(keys) and not is_polar and yes_or_no(answer) is not None
