"""From a flaw's size to a finding, at a stated tolerance, allowing for the number of checks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from measurand.analysis.estimates import By, PerItem
from measurand.core.records import LEVELS, Finding, Level
from measurand.stats.intervals import ALPHA, Interval

# How large each flaw may be, as a share. docs/audit.md says of what.
TOLERANCES = {
    "readout-mismatch": 0.10,
    **dict.fromkeys(("order-bias", "label-bias", "position-bias"), 0.05),
    "low-label-mass": 0.50,
    "unreadable": 0.10,
    "cut-off": 0.10,
    "miscalibration": 0.10,
    # Answers that move with no direction are noise, not bias, so these two only ever warn.
    "flips": 0.10,
    "inconsistency": 0.20,
}


@dataclass(frozen=True)
class Size:
    """One number that is zero when there is no flaw. `say` puts its 95% interval into words."""

    interval: Callable[[float], Interval]
    say: Callable[[Interval], str]


def _per_item(values: PerItem | ArrayLike) -> PerItem:
    return values if isinstance(values, PerItem) else PerItem(np.asarray(values, dtype=float))


def share(values: PerItem | ArrayLike, say: Callable[[Interval], str]) -> Size:
    return Size(_per_item(values).share, say)


def change(differences: PerItem | ArrayLike, say: Callable[[Interval], str]) -> Size:
    return Size(_per_item(differences).change, say)


@dataclass(frozen=True)
class Check:
    """A flaw is as large as the largest of its `sizes`. `context` follows that one's words.

    `churn` counts answers that move, against the tolerance named `churn_code`. A check with
    an `alpha` has that chance of a false `fail`, whatever other checks stand beside it.
    """

    code: str
    by: By
    sizes: Sequence[Size]
    advice: str
    context: str = ""
    churn: Sequence[Size] = ()
    churn_code: str = "flips"
    alpha: float | None = None


def conclude(checks: Sequence[Check], tolerances: Mapping[str, float]) -> list[Finding]:
    """The 5% chance of a false `fail` is split over the checks, and then over each one's sizes.

    `pass` needs no such allowance: it is given only if every size passes by itself.
    """
    return [_finding(check, tolerances, check.alpha or ALPHA / len(checks)) for check in checks]


def _least(interval: Interval) -> float:
    if interval.low is None or interval.high is None:
        return 0.0
    return max(interval.low, -interval.high, 0.0)


def _level(size: Size, usual: Interval, tolerance: float, *, alpha: float, sizes: int) -> Level:
    if usual.value is None or usual.low is None or usual.high is None:
        return "undetermined"
    if max(usual.high, -usual.low) <= tolerance:
        return "pass"
    if abs(usual.value) <= tolerance:
        return "undetermined"
    if _least(size.interval(alpha / sizes)) > tolerance:
        return "fail"
    return "warn" if _least(size.interval(ALPHA / sizes)) > tolerance / 2 else "undetermined"


def _finding(check: Check, tolerances: Mapping[str, float], alpha: float) -> Finding:
    tolerance, judged = tolerances[check.code], []
    for size in check.sizes:
        usual = size.interval(ALPHA)
        level = _level(size, usual, tolerance, alpha=alpha, sizes=len(check.sizes))
        judged.append((LEVELS.index(level), abs(usual.value or 0), size, usual))
    rank, _, size, usual = max(judged, key=lambda entry: entry[:2])
    level, limit = LEVELS[rank], f"the tolerance of {tolerance * 100:g}%"
    parts = [size.say(usual) if usual.n else "No item has the answers that this needs."]
    parts.append(check.context)
    if churn := [(size, size.interval(ALPHA / len(check.churn))) for size in check.churn]:
        size, most = max(churn, key=lambda entry: entry[1].value or 0)
        parts.append(size.say(size.interval(ALPHA)) if most.n else "")
        if level in ("pass", "undetermined") and _least(most) > tolerances[check.churn_code]:
            level = "warn"
            parts.append("No lean is clear, but many answers move.")
    closing = {
        "pass": f"That is within {limit}.",
        "undetermined": f"Use more items to tell if that is within {limit}." if usual.n else "",
    }
    parts.append(closing.get(level, check.advice))
    return Finding(check.code, level, dict(check.by), " ".join(filter(None, parts)))
