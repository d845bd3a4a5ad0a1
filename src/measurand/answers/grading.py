"""Read a response as its item's kind asks, and compare the answer with the right ones."""

import re
from dataclasses import replace

from measurand.answers.choice import option_to_refuse, read_choice
from measurand.answers.code import read_code
from measurand.answers.cues import braced
from measurand.answers.mathematics import read_math
from measurand.answers.number import read_number
from measurand.answers.refusal import REFUSAL, read_refusal, refused
from measurand.answers.sequence import read_sequence
from measurand.answers.short_text import read_short_text
from measurand.answers.stated import (
    UNFINISHED_THINKING,
    Stated,
    answer_text,
    answered,
    nothing,
)
from measurand.answers.thinking import without_thinking
from measurand.answers.words import exact_match
from measurand.core.records import Prompt, Status
from measurand.core.selections import selected

_FINAL_LINE = re.compile(r"(?:Answer:|####) *(.+)")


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
    return Stated(Status.REFUSED, rule, option_to_refuse(prompt.options), value=value)


def _read(prompt: Prompt, response: str, cut_off: bool) -> Stated:
    item = prompt.item
    if item.kind == "choice":
        return read_choice(response, prompt.labels, prompt.options, cut_off=cut_off)
    if item.kind == "code":
        return read_code(response, cut_off=cut_off)
    text = answer_text(response)
    if text is None:
        return UNFINISHED_THINKING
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
            # The reference may itself say "I cannot".
            if not any(map(refused, item.answers)) and (refusal := refused(text)):
                return refusal
            span = len(text) - len(text.lstrip()), len(text)
            return answered("whole", span, response[slice(*span)])
        case _:
            return read_short_text(text, item.answers, cut_off=cut_off)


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
