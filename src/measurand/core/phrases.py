"""Numbers as they stand in a sentence."""

import math
from collections.abc import Sequence
from typing import Protocol


class Bounded(Protocol):
    """An estimate or an interval."""

    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


def percent(estimate: Bounded) -> str:
    if estimate.value is None:
        return "an unknown share"
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:.1%}"
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def points(estimate: Bounded) -> str:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return "an unknown amount"
    value, low, high = (f"{100 * x:+z.1f}" for x in (estimate.value, estimate.low, estimate.high))
    return f"{value} points ({low} to {high})"


def decimal(estimate: Bounded, places: int = 3) -> str:
    if estimate.value is None:
        return "undefined"
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:z.{places}f}"
    return (
        f"{estimate.value:z.{places}f} ({estimate.low:z.{places}f} to {estimate.high:z.{places}f})"
    )


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def some(names: Sequence[str], most: int = 8) -> str:
    more = [f"{len(names) - most:,} more"] if len(names) > most else []
    return listed([*names[:most], *more])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def roughly(count: float) -> int:
    """Rounded up to two figures."""
    step = 10 ** max(0, len(str(math.ceil(count))) - 2)
    return int(step * math.ceil(count / step))
