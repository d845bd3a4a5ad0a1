"""Could the readings that the rules are unsure of put the other run ahead?"""

from collections.abc import Iterator

import polars as pl

from measurand.core.records import Finding, Level


def order_in_doubt(
    difference: Finding, gap: float, least: pl.DataFrame, most: pl.DataFrame
) -> Iterator[Finding]:
    """`least` and `most` hold both runs' scores with those readings all wrong, and all right."""
    by = difference.by
    ranges = [
        (by[run], least[column].to_numpy().mean(), most[column].to_numpy().mean())
        for run, column in (("run", "score"), ("against", "score_b"))
    ]
    if gap < 0:
        ranges.reverse()
    (_, leader_at_least, _), (_, _, other_at_most) = ranges
    if other_at_most - leader_at_least < 1e-12:
        return
    first, second = (
        f"{name} at {low:.1%}" if low == high else f"{name} between {low:.1%} and {high:.1%}"
        for name, low, high in ranges
    )
    message = (
        f"Doubtful and unreadable readings could reverse the order: they leave {first}, and "
        f"{second}. Read them in the report, or score both runs with --matcher MODEL."
    )
    # With no clear winner, there is no claim to warn against.
    level: Level = "warn" if difference.level == "pass" else "undetermined"
    yield Finding("order-in-doubt", level, by, message)
