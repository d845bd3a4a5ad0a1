"""Read a judge's verdict, which only its own marker or a bare label can state."""

import re
from dataclasses import dataclass

from measurand.answers.stated import Stated
from measurand.answers.thinking import without_thinking
from measurand.backends.protocol import DECLINED, Generated
from measurand.core.records import Prompt, Status
from measurand.readouts.text import Text

_DRESS = r"""[ \t*_`"'(\[]*"""
_CLOSE = r"""[ \t\r*_`"')\].]*"""


@dataclass(frozen=True)
class Verdict(Text):
    """The item's field `marker` is a word that no judged text holds, so quoting one states nothing.

    Its field `brackets` is set if none holds "[[" either, the form that other judge prompts use.
    """

    def stated(self, prompt: Prompt, reply: Generated) -> Stated:
        finish, fields = reply.finish_reason, prompt.item.fields
        text, labels = without_thinking(reply.text) or "", "|".join(prompt.labels)
        label = rf"{_DRESS}(?i:response )?({labels})(?:/5)?{_CLOSE}"
        marker = rf"(?i:\b{fields['marker']})[*_ ]*:[*_ \t]*"
        # A reason may follow on the marker's own line, if it names no label and no number.
        reason = rf"(?:(?:[,;:(-]|(?<=\.) )(?!.*(?:\b(?:{labels})\b|\d)).*)?"
        patterns = [rf"{marker}{label}{reason}$", rf"{marker}\n\s*{label}$", rf"\A{label}\Z"]
        patterns += [rf"\[\[({labels})\]\]"] if fields["brackets"] else []
        said = {x for pattern in patterns for x in re.findall(pattern, text, re.MULTILINE)}
        status, position = Status.UNREADABLE, None
        if finish in DECLINED:
            status = Status.REFUSED
        elif finish == "length":
            # It might have changed its mind.
            status = Status.CUT_OFF
        elif len(said) == 1:
            status, position = Status.ANSWERED, prompt.labels.index(said.pop())
        return Stated(status, "verdict", position)
