"""Read a judge's verdict, and none that it quotes from the texts that it judges."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from measurand.answers.judge_verdicts import read_correctness, read_preference, read_score
from measurand.answers.scales import Scale
from measurand.answers.stated import Stated
from measurand.backends.protocol import DECLINED, Generated
from measurand.core.records import Prompt, Status
from measurand.readouts.text import Text

USUAL_SCALE = Scale(1, 5)
CORRECTNESS = ("the response is correct", "it is not")
_FENCED = re.compile(r"BEGIN ([A-Z ]+ \w{6})\n(.*?)\nEND \1", re.DOTALL)


@dataclass(frozen=True)
class Verdict(Text):
    """The item's field `marker` is a word that no judged text holds.

    A score that is none of the labels, as 4.5 or one on another scale, is the reading's value.
    """

    def stated(self, prompt: Prompt, reply: Generated) -> Stated:
        if reply.finish_reason in DECLINED:
            return Stated(Status.REFUSED, "verdict")
        if reply.finish_reason == "length":
            # It might have changed its mind.
            return Stated(Status.CUT_OFF, "verdict")
        label, is_score = _label(prompt, reply.text), prompt.labels[0].isdigit()
        if label in prompt.labels and scale_of(prompt.item.fields) == USUAL_SCALE:
            return Stated(Status.ANSWERED, "verdict", prompt.labels.index(label))
        if label and is_score:
            return Stated(Status.ANSWERED, "verdict", value=label)
        return Stated(Status.UNREADABLE, "verdict")


def scale_of(fields: Mapping[str, str]) -> Scale:
    """The scale that a judge was asked to score on, from its item's fields."""
    return Scale(*map(int, fields["scale"].split(" to "))) if "scale" in fields else USUAL_SCALE


def _label(prompt: Prompt, reply: str) -> str | None:
    context, fields = prompt.context, prompt.item.fields
    shown = context if isinstance(context, str) else context[-1].content
    judged, marker = "\n".join(text for _, text in _FENCED.findall(shown)), fields["marker"]
    if prompt.labels[0].isdigit():
        score = read_score(reply, scale_of(fields), marker=marker, judged=judged)
        return None if score is None else f"{score:g}"
    if prompt.item.options == CORRECTNESS:
        correctness = read_correctness(reply, marker=marker, judged=judged)
        return correctness and ("A" if correctness == "correct" else "B")
    preference = read_preference(reply, marker=marker, judged=judged)
    return "C" if preference == "tie" else preference
