"""Tools' names as the vendors' interfaces take them, and back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from measurand.core.hashes import digest
from measurand.core.records import Message
from measurand.core.tools import Offer, ToolCall

LONGEST = 64
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")


class WireNames:
    """For one request. A forbidden character becomes an underscore, as in BFCL's own runs."""

    def __init__(self, offers: Sequence[Offer], turns: Sequence[Message]) -> None:
        called = {call.name for turn in turns for call in turn.tool_calls}
        offered = {offer.name for offer in offers}
        self._sent = {name: name for name in offered | called if name == _allowed(name)}
        for name in [*sorted(offered), *sorted(called - offered)]:
            if name not in self._sent:
                sent = _allowed(name)
                if sent in self._sent.values():
                    sent = f"{sent[: LONGEST - 9]}_{digest(name)[:8]}"
                self._sent[name] = sent

    def offers(self, offers: Iterable[Offer]) -> tuple[Offer, ...]:
        return tuple(offer._replace(name=self._sent[offer.name]) for offer in offers)

    def turns(self, turns: Iterable[Message]) -> tuple[Message, ...]:
        return tuple(x._replace(tool_calls=_renamed(x.tool_calls, self._sent)) for x in turns)

    def restored(self, calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
        return _renamed(calls, {sent: name for name, sent in self._sent.items()})


def _allowed(name: str) -> str:
    return _FORBIDDEN.sub("_", name)[:LONGEST] or "_"


def _renamed(calls: Iterable[ToolCall], names: Mapping[str, str]) -> tuple[ToolCall, ...]:
    return tuple(replace(call, name=names.get(call.name, call.name)) for call in calls)
