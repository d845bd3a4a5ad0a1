"""Numbers as they stand in a sentence. Imports little, since `--help` loads it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from measurand.records import Estimate

if TYPE_CHECKING:
    from measurand.stats.intervals import Interval


def percent(found: "Estimate | Interval") -> str:
    if found.value is None:
        return "an unknown share"
    if found.low is None or found.high is None:
        return f"{found.value:.1%}"
    return f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%})"


def points(found: "Estimate | Interval") -> str:
    if found.value is None or found.low is None or found.high is None:
        return "an unknown amount"
    value, low, high = (f"{100 * x:+z.1f}" for x in (found.value, found.low, found.high))
    return f"{value} points ({low} to {high})"


def decimal(found: "Estimate | Interval", places: int = 3) -> str:
    if found.value is None:
        return "undefined"
    if found.low is None or found.high is None:
        return f"{found.value:z.{places}f}"
    return f"{found.value:z.{places}f} ({found.low:z.{places}f} to {found.high:z.{places}f})"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def some(names: Sequence[str], most: int = 8) -> str:
    more = [f"{len(names) - most:,} more"] if len(names) > most else []
    return listed([*names[:most], *more])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, most: int = 80) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
