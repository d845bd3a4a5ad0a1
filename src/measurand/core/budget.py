"""How much a command that asks in rounds may spend, as written after --budget."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from measurand.core.errors import UsageError

_WRITTEN = re.compile(r"(\$?)\s*([1-9]\d{0,2}(?:[,_]\d{3})+|\d*\.?\d+)\s*([a-z$]*(?: requests)?)")
# Each spelling of a unit, with what it limits and its size.
_UNITS = {
    **dict.fromkeys(("", "request", "requests"), ("requests", 1)),
    **dict.fromkeys(("k", "k requests"), ("requests", 1000)),
    **dict.fromkeys(("s", "sec", "second", "seconds"), ("seconds", 1)),
    **dict.fromkeys(("m", "min", "minute", "minutes"), ("seconds", 60)),
    **dict.fromkeys(("h", "hour", "hours"), ("seconds", 3600)),
    **dict.fromkeys(("$", "usd", "dollar", "dollars"), ("money", 1)),
}


BUDGET_HELP = (
    "Stop settling after so many requests, so long or so much money, as in 5000, 20m or 2usd. "
    "Repeat it for several."
)


def as_texts(given: object) -> list[str] | None:
    """From Python, a budget may be a number, a text or a list of those."""
    if given is None:
        return None
    return list(map(str, given)) if isinstance(given, list | tuple) else [str(given)]


@dataclass(frozen=True)
class Budget:
    """Cached requests count too, so that the same command stops at the same place."""

    requests: float | None = None
    seconds: float | None = None
    money: float | None = None

    @classmethod
    def parse(cls, texts: Iterable[str], *, has_price: bool) -> Self:
        limits: dict[str, float] = {}
        for text in texts:
            parts = _WRITTEN.fullmatch(text.strip().lower())
            unit = _UNITS.get(parts[1] + parts[3]) if parts else None
            if not (parts and unit and (amount := float(re.sub("[,_]", "", parts[2])))):
                raise UsageError(
                    f"--budget {text!r}: give a number of requests, a time or an amount of money, "
                    "as in 5000, 20m or 2usd."
                )
            if unit[0] in limits:
                raise UsageError(f"--budget limits the {unit[0]} twice. Give it once.")
            limits[unit[0]] = amount * unit[1]
        if "money" in limits and not has_price:
            raise UsageError("A --budget in money needs --price, as in --price 2.5/10.")
        return cls(**limits)
