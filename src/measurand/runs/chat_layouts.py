"""The text that a chat template puts around each shape of conversation.

With it, a report shows any prompt as the model saw it, and needs no tokenizer.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from measurand.backends.protocol import Generated, Render, Request
from measurand.core.records import Context, Message
from measurand.runs.runner import Runner

# Private-use marks around a turn's number. The em spaces are lost where a template trims the turn.
_SLOT = "\u2003\ue000{}\ue001\u2003"
_SLOTS = re.compile("(\u2003?)\ue000(\\d+)\ue001(\u2003?)")

# Literal text, and slots: a turn's number, and whether its start and its end are kept untrimmed.
ChatLayout = list[str | tuple[int, bool, bool]]


def chat_layouts(contexts: Iterable[Context], runner: Runner) -> Mapping[str, ChatLayout]:
    """Keyed by the roles of the turns, with commas."""
    if not runner.backend.shows_template:
        return {}
    shapes = list(
        dict.fromkeys(tuple(turn.role for turn in c) for c in contexts if not isinstance(c, str))
    )
    requests: list[Request] = [
        Render(tuple(Message(role, _SLOT.format(n)) for n, role in enumerate(shape)))
        for shape in shapes
    ]
    # These are no part of the study's work, or of its progress.
    aside = Runner(runner.backend, runner.cache)
    return {
        ",".join(shape): _parsed(_SLOTS.split(reply.text))
        for shape, reply in zip(shapes, aside.ask(requests), strict=True)
        if isinstance(reply, Generated)
    }


def _parsed(parts: Sequence[str]) -> ChatLayout:
    layout: ChatLayout = [parts[0]]
    for start, turn, end, text in zip(*(parts[n::4] for n in (1, 2, 3, 4)), strict=True):
        layout += [(int(turn), bool(start), bool(end)), text]
    return layout
