"""Whether one run is better than another, in an interval and in words that agree with the test."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from measurand.analysis.estimates import By, PerItem
from measurand.core.phrases import counted, points, roughly
from measurand.core.records import Finding
from measurand.stats.intervals import ALPHA, Interval


def tested_interval(gap: PerItem, p_value: float) -> Interval:
    """The interval is approximate and the test exact, so it holds 0 wherever the test allows 0."""
    interval = gap.change()
    if p_value < ALPHA or interval.low is None or interval.high is None:
        return interval
    return replace(interval, low=min(interval.low, 0.0), high=max(interval.high, 0.0))


def difference_finding(
    by: By, gap: PerItem, unscored: int, numbers: Mapping[str, Any], comparisons: int
) -> Finding:
    ahead, behind = by["run"], by["against"]
    if gap.values.sum() < 0:
        ahead, behind, gap = behind, ahead, gap.like(-gap.values)
    p, adjusted = numbers["p_value"], numbers["p_value_adjusted"]
    lead, evidence = tested_interval(gap, p), f"p = {p:.2g}"
    if comparisons > 1:
        evidence += f", or {adjusted:.2g} allowing for {comparisons:,} comparisons"
    items = counted(len(gap), "item")
    if gap.clusters is not None:
        items += f" in {counted(len(set(gap.clusters.tolist())), 'cluster')}"
    seen = f"{points(lead)} on {items}, {evidence}."
    is_above_zero = (lead.low or 0) > 0
    if is_above_zero and adjusted >= ALPHA:
        seen += " The interval makes no such allowance."
    elif adjusted < ALPHA and not is_above_zero:
        seen += " The interval reaches 0, since it allows for larger changes than any seen."
    if unscored:
        seen += f" Left out: {counted(unscored, 'item')} that failed or have no score."
    if adjusted < ALPHA:
        return Finding("difference", "pass", by, f"{ahead} is better than {behind}: {seen}")
    reach = "These items are too few to show any difference"
    if (smallest := numbers["detectable_difference"]) is not None:
        reach = (
            f"It takes a true difference of {100 * smallest:.1f} points to show four times in five"
        )
        if size := abs(lead.value or 0):
            more = roughly(max(10, len(gap) * ((smallest / size) ** 2 - 1)))
            reach += f", and about {counted(more, 'more item')} to show one of this size"
    message = f"No clear winner. {ahead} less {behind} is {seen} {reach}."
    return Finding("difference", "undetermined", by, message)
