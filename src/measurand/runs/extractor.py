"""Hand the responses that the rules could not read to a model, which never sees a right answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from measurand.answers.grading import read_answer
from measurand.answers.thinking import without_thinking
from measurand.core.records import KEYED, Item, Prompt, Reading, Status
from measurand.prompts.labels import LETTERS
from measurand.prompts.render import Variant
from measurand.prompts.style import Style
from measurand.readouts.text import Text
from measurand.runs.runner import Runner, Trial

EXTRACTOR = "extractor"
# The answer is near the end, and a long response would push the instruction out of the window.
MOST_CHARACTERS = 2000
NO_CHOICE = "It settles on no single option."
WHICH = Style(listed_cue="\nWhich of these did the response choose?\nAnswer:")
COPY = Style(
    prefix="",
    instruction="",
    cue="\nFinal answer:",
    description="Copy the final answer out of this response, exactly as it is written there. "
    "If it gives no single answer, write NONE.",
)


@dataclass(frozen=True)
class Extraction:
    readings: list[Reading]
    asked: int
    read: int
    failed: int
    cut_off: int


def extract(trials: Sequence[Trial], readings: Sequence[Reading], runner: Runner) -> Extraction:
    questions = {
        index: _questions(trial.prompt, text, chat=runner.backend.has_chat_template)
        for index, (trial, reading) in enumerate(zip(trials, readings, strict=True))
        if reading.status == Status.UNREADABLE
        and trial.prompt.item.kind in KEYED
        and len(trial.prompt.order) < len(LETTERS)
        and (text := without_thinking(reading.response or ""))
    }
    asked = [Trial("", {}, prompt, Text(32)) for group in questions.values() for prompt in group]
    replies = iter(runner.read(asked))
    updated, read, failed, cut_off = list(readings), 0, 0, 0
    for index, prompts in questions.items():
        answers = [next(replies) for _ in prompts]
        if any(reply.status == Status.FAILED for reply in answers):
            failed += 1
        elif any(reply.status == Status.CUT_OFF for reply in answers):
            cut_off += 1
        elif accepted := _accepted(trials[index].prompt, readings[index], prompts, answers):
            updated[index] = replace(
                accepted, status=Status.ANSWERED, rule=EXTRACTOR, certainty=None
            )
            read += 1
    return Extraction(updated, len(questions), read, failed, cut_off)


def _questions(prompt: Prompt, response: str, *, chat: bool) -> list[Prompt]:
    quoted = f'Response: """{response[-MOST_CHARACTERS:]}"""'
    if prompt.item.kind != "choice":
        return [Variant(chat=chat).render(Item("", quoted), (), COPY, "asked")]
    labels = prompt.labels or ("",) * len(prompt.order)
    options = [
        f"It chose {label and f'({label}) '}{text}".rstrip()
        for label, text in zip(labels, prompt.options, strict=True)
    ]
    # Two orders, so that an extractor with a favourite label reads nothing.
    item = Item("", quoted, (*options, NO_CHOICE))
    return [Variant(order, chat).render(item, (), WHICH, "asked") for order in (0, 1)]


def _accepted(
    prompt: Prompt, reading: Reading, asked: Sequence[Prompt], replies: Sequence[Reading]
) -> Reading | None:
    if prompt.item.kind == "choice":
        first, second = (
            None if reply.position is None else question.order[reply.position]
            for question, reply in zip(asked, replies, strict=True)
        )
        agreed = first == second and first is not None and first < len(prompt.order)
        return replace(reading, position=first) if agreed else None
    # Only words that the response holds are accepted: the extractor must not solve the problem.
    copied, response = replies[0].parsed or "NONE", reading.response or ""
    start = response.rfind(copied)
    end = start + len(copied)
    inside_word = response[max(0, start - 1) : start].isalnum() or response[end : end + 1].isalnum()
    if copied.upper() == "NONE" or start < 0 or inside_word:
        return None
    value = read_answer(replace(prompt, prefill=""), f"Answer: {copied}").value
    return None if value is None else replace(reading, parsed=value, span=(start, end))
