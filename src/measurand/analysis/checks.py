"""From a flaw's size to a finding, at a stated tolerance, allowing for the number of checks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from measurand.analysis.drawn import Drawn
from measurand.analysis.estimates import By, PerItem
from measurand.core.phrases import counted, roughly
from measurand.core.records import BASELINE, LEVELS, Finding, Level
from measurand.stats.intervals import ALPHA, Interval, Z
from measurand.stats.sequential import (
    Floats,
    any_stopping_time,
    error_at,
    is_mean_below,
    population_bounds,
)

# How large each flaw may be, as a share. docs/audit.md says of what.
TOLERANCES = {
    "readout-mismatch": 0.10,
    **dict.fromkeys(("order-bias", "label-bias", "position-bias"), 0.05),
    "low-label-mass": 0.50,
    "unreadable": 0.10,
    "cut-off": 0.10,
    "miscalibration": 0.10,
    # Answers that move with no direction are luck, not bias, so these two only ever warn.
    "flips": 0.10,
    "inconsistency": 0.20,
}


@dataclass(frozen=True)
class Size:
    """One number that is zero when there is no flaw. `say` puts its 95% interval into words.

    If it is a plain mean, `values` are the items' in the order asked, from `least` to 1. It rests
    on the answers to `variants`.
    """

    interval: Callable[[float], Interval]
    say: Callable[[Interval], str]
    values: Floats | None = field(default=None, compare=False)
    least: float = 0.0
    variants: Sequence[str] = (BASELINE,)


def _per_item(values: PerItem | ArrayLike) -> PerItem:
    return values if isinstance(values, PerItem) else PerItem(np.asarray(values, dtype=float))


def share(values: PerItem | ArrayLike, say: Callable[[Interval], str], *variants: str) -> Size:
    items = _per_item(values)
    return Size(items.share, say, items.values, 0, variants or (BASELINE,))


def change(values: PerItem | ArrayLike, say: Callable[[Interval], str], *variants: str) -> Size:
    items = _per_item(values)
    return Size(items.change, say, items.values, -1, variants or (BASELINE,))


@dataclass(frozen=True)
class Check:
    """A flaw is as large as the largest of its `sizes`. `context` follows that one's words.

    A check with an `alpha` has that chance of a false `fail`, whatever others stand beside it.
    """

    code: str
    by: By
    sizes: Sequence[Size]
    advice: str
    context: str = ""
    alpha: float | None = None

    @property
    def readouts(self) -> Sequence[str]:
        """One that names none sets these two side by side."""
        return [self.by["readout"]] if "readout" in self.by else ["first-token", "text"]


@dataclass(frozen=True)
class Judged:
    """`usual` is the size's ordinary interval. `asked` is the share of the task that it rests on.

    `to_pass` and `to_fail` are about how many times as many items each verdict would take.
    """

    size: Size
    level: Level
    usual: Interval
    asked: float | None = None
    to_pass: float = math.inf
    to_fail: float = math.inf


@dataclass(frozen=True)
class Verdict:
    check: Check
    tolerance: float
    sizes: Sequence[Judged]

    @property
    def worst(self) -> Judged:
        return max(self.sizes, key=lambda x: (LEVELS.index(x.level), abs(x.usual.value or 0)))

    @property
    def level(self) -> Level:
        return self.worst.level

    def nearest(self) -> list[tuple[Judged, float]]:
        """The sizes that the nearer verdict awaits, each with how many times its items it needs."""
        unsettled = [x for x in self.sizes if x.level != "pass"]
        failing = min(unsettled, key=lambda x: x.to_fail * x.usual.n)
        if failing.to_fail * failing.usual.n < max(x.to_pass * x.usual.n for x in unsettled):
            return [(failing, failing.to_fail)]
        return [(x, x.to_pass) for x in unsettled]

    def more_items(self) -> int | None:
        """About how many would settle it, if its sizes stay as they are."""
        if self.level in ("pass", "fail") or not all(x.usual.n for x in self.sizes):
            return None
        more = max(x.usual.n * (times - 1) for x, times in self.nearest())
        return roughly(max(more, 10)) if math.isfinite(more) else None


def judge(
    checks: Sequence[Check], tolerances: Mapping[str, float], drawn: Drawn | None = None
) -> list[Verdict]:
    """The 5% chance of a false `fail` is split over the checks, and then over each one's sizes.

    `pass` needs no such allowance: it is given only if every size passes by itself. Where the items
    were `drawn` until that happened, the verdicts allow for it, and are about the task's own items.
    """
    verdicts = []
    with any_stopping_time(holds=False):
        for check in checks:
            limits = _Limits(tolerances[check.code], check.alpha or ALPHA / len(checks), check)
            sizes = [_judged(size, limits, drawn) for size in check.sizes]
            verdicts.append(Verdict(check, limits.tolerance, sizes))
    return verdicts


def conclude(checks: Sequence[Check], tolerances: Mapping[str, float]) -> list[Finding]:
    return [as_finding(verdict) for verdict in judge(checks, tolerances)]


@dataclass(frozen=True)
class _Limits:
    tolerance: float
    alpha: float
    check: Check

    @property
    def to_fail(self) -> float:
        return self.alpha / len(self.check.sizes)

    @property
    def to_warn(self) -> float:
        return ALPHA / len(self.check.sizes)


def _least(interval: Interval) -> float:
    if interval.low is None or interval.high is None:
        return 0.0
    return max(interval.low, -interval.high, 0.0)


def _judged(size: Size, limits: _Limits, drawn: Drawn | None) -> Judged:
    usual, interval, asked = size.interval(ALPHA), size.interval, None
    if drawn:
        asked = drawn.depth(size.variants, limits.check.readouts) / drawn.population

        def interval(alpha: float) -> Interval:
            return size.interval(error_at(alpha, usual.n))

    if asked and size.values is not None and usual.n:
        level = _level_on_the_task(size, usual, interval, limits, asked)
    else:
        level = _level(size.interval if asked == 1 else interval, limits)
    if level in ("pass", "fail"):
        return Judged(size, level, usual, asked)
    times = _times_as_many(usual, interval, limits)
    if asked and size.values is not None:
        # What is left of the task is less and less able to change its mean.
        times = [1 / asked if math.isinf(x) else x / (1 + max(0, x - 1) * asked) for x in times]
    return Judged(size, level, usual, asked, *times)


def _level(interval: Callable[[float], Interval], limits: _Limits) -> Level:
    usual, tolerance = interval(ALPHA), limits.tolerance
    if usual.value is None or usual.low is None or usual.high is None:
        return "undetermined"
    if max(usual.high, -usual.low) <= tolerance:
        return "pass"
    if abs(usual.value) <= tolerance:
        return "undetermined"
    if _least(interval(limits.to_fail)) > tolerance:
        return "fail"
    return "warn" if _least(interval(limits.to_warn)) > tolerance / 2 else "undetermined"


def _level_on_the_task(
    size: Size,
    usual: Interval,
    at_any_time: Callable[[float], Interval],
    limits: _Limits,
    asked: float,
) -> Level:
    """A fail must also hold for other items like these, or a small task would fail by chance."""
    assert size.values is not None
    span, tolerance = 1 - size.least, limits.tolerance
    rising, population = (size.values - size.least) / span, round(len(size.values) / asked)

    def is_within(sign: int, alpha: float) -> bool:
        values, bound = rising, (sign * tolerance - size.least) / span
        values, bound = (values, bound) if sign > 0 else (1 - values, 1 - bound)
        return is_mean_below(values, bound + 1e-9, population, alpha)

    def is_beyond(sign: int, alpha: float) -> bool:
        values, bound = rising, (sign * tolerance - size.least) / span
        values, bound = (1 - values, 1 - bound) if sign > 0 else (values, bound)
        return is_mean_below(values, bound, population, alpha)

    if abs(value := usual.value or 0) <= tolerance + 1e-12:
        sides = (1, -1) if size.least else (1,)
        return "pass" if all(is_within(sign, ALPHA / 2) for sign in sides) else "undetermined"
    is_real = _least(at_any_time(limits.to_fail)) > 0
    if is_real and _least(usual) > tolerance and is_beyond(1 if value > 0 else -1, limits.to_fail):
        return "fail"
    is_likely = _least(at_any_time(limits.to_warn)) > tolerance / 2
    return "warn" if is_likely or (is_real and asked == 1) else "undetermined"


def _times_as_many(
    usual: Interval, interval: Callable[[float], Interval], limits: _Limits
) -> list[float]:
    """To pass and to fail. An interval narrows with the root of the items.

    A size is taken to be no nearer to its tolerance than its own error, or it would need no end.
    """

    def half(bounds: Interval) -> float:
        return ((bounds.high or 0) - (bounds.low or 0)) / 2

    if usual.value is None or usual.low is None:
        return [math.inf, math.inf]
    room, error = limits.tolerance - abs(usual.value), half(usual) / Z
    gap = min(error, limits.tolerance / 2)
    to_pass = (half(interval(ALPHA)) / max(room, gap)) ** 2 if room > -2 * error else math.inf
    to_fail = (half(interval(limits.to_fail)) / max(-room, gap)) ** 2 if room < 0 else math.inf
    return [max(1, to_pass), max(1, to_fail)]


def as_finding(verdict: Verdict, how_to_go_on: str = "") -> Finding:
    """`how_to_go_on` follows the number of items that an undetermined check still needs."""
    check, worst = verdict.check, verdict.worst
    limit = f"the tolerance of {verdict.tolerance * 100:g} points"
    seen = "No item has the answers that this needs."
    if worst.usual.n:
        seen = worst.size.say(_shown(worst))
    closing = check.advice
    if worst.level == "pass":
        closing = f"That is within {limit}{' on the items of this task' if worst.asked else ''}."
    elif worst.level == "undetermined" and worst.asked == 1:
        closing = f"Only new items could tell whether that is beyond {limit}, or chance."
    elif worst.level == "undetermined":
        more = verdict.more_items()
        items = f"About {counted(more, 'more item')}" if more else "More items"
        closing = f"{items} would tell whether that is within {limit}. {how_to_go_on}".strip()
    exact = ""
    if worst.asked == 1 and worst.size.values is not None:
        exact = "Every item was asked, so that is exact, and the interval is for others like them."
    parts = [seen, check.context, *([exact, closing] if worst.usual.n else [])]
    return Finding(check.code, worst.level, dict(check.by), " ".join(filter(None, parts)))


def _shown(judged: Judged) -> Interval:
    """The interval that the level was decided by."""
    size, usual, asked = judged.size, judged.usual, judged.asked
    if not asked:
        return usual
    if size.values is None or asked == 1:
        with any_stopping_time():
            return size.interval(ALPHA)
    span = 1 - size.least
    bounds = population_bounds((size.values - size.least) / span, round(usual.n / asked), ALPHA)
    low, high = (size.least + span * bound for bound in bounds)
    return replace(usual, low=low, high=high)
