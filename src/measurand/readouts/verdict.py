"""Read a judge's verdict, which only its own marker or a bare label can state."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from measurand.answers.thinking import without_thinking
from measurand.backends.protocol import DECLINED, Generated, Reply
from measurand.readouts.base import narrow
from measurand.readouts.text import Text
from measurand.records import Prompt, Reading, Status

_DRESS = r"""[ \t*_`"'(\[]*"""


@dataclass(frozen=True)
class Verdict(Text):
    """The item's field `marker` is a word that no judged text holds, so quoting one states nothing.

    Its field `brackets` is set if none holds "[[" either, the form that other judge prompts use.
    """

    def read(self, prompt: Prompt, replies: Sequence[Reply]) -> Reading:
        (reply,) = narrow(replies, Generated)
        finish, fields = reply.finish_reason, prompt.item.fields
        text, label = without_thinking(reply.text) or "", f"({'|'.join(prompt.labels)})"
        # "A or B" and "4.5" are no label, and "A good answer" is a sentence.
        alone = r"""(?=[*_`"')\]]*(?:[ \t]*$|[.,;:](?!\d)|/5|[ \t]+[-(]))"""
        patterns = [rf"(?i:\b{fields['marker']})[*_ ]*:\s*{_DRESS}(?i:response )?{label}{alone}"]
        patterns += [rf"\[\[{label}\]\]"] if fields["brackets"] else []
        patterns += [] if finish == "length" else [rf"\A{_DRESS}(?i:response )?{label}\W*\Z"]
        said = {found for own in patterns for found in re.findall(own, text, re.MULTILINE)}
        status, position = Status.UNREADABLE, None
        if finish in DECLINED:
            status = Status.REFUSED
        elif len(said) == 1:
            status, position = Status.ANSWERED, prompt.labels.index(said.pop())
        elif finish == "length" and not said:
            status = Status.CUT_OFF
        return Reading(
            status,
            position,
            response=reply.text,
            reasoning=reply.reasoning,
            finish_reason=finish,
            rule="verdict",
            truncated=reply.truncated,
        )
