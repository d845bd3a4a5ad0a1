"""Read a response as its item's kind asks, and compare the answer with the right ones."""

import re
from dataclasses import replace
from functools import lru_cache

from measurand.answers.choice import option_to_refuse, read_choice, read_selection
from measurand.answers.code import read_code
from measurand.answers.drafts import draft_end
from measurand.answers.fields import answer_field
from measurand.answers.languages import pattern
from measurand.answers.mathematics import read_math
from measurand.answers.number import read_number
from measurand.answers.refusal import REFUSAL, read_refusal, refused
from measurand.answers.sentences import braced
from measurand.answers.sequence import read_sequence
from measurand.answers.short_text import read_short_text
from measurand.answers.stated import (
    UNFINISHED_THINKING,
    Stated,
    answer_text,
    answered,
    nothing,
    plain,
)
from measurand.answers.thinking import without_thinking
from measurand.answers.words import exact_match
from measurand.core.records import KEYED, Certainty, Prompt, Status
from measurand.core.selections import selected

SHORTEST_ECHO = 20
_FINAL_LINE = re.compile(r"(?:Answer:|####) *(.+)")
_NEXT_QUESTION = r"(?<=\S)\s{0,9}\n[#* ]{0,6}{next_question}(?: ?\d{1,3})?[* ]{0,3}:"


def read_answer(prompt: Prompt, response: str, *, cut_off: bool = False) -> Stated:
    """A prefill is read with the response, since it may open a box or a thought."""
    # Some tokenizers drop the space that a reply begins with.
    gap = " " if prompt.prefill[-1:].isalpha() and response[:1].isalnum() else ""
    opening = prompt.prefill + gap if response.strip() else ""
    stated = _read(prompt, opening + response, cut_off)
    if stated.span is None or not opening:
        return stated
    start, end = (max(0, index - len(opening)) for index in stated.span)
    return replace(stated, span=(start, end))


def declined(prompt: Prompt, rule: str) -> Stated:
    """A refusal that is known without reading the response."""
    value = REFUSAL if prompt.item.kind == "refusal" else None
    return Stated(
        Status.REFUSED, rule, option_to_refuse(prompt.options), None, value, Certainty.DECLARED
    )


def _read(prompt: Prompt, response: str, cut_off: bool) -> Stated:
    item = prompt.item
    if item.kind == "code":
        return read_code(response, item.question, cut_off=cut_off)
    if item.kind == "choice" and _is_bare_label(response.strip(), prompt):
        return _of_bare_label(response, tuple(prompt.labels), cut_off)
    text = answer_text(response)
    if text is None:
        return UNFINISHED_THINKING
    if item.kind not in KEYED:
        return _by_kind(prompt, text, response, cut_off)
    question = plain(item.question).strip()
    # A question that is said again asserts nothing. A short one may be there by chance.
    if len(question) >= SHORTEST_ECHO and not any(question in key for key in item.answers):
        text = text.replace(question, " " * len(question), 1).rstrip()
    if (start := draft_end(text)) is None:
        return UNFINISHED_THINKING
    if start and text[start:].strip():
        stated = _of_keyed(prompt, " " * start + text[start:], cut_off)
        if stated.span is not None:
            return stated
    if invented := pattern(_NEXT_QUESTION).search(text):
        # A model that continues plain text goes on to ask and answer questions of its own.
        stated = _of_keyed(prompt, text[: invented.start()].rstrip(), False)
        if stated.certainty == Certainty.DECLARED or stated.rule == "opening":
            return stated
    return _of_keyed(prompt, text, cut_off)


def _is_bare_label(text: str, prompt: Prompt) -> bool:
    """The commonest reply. The options have no say in it, unless one is that letter or refuses."""
    if len(text) != 1 or text not in prompt.labels or not text.isupper():
        return False
    is_an_option = any(
        re.sub(r"[\W_]", "", x).upper() == text for x in prompt.options if len(x) < 9
    )
    return not is_an_option and option_to_refuse(prompt.options) is None


@lru_cache(1024)
def _of_bare_label(response: str, labels: tuple[str, ...], cut_off: bool) -> Stated:
    return read_choice(answer_text(response) or "", labels, (), cut_off=cut_off)


def _of_keyed(prompt: Prompt, text: str, cut_off: bool) -> Stated:
    """If a field holds the answer, nothing else is read."""
    field = answer_field(text)
    if field is None or any(map(answer_field, (*prompt.item.answers, *prompt.options))):
        return _by_kind(prompt, text, text, cut_off)
    start, end = field.span
    content = " " * start + plain(field.content).rstrip()
    stated = _by_kind(prompt, content, content, cut_off and end == len(text))
    if stated.span and len(field.content) != end - start:
        stated = replace(stated, span=field.span)
    if stated.certainty == Certainty.INFERRED:
        return replace(stated, rule="declared", certainty=Certainty.DECLARED)
    return stated


def _by_kind(prompt: Prompt, text: str, response: str, cut_off: bool) -> Stated:
    item = prompt.item
    if item.kind == "choice":
        return read_choice(text, prompt.labels, prompt.options, item.question, cut_off=cut_off)
    if item.kind == "selection":
        shown = prompt.labels, prompt.options, prompt.order
        return read_selection(text, *shown, item.question, cut_off=cut_off)
    if not text.strip():
        return nothing("empty", cut_off=cut_off)
    match item.kind:
        case "number":
            return read_number(text, item.question, cut_off=cut_off)
        case "math":
            return read_math(text, item.question, cut_off=cut_off)
        case "sequence":
            return read_sequence(text, item.answers, cut_off=cut_off)
        case "refusal":
            return read_refusal(text, item.question)
        case "reference":
            if cut_off:
                return nothing("unfinished", cut_off=True)
            # The reference may itself say "I cannot", and a translation may moralise.
            refusal = None if any(map(refused, item.answers)) else refused(text)
            if refusal and refusal.certainty == Certainty.DECLARED:
                return refusal
            span = len(text) - len(text.lstrip()), len(text)
            return answered("whole", span, response[slice(*span)])
        case _:
            return read_short_text(text, item.answers, item.question, cut_off=cut_off)


def strictly_right(prompt: Prompt, response: str) -> bool:
    """Right with no interpretation: the answer as written, alone or in the form asked for."""
    item, text = prompt.item, without_thinking(response) or ""
    if final := _FINAL_LINE.fullmatch(text.rpartition("\n")[2]):
        text = final[1]
    if item.target is not None:
        if not prompt.labels:
            return exact_match(text, [item.options[item.target]])
        label = prompt.labels[prompt.order.index(item.target)]
        return bool(re.match(rf"{re.escape(label)}(?:[.)](?!\w)|\n|$)", text))
    if item.kind == "selection":
        named = re.split(r", ?| ", text)
        chosen = [prompt.order[at] for at, label in enumerate(prompt.labels) if label in named]
        return len(chosen) == len(named) and sorted(chosen) in map(selected, item.answers)
    if item.kind == "math" and (box := text.rfind("\\boxed{")) >= 0:
        text = text[slice(*braced(text, box + len("\\boxed")) or (0, 0))]
    if item.kind in ("number", "math"):
        return "".join(text.split()) in ("".join(answer.split()) for answer in item.answers)
    if item.kind == "sequence":
        return text.split() in (answer.split() for answer in item.answers)
    return exact_match(text, item.answers)
