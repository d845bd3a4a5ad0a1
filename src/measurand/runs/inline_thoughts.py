"""Split off the thoughts that stand in the text of replies: saved ones, or a function's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from measurand.answers.thinking import (
    USUAL,
    Marks,
    answer_start,
    is_opened_by_prompt,
    marks_with,
    split_thought,
)
from measurand.backends.protocol import DECLINED, Generated
from measurand.core.phrases import counted
from measurand.core.records import Finding, Prompt

Tags = tuple[str, str] | None


@dataclass(frozen=True)
class Written:
    """`is_finish_known` is false where the finish reason is only a default.

    `copies` is the number of samples that it stands for. `template_end` is what the template put
    after the last turn, where that is known and the back end took no notice of it.
    """

    model: str
    prompt: Prompt
    reply: Generated
    is_finish_known: bool
    copies: int = 1
    template_end: str = ""


def split_replies(written: Sequence[Written], tags: Tags) -> tuple[list[Generated], list[Finding]]:
    """`tags` are the user's. With no opening tag, they say that the prompt opened each thought."""
    marks = marks_with(tags) if tags else USUAL
    replies, findings = [entry.reply for entry in written], list[Finding]()
    groups = defaultdict(list)
    for index, entry in enumerate(written):
        # A thought that a prefill opens is read together with that prefill.
        if answer_start(entry.prompt.prefill, marks) is not None:
            # A template can open only the thoughts of a chat.
            groups[entry.model, isinstance(entry.prompt.context, str)].append(index)
    for (model, _), indices in groups.items():
        group = [written[index] for index in indices]
        is_told = bool(tags and not tags[0])
        known = [is_told or leaves_thought_open(entry.template_end, marks) for entry in group]
        if any(known):
            opened = [x and _is_bare(e.reply, marks) for x, e in zip(known, group, strict=True)]
            witness = "--think-tags says" if is_told else "The run's recorded prompts show"
            findings += _as_known(group, opened, witness, model)
        else:
            opened, inferred = _inferred(group, marks, model)
            findings += inferred
        for index, entry, is_open in zip(indices, group, opened, strict=True):
            is_code = entry.prompt.item.kind == "code"
            replies[index] = split_reply(entry.reply, marks, opened=is_open, is_code=is_code)
    return replies, findings


def split_reply(
    reply: Generated, marks: Marks, *, opened: bool = False, is_code: bool = False
) -> Generated:
    thought, answer = split_thought(reply.text, marks, opened=opened)
    if thought is None or reply.finish_reason in DECLINED:
        return reply
    reasoning = "\n\n".join(filter(None, [reply.reasoning, thought]))
    if answer is None:
        return replace(reply, text="", reasoning=reasoning, unfinished_thought=True)
    if is_code:
        # Indentation is part of the code.
        answer = reply.text[len(reply.text.removesuffix(answer).rstrip()) :]
    return replace(reply, text=answer, reasoning=reasoning)


def leaves_thought_open(template_end: str, marks: Marks = USUAL) -> bool:
    return any(
        match.end() == len(template_end.rstrip()) for match in marks.opening.finditer(template_end)
    )


def _is_bare(reply: Generated, marks: Marks) -> bool:
    """Text with no sign of a thought, in it or beside it."""
    if reply.reasoning is not None or reply.finish_reason in DECLINED or not reply.text.strip():
        return False
    return split_thought(reply.text, marks).thought is None


def _inferred(
    group: Sequence[Written], marks: Marks, model: str
) -> tuple[list[bool], list[Finding]]:
    """Which bare replies of one model ended inside a thought that their prompt opened.

    A stray closing tag proves nothing, so those that close must be at least as many as those that
    speak against: replies that open a thought themselves, and bare ones that may be whole answers.
    """
    closing = self_opened = stopped = ended = unknown = 0
    endings = []
    for entry in group:
        reply, ending = entry.reply, ""
        if _is_bare(reply, marks):
            if reply.finish_reason in ("length", "stop"):
                ending, stopped = "stopped", stopped + entry.copies
            elif entry.is_finish_known:
                ended += entry.copies
            else:
                ending, unknown = "unknown", unknown + entry.copies
        elif is_opened_by_prompt(reply.text, marks):
            closing += entry.copies
        elif marks.opening.match(reply.text):
            self_opened += entry.copies
        endings.append(ending)
    if closing <= self_opened or closing < self_opened + ended or not stopped + ended + unknown:
        return [False] * len(group), []
    is_clear = closing >= self_opened + ended + unknown
    seen = f"In {counted(closing, 'response')} a thought is closed and was never opened"
    if is_clear:
        parts = [f"{seen}, so the template opened it."]
        if stopped + unknown:
            parts.append(_unfinished_text(stopped + unknown))
        if ended:
            parts.append(
                f"With no such tag, {ended:,} ended by themselves and are read as answers."
            )
    else:
        parts = [
            f"{seen}, and {stopped + ended + unknown:,} have no such tag. Those are read as "
            "answers, since no finish reason says otherwise. If the template opens the thought, "
            "guesses in unfinished thoughts earn credit here."
        ]
    if ended or not is_clear:
        parts.append("To count them as cut off, name the closing tag: --think-tags ',</think>'.")
    finding = Finding("opened-thought", "warn", {"model": model}, " ".join(parts))
    return [is_clear and bool(ending) for ending in endings], [finding]


def _as_known(
    group: Sequence[Written], opened: Sequence[bool], witness: str, model: str
) -> Iterator[Finding]:
    if count := sum(entry.copies for entry, is_open in zip(group, opened, strict=True) if is_open):
        message = f"{witness} that the template opens a thought. {_unfinished_text(count)}"
        yield Finding("opened-thought", "warn", {"model": model}, message)


def _unfinished_text(count: int) -> str:
    return (
        f"Counted as cut off, whatever they guessed: {counted(count, 'response')} with no closing "
        "tag."
    )
