"""Could the readings that the rules are unsure of put the other run ahead?"""

from collections.abc import Iterator, Sequence

import polars as pl

from measurand.analysis.estimates import By
from measurand.core.records import Finding, Level

# A run's name, and its score with those readings all wrong, and all right.
Range = tuple[str, float, float]


def ranges_of(rows: pl.DataFrame, by: By) -> list[Range]:
    """Of both runs, from a comparison's baseline rows."""
    means = rows.select("least", "most", "least_b", "most_b").drop_nulls().mean().row(0)
    return [(by["run"], means[0], means[1]), (by["against"], means[2], means[3])]


def order_in_doubt(difference: Finding, gap: float, ranges: Sequence[Range]) -> Iterator[Finding]:
    if gap < 0:
        ranges = ranges[::-1]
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
    yield Finding("order-in-doubt", level, difference.by, message)
